#include <algorithm>
#include <array>
#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/macros.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "cli/version.h"

namespace autochunk {
namespace {

constexpr int kBadInput = 2;
constexpr int kBug = 3;

constexpr absl::string_view kHelp =
    R"(autochunk cuts the peak memory of a tensor graph by computing its largest
values one chunk at a time.

usage:
  autochunk opt IN -o OUT [planning] [--unroll] [--verify] [--report FILE.json]
  autochunk explain IN [planning] [--json]    what would be chunked, and why not
  autochunk run IN [--json]                   run it; print peak memory and time
  autochunk verify A B                        same results on random inputs?
  autochunk --help | --version

planning:
  --memory-budget B    the fastest plan within B: 2GiB, 2 GB, 512m, 50%
  --num-chunks N       N chunks in each loop
                       With neither, the least memory that costs little time.
  --drop-output NAME   return None for this output, by name or position, and
                       take its tangent as zero
  --strict             fail if the budget is not met or, without a budget, if
                       nothing is chunked

other flags:
  --unroll             write plain ATen, which PyTorch runs without autochunk
  --verify             compare each region before and after, on random inputs
  --size s0=512        a value for a symbolic size; any command, repeatable
  --seed N             for the random inputs of run, verify and --verify

IN is a graph as PyTorch prints it, or JSON. OUT ends in .fx, .py or .json.
"-" is standard input or output.

exit status: 0 done, also if nothing was worth chunking; 1 a check or --strict
failed, and OUT was not written; 2 bad input or usage.
)";

struct Command {
  absl::string_view name;
  absl::StatusOr<Exit> (*run)(const Flags&);
  size_t files;
  bool plans;
  absl::string_view flags;
};

constexpr absl::string_view kPlanningFlags =
    " --memory-budget= --num-chunks= --drop-output= --strict --unroll";
constexpr std::array<Command, 5> kCommands = {{
    {"opt", Opt, 1, true, "--output= --report= --verify --seed="},
    {"explain", Explain, 1, true, "--json"},
    {"run", RunGraph, 1, false, "--json --seed="},
    {"verify", VerifyGraphs, 2, false, "--seed="},
    {"_torch_pass", TorchPass, 1, true, ""},
}};

int Fail(absl::string_view message, bool is_usage) {
  std::cerr << "autochunk: " << message
            << (is_usage ? "; see autochunk --help\n" : "\n");
  return kBadInput;
}

int Main(std::vector<std::string> words) {
  if (words.empty())
    return Fail("expected a command: opt, explain, run or verify",
                /*is_usage=*/true);
  const std::string name = words[0];
  if (name == "help" ||
      std::ranges::count(words, "--help") + std::ranges::count(words, "-h") >
          0) {
    std::cout << kHelp;
    return 0;
  }
  if (name == "--version") {
    std::cout << "autochunk " << kVersion << "\n";
    return 0;
  }
  const auto* command = std::ranges::find(kCommands, name, &Command::name);
  if (command == kCommands.end())
    return Fail(absl::StrCat("unknown command `", name, "`"),
                /*is_usage=*/true);
  words.erase(words.begin());
  const absl::StatusOr<Flags> flags =
      Flags::Parse(words,
                   absl::StrCat("--size= ", command->flags,
                                command->plans ? kPlanningFlags : ""),
                   command->files);
  if (!flags.ok()) return Fail(flags.status().message(), /*is_usage=*/true);
  const absl::StatusOr<Exit> exit = command->run(*flags);
  if (!std::cout.flush())
    return Fail("cannot write to standard output", /*is_usage=*/false);
  if (exit.ok()) return static_cast<int>(*exit);
  Fail(exit.status().message(), /*is_usage=*/false);
  return absl::IsInternal(exit.status()) ? kBug : kBadInput;
}

}  // namespace
}  // namespace autochunk

int main(int argc, char** argv) {
  return autochunk::Main({argv + 1, argv + argc});
}
