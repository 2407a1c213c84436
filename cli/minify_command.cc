#include <csignal>
#include <filesystem>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/macros.h"
#include "chunker/prepare/drop_outputs.h"
#include "cli/commands.h"
#include "cli/graph_input.h"
#include "diagnose/fault.h"
#include "diagnose/minify.h"
#include "diagnose/process.h"
#include "diagnose/repro.h"
#include "formats/files.h"
#include "formats/text.h"

namespace autochunk {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// What the minifier is to keep true of a graph.
struct Quarry {
  std::function<bool(const Graph&)> shows_fault;
  std::function<std::string(const Graph&)> repro;
};

absl::StatusOr<Seconds> TimeLimit(const Flags& flags) {
  const std::string text = flags.Value("--timeout").value_or("120");
  double seconds = 0;
  if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0))
    return Invalid("--timeout takes a positive number of seconds, not `", text,
                   "`");
  return Seconds(seconds);
}

std::vector<std::string> Filled(std::vector<std::string> program,
                                const std::string& path) {
  for (std::string& word : program) absl::StrReplaceAll({{"{}", path}}, &word);
  return program;
}

// None if the graph does not show the fault.
absl::StatusOr<std::optional<Quarry>> UsersFault(
    const Graph& graph, const Flags& flags, const std::string& output,
    const TemporaryDirectory& scratch) {
  if (Filled(flags.program(), "") == flags.program())
    return Invalid(
        "the command needs {}, which stands for the candidate's file");
  AC_ASSIGN_OR_RETURN(const Seconds limit, TimeLimit(flags));
  const std::string extension = std::filesystem::path(output).extension();
  AC_ASSIGN_OR_RETURN(
      const std::string path,
      scratch.PathOf("candidate" + (extension.empty() ? ".fx" : extension)));
  auto run = [&flags, path,
              limit](const Graph& candidate) -> absl::StatusOr<ChildResult> {
    AC_RETURN_IF_ERROR(WriteGraph(candidate, path));
    return RunProgram(Filled(flags.program(), path), limit);
  };
  AC_ASSIGN_OR_RETURN(const ChildResult first, run(graph));
  if (!first.succeeded()) {
    std::cerr << first.output << "autochunk: the command "
              << (first.timed_out ? "ran out of time" : "did not exit with 0")
              << "\n";
    return std::nullopt;
  }
  std::error_code error;
  const std::string script = ReproOfProgram(
      std::filesystem::current_path(error), Filled(flags.program(), output));
  return Quarry{[run](const Graph& candidate) {
                  const absl::StatusOr<ChildResult> child = run(candidate);
                  return child.ok() && child->succeeded();
                },
                [script](const Graph&) { return std::string(script); }};
}

// A repro has the one graph, without the sizes that its file gave.
Flags ForGraphAlone(Flags flags, const Sizes& hints) {
  std::vector<std::string> sizes;
  for (const auto& [name, size] : hints)
    sizes.push_back(absl::StrCat(name, "=", size));
  // The user's come last, and so win.
  for (std::string& given : flags.All("--size"))
    sizes.push_back(std::move(given));
  flags.Set("--size", std::move(sizes));
  flags.Set("--graph", {});
  return flags;
}

absl::StatusOr<std::optional<Quarry>> OwnFault(Graph& graph,
                                               const Flags& flags) {
  AC_ASSIGN_OR_RETURN(Options options, flags.PlanningOptions());
  AC_ASSIGN_OR_RETURN(const uint64_t seed, flags.Seed());
  AC_ASSIGN_OR_RETURN(const Seconds limit, TimeLimit(flags));
  Flags settled = flags;
  if (!options.drop_outputs.empty()) {
    AC_RETURN_IF_ERROR(DropOutputs(
        graph, std::exchange(options.drop_outputs, {}), options.output_names));
    settled.Set("--drop-output", {});
  }
  AC_ASSIGN_OR_RETURN(const std::optional<Fault> found,
                      FindFaultInChild(graph, options, seed, limit));
  if (!found) return std::nullopt;
  const Fault& fault = *found;
  std::cerr << fault.ToString() << "\n";
  // Nothing would be left to go on after a crash or a hang.
  const bool isolates =
      !flags.Has("--no-isolate") || fault.kind <= Fault::Kind::kHang;
  auto shows = [=](const Graph& candidate, const Options& with) {
    const absl::StatusOr<std::optional<Fault>> other =
        isolates ? FindFaultInChild(candidate, with, seed, limit)
                 : FindFault(candidate, with, seed);
    return other.ok() && *other && (*other)->Resembles(fault);
  };
  // Only a number of chunks keeps a small graph chunked.
  for (const int64_t count : {4, 7, 2}) {
    if (options.num_chunks || flags.Has("--check")) break;
    Options counted = options;
    counted.memory_budget.reset();
    counted.num_chunks = count;
    if (!shows(graph, counted)) continue;
    options = std::move(counted);
    settled.Set("--memory-budget", {});
    settled.Set("--num-chunks", {absl::StrCat(count)});
  }
  std::vector<std::string> arguments = {"minify", "-", "--check",
                                        absl::StrCat("--seed=", seed)};
  for (const char* name : {"--output", "--no-isolate", "--seed"})
    settled.Set(name, {});
  for (std::string& word : settled.Words())
    arguments.push_back(std::move(word));
  return Quarry{
      [=](const Graph& candidate) { return shows(candidate, options); },
      [=](const Graph& best) {
        return ReproOfCheck(fault.ToString(), arguments, PrintText(best));
      }};
}

