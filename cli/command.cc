#include "cli/command.h"

#include <algorithm>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "cli/version.h"

namespace autochunk {
namespace {

constexpr int kBadInput = 2;
constexpr int kBug = 3;

constexpr absl::string_view kSummary =
    R"(autochunk cuts the peak memory of a tensor graph by computing its largest
values one chunk at a time.
)";

constexpr absl::string_view kExitStatus = R"(
exit status: 0 done, also if nothing was worth chunking; 1 a check or --strict
failed; 2 bad input or usage; 3 a bug in autochunk.
)";

int Fail(absl::string_view message) {
  std::cerr << "autochunk: " << message << "\n";
  return kBadInput;
}

int PrintHelp(const std::vector<Command>& commands) {
  std::cout << kSummary << "\nusage:\n";
  for (const Command& command : commands) std::cout << command.usage;
  std::cout << "  autochunk COMMAND --help | --version\n"
            << kPlanningHelp << kExitStatus;
  return 0;
}

int PrintHelp(const Command& command) {
  std::cout << "usage:\n"
            << command.usage << command.help
            << (command.syntax.plans ? kPlanningHelp : "") << kExitStatus;
  return 0;
}

bool AsksForHelp(const std::string& word) {
  return word == "--help" || word == "-h";
}

}  // namespace

int Dispatch(const std::vector<Command>& commands,
             std::vector<std::string> words, const RuleRegistry& rules) {
  if (words.empty())
    return Fail("expected a command, such as opt; see autochunk --help");
  const std::string name = words[0];
  if (name == "help" || AsksForHelp(name)) return PrintHelp(commands);
  if (name == "--version") {
    std::cout << "autochunk " << kVersion << "\n";
    return 0;
  }
  const auto command = std::ranges::find(commands, name, &Command::name);
  if (command == commands.end())
    return Fail(
        absl::StrCat("unknown command `", name, "`; see autochunk --help"));
  words.erase(words.begin());
  if (std::any_of(words.begin(), std::ranges::find(words, "--"), AsksForHelp))
    return PrintHelp(*command);
  const absl::StatusOr<Flags> flags =
      Flags::Parse(words, command->syntax, rules);
  if (!flags.ok())
    return Fail(absl::StrCat(flags.status().message(), "; see autochunk ", name,
                             " --help"));
  const absl::StatusOr<Exit> exit = command->run(*flags);
  if (!std::cout.flush()) return Fail("cannot write to standard output");
  if (exit.ok()) return static_cast<int>(*exit);
  Fail(exit.status().message());
  return absl::IsInternal(exit.status()) ? kBug : kBadInput;
}

}  // namespace autochunk
