#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/chunker.h"
#include "cli/commands.h"
#include "diagnose/compare.h"
#include "diagnose/measure.h"
#include "formats/files.h"

namespace autochunk {
namespace {

// Says on standard error why --strict is not satisfied, if it is not.
bool PassesStrict(const Flags& flags, const Report& report) {
  // A graph that meets its budget as it is needs no chunking.
  const bool passes = !flags.Has("--strict") ||
                      (!report.has_warning() && (flags.Has("--memory-budget") ||
                                                 !report.regions.empty()));
  if (!passes)
    std::cerr << "autochunk: --strict: "
              << (report.has_warning() ? "the budget cannot be met"
                                       : "nothing was chunked")
              << "\n";
  return passes;
}

bool VerifyRegions(const std::vector<internal::RegionPair>& regions,
                   const Sizes& sizes, uint64_t seed, std::ostream& out) {
  bool all_agree = true;
  if (!regions.empty()) out << "\n";
  for (const internal::RegionPair& region : regions) {
    const absl::StatusOr<Comparison> comparison =
        CompareGraphs(region.before, region.after, sizes, seed);
    if (comparison.ok() && comparison->agree) {
      out << "verified `" << region.name << "`: " << comparison->summary
          << "\n";
      continue;
    }
    all_agree = false;
    std::cerr << "autochunk: --verify: `" << region.name << "`: "
              << (comparison.ok() ? comparison->summary
                                  : absl::StrCat("cannot be checked: ",
                                                 comparison.status().message()))
              << "\n";
  }
  return all_agree;
}

absl::StatusOr<Exit> Opt(const Flags& flags) {
  const std::optional<std::string> output = flags.Value("--output");
  const std::optional<std::string> report_path = flags.Value("--report");
  if (!output) return Invalid("opt needs -o OUT; `explain` writes nothing");
  AC_RETURN_IF_ERROR(CheckGraphExtension(*output));
  if (report_path && !absl::EndsWithIgnoreCase(*report_path, ".json"))
    return Invalid(*report_path, ": the name of a report must end in .json");
  if (report_path == output || report_path == flags.file(0))
    return Invalid("--report would overwrite a graph");
  AC_ASSIGN_OR_RETURN(const Options options, flags.PlanningOptions());
  AC_ASSIGN_OR_RETURN(const uint64_t seed, flags.Seed());
  AC_ASSIGN_OR_RETURN(Graph graph, ReadGraph(flags.file(0)));
  std::vector<internal::RegionPair> regions;
  AC_ASSIGN_OR_RETURN(
      const Report report,
      internal::ChunkGraph(graph, options,
                           flags.Has("--verify") ? &regions : nullptr));
  std::ostream& out = *output == "-" ? std::cerr : std::cout;
  out << report.ToText() << std::flush;
  if (report_path) {
    AC_RETURN_IF_ERROR(WriteFileAtomically(*report_path, report.ToJson()));
  }
  if (!PassesStrict(flags, report) ||
      !VerifyRegions(regions, options.sizes, seed, out))
    return Exit::kCheckFailed;
  AC_RETURN_IF_ERROR(WriteGraph(graph, *output));
  return Exit::kDone;
}

absl::StatusOr<Exit> Explain(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.PlanningOptions());
  AC_ASSIGN_OR_RETURN(Graph graph, ReadGraph(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Report report, ChunkGraph(graph, options));
  std::cout << (flags.Has("--json") ? report.ToJson()
                                    : report.ToText(/*with_curve=*/true));
  return PassesStrict(flags, report) ? Exit::kDone : Exit::kCheckFailed;
}

absl::StatusOr<Exit> RunGraph(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Sizes sizes, flags.GivenSizes());
  AC_ASSIGN_OR_RETURN(const uint64_t seed, flags.Seed());
  AC_ASSIGN_OR_RETURN(const Graph graph, ReadGraph(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Measurement run, Measure(graph, sizes, seed));
  if (flags.Has("--json")) {
    std::cout << absl::StrFormat("{\"peak_bytes\": %d, \"seconds\": %.6f}\n",
                                 run.peak_bytes, run.seconds);
  } else {
    std::cout << absl::StrFormat("measured peak: %s, in %.3f s\n",
                                 FormatBytes(run.peak_bytes), run.seconds);
  }
  return Exit::kDone;
}

absl::StatusOr<Exit> VerifyGraphs(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Sizes sizes, flags.GivenSizes());
  AC_ASSIGN_OR_RETURN(const uint64_t seed, flags.Seed());
  AC_ASSIGN_OR_RETURN(const Graph expected, ReadGraph(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Graph actual, ReadGraph(flags.file(1)));
  AC_ASSIGN_OR_RETURN(const Comparison comparison,
                      CompareGraphs(expected, actual, sizes, seed));
  std::cout << comparison.summary << "\n";
  return comparison.agree ? Exit::kDone : Exit::kCheckFailed;
}

constexpr absl::string_view kGraphHelp = R"(
flags:
  --unroll             write plain ATen, which PyTorch runs without autochunk
  --verify             compare each region before and after, on random inputs
  --size s0=512        a value for a symbolic size; repeatable
  --seed N             for the random inputs of run, verify and --verify

IN is a graph as PyTorch prints it, or JSON. OUT ends in .fx, .py or .json, and
is not written if a check fails. "-" is standard input or output.
)";

}  // namespace

std::vector<Command> GraphCommands() {
  return {
      {"opt", Opt, {.flags = "--output= --report= --verify --seed=", .plans = true},
       "  autochunk opt IN -o OUT [planning] [--unroll] [--verify] [--report FILE]\n", kGraphHelp},
      {"explain", Explain, {.flags = "--json", .plans = true},
       "  autochunk explain IN [planning] [--json]    what would be chunked, and why not\n", kGraphHelp},
      {"run", RunGraph, {.flags = "--json --seed= --size="},
       "  autochunk run IN [--json]                   run it; print peak memory and time\n", kGraphHelp},
      {"verify", VerifyGraphs, {.flags = "--seed= --size=", .files = 2},
       "  autochunk verify A B                        same results on random inputs?\n", kGraphHelp},
  };
}

}  // namespace autochunk