absl::StatusOr<Exit> Shrink(const Graph& graph, const Quarry& quarry,
                            const std::string& output) {
  auto save = [&](const Graph& best) {
    AC_RETURN_IF_ERROR(WriteGraph(best, output));
    return output == "-"
               ? absl::OkStatus()
               : WriteFileAtomically(output + ".sh", quarry.repro(best));
  };
  absl::Status saved = output == "-" ? absl::OkStatus() : save(graph);
  for (const int signal : {SIGINT, SIGTERM})
    std::signal(signal, [](int) { interrupted = 1; });
  const Graph best =
      Minify(graph, quarry.shows_fault,
             {.on_progress =
                  [&](const Graph& smaller, absl::string_view how) {
                    std::cerr << smaller.size() << " nodes: " << how << "\n";
                    if (output != "-") saved = save(smaller);
                  },
              .should_stop = [&] { return interrupted != 0 || !saved.ok(); }});
  AC_RETURN_IF_ERROR(output == "-" ? save(best) : saved);
  std::cerr << (interrupted != 0 ? "interrupted at " : "from ")
            << (interrupted != 0 ? "" : absl::StrCat(graph.size(), " to "))
            << best.size() << " nodes";
  if (output != "-")
    std::cerr << ", in " << output
              << "; to see the fault: " << CommandLine({"sh", output + ".sh"});
  std::cerr << "\n";
  return interrupted != 0 ? Exit::kCheckFailed : Exit::kDone;
}

absl::StatusOr<Exit> MinifyCommand(const Flags& flags) {
  const bool only_checks = flags.Has("--check");
  const std::string output = flags.Value("--output").value_or("-");
  if (only_checks == flags.Has("--output"))
    return Invalid("minify needs either -o OUT or --check");
  AC_RETURN_IF_ERROR(CheckGraphExtension(output));
  if (absl::EndsWithIgnoreCase(output, ".pt2"))
    return Invalid("a minified graph is not a model; write it as .fx or .json");
  if (std::error_code error;
      std::filesystem::equivalent(flags.file(0), output, error))
    return Invalid(
        "-o would overwrite the input, of which little would be left");
  AC_ASSIGN_OR_RETURN(std::vector<GraphFile> files, OpenGraphs(flags));
  Graph& graph = files[0].graph;
  const TemporaryDirectory scratch;
  AC_ASSIGN_OR_RETURN(
      const std::optional<Quarry> quarry,
      flags.program().empty()
          ? OwnFault(graph, ForGraphAlone(flags, files[0].hints))
          : UsersFault(graph, flags, output, scratch));
  if (!quarry)
    std::cerr << "autochunk: the input does not fail"
              << (only_checks ? "\n" : ", so there is nothing to minify\n");
  if (only_checks) return quarry ? Exit::kCheckFailed : Exit::kDone;
  if (!quarry) return Exit::kCheckFailed;
  return Shrink(graph, *quarry, output);
}

constexpr absl::string_view kMinifyHelp = R"(
Shrinks a graph while chunking it still crashes, hangs, fails, or gives wrong
results in the same way; or else while CMD exits with 0, where {} stands for a
candidate's file. OUT always has the best graph so far, and the script OUT.sh
shows the fault again.

  --check          only say whether IN fails, with exit status 1 if it does
  --graph N        which graph to take from a file that holds several
  --seed N         for the random inputs
  --timeout S      seconds for each candidate; 120
  --no-isolate     check candidates in this process, which is quicker
)";

}  // namespace

std::vector<Command> MinifyCommands() {
  return {
      {"minify",
       MinifyCommand,
       {.flags = "--output= --check --graph= --seed= --timeout= --no-isolate",
        .plans = true,
        .runs_program = true},
       "  autochunk minify IN -o OUT [planning] [-- CMD... {}]    shrink a "
       "faulty graph\n",
       kMinifyHelp}};
}

}  // namespace autochunk
