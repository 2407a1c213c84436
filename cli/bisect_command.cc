#include <array>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/macros.h"
#include "cli/commands.h"
#include "diagnose/bisect_log.h"
#include "diagnose/process.h"
#include "nlohmann/json.hpp"

namespace autochunk {
namespace {

// In the order of the enum.
constexpr std::array<const char*, 5> kVerdicts = {
    "found", "not-ours", "never-fails", "flaky", "never-ran"};

Exit Conclude(const Finding& finding, const Flags& flags) {
  if (flags.Has("--json")) {
    const nlohmann::ordered_json json = {
        {"verdict", kVerdicts[static_cast<size_t>(finding.verdict)]},
        {"backend", finding.backend},
        {"subsystem", finding.subsystem},
        {"number", finding.number},
        {"where", finding.where},
        {"runs", finding.runs},
        {"summary", finding.summary}};
    std::cout << json.dump(2, ' ', false,
                           nlohmann::json::error_handler_t::replace)
              << "\n";
  } else {
    std::cout << "after " << finding.runs << " runs:\n"
              << finding.summary << "\n";
  }
  return finding.verdict <= Finding::Verdict::kNotOurs ? Exit::kDone
                                                       : Exit::kCheckFailed;
}

absl::StatusOr<Exit> RunAll(const Flags& flags) {
  if (flags.program().empty())
    return Invalid("bisect run needs -- and then a command");
  const TemporaryDirectory directory;
  AC_ASSIGN_OR_RETURN(const std::string path, directory.PathOf("log"));
  setenv(BisectLog::kVariable, path.c_str(), /*replace=*/1);
  const BisectLog log(path);
  AC_ASSIGN_OR_RETURN(BisectLog::Next next, log.Start());
  for (int run = 1; std::holds_alternative<Step>(next); ++run) {
    AC_ASSIGN_OR_RETURN(const ChildResult child,
                        RunInForeground(flags.program()));
    if (child.signal == SIGINT) return absl::CancelledError("interrupted");
    std::cerr << "autochunk: run " << run << ", "
              << std::get<Step>(next).ToString()
              << (child.succeeded() ? ": good\n" : ": bad\n");
    AC_ASSIGN_OR_RETURN(next, log.Answer(child.succeeded(), /*insists=*/true));
  }
  return Conclude(std::get<Finding>(next), flags);
}

Exit Announce(const BisectLog::Next& next, const Flags& flags) {
  if (const auto* finding = std::get_if<Finding>(&next))
    return Conclude(*finding, flags);
  std::cout << (flags.Has("--json")
                    ? "null"
                    : absl::StrCat("next: ", std::get<Step>(next).ToString(),
                                   "\nRun your program, and then `autochunk "
                                   "bisect good` or `bad`."))
            << "\n";
  return Exit::kDone;
}

Exit ListSubsystems() {
  for (const Subsystem* each : Subsystem::All()) {
    std::cout << NameOf(each->backend) << ", " << each->name
              << (each->kind == Subsystem::Kind::kCounted  ? " (counted): "
                  : each->kind == Subsystem::Kind::kConfig ? ": if off, "
                                                           : ": ")
              << each->what << "\n";
  }
  return Exit::kDone;
}

absl::StatusOr<Exit> BisectCommand(const Flags& flags) {
  const std::string action = flags.files().empty() ? "" : flags.file(0);
  if (flags.files().size() != 1 ||
      (action != "run" && !flags.program().empty()))
    return Invalid("expected start, good, bad, end, list, or run -- COMMAND");
  if (action == "list") return ListSubsystems();
  const std::optional<BisectLog> log = BisectLog::Current();
  if (action == "end") {
    if (log) {
      AC_RETURN_IF_ERROR(log->End());
    }
    return Exit::kDone;
  }
  if (IsStepPinned())
    return Invalid(
        "unset AUTOCHUNK_BISECT_BACKEND, _SUBSYSTEM and _MAX, which would pin "
        "every run to one step");
  if (action == "run") return RunAll(flags);
  if (action != "start" && action != "good" && action != "bad")
    return Invalid("`", action,
                   "` is none of start, good, bad, end, list and run");
  if (action != "start" && !log)
    return Invalid(
        "no search is under way here; begin with `autochunk bisect start`");
  AC_ASSIGN_OR_RETURN(
      const BisectLog::Next next,
      action == "start" ? log.value_or(BisectLog::Here()).Start()
                        : log->Answer(action == "good", flags.Has("--force")));
  return Announce(next, flags);
}

constexpr absl::string_view kBisectHelp = R"(
Turns parts of the pass off until it finds the one that makes a program go wrong.

  run -- CMD...   runs CMD as often as it takes; exit status 0 is good
  start           by hand: run your program in this directory, and then say
  good, bad       how it went; with --force, even if it did not reach the pass
  end             ends the search, which is kept in .autochunk-bisect
  list            the backends' subsystems
  --json          prints the finding as JSON, and null until there is one

AUTOCHUNK_BISECT_BACKEND, _SUBSYSTEM and _MAX pin a run to one step.
)";

}  // namespace

std::vector<Command> BisectCommands() {
  return {
      {"bisect",
       BisectCommand,
       {.flags = "--json --force", .files = std::nullopt, .runs_program = true},
       "  autochunk bisect run -- CMD... | bisect start|good|bad|end    find a "
       "fault\n",
       kBisectHelp}};
}

}  // namespace autochunk
