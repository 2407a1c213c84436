// Graph JSON in; out, one object with the report, the new graph if there is
// one, and for each of its loops the program that runs a chunk.

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/macros.h"
#include "chunker/chunker.h"
#include "chunker/lower.h"
#include "cli/answer.h"
#include "cli/commands.h"
#include "diagnose/bisect_log.h"
#include "formats/files.h"
#include "formats/json.h"
#include "graph/loop.h"

namespace autochunk {
namespace {

std::vector<std::pair<const Node*, Loop>> LoopsOf(const Graph& graph) {
  std::vector<std::pair<const Node*, Loop>> loops;
  for (const Node* node : graph.nodes()) {
    if (IsLoop(*node)) loops.emplace_back(node, Loop::Of(*node).value());
  }
  return loops;
}

// By loop. `device`, if any, is whose profile to use in the place of their own.
JsonMembers Programs(const Graph& graph, const Options& options,
                     const std::optional<std::string>& device) {
  JsonMembers programs;
  for (const auto& [node, loop] : LoopsOf(graph)) {
    Options chunk = options;
    chunk.sizes = loop.SizesOfChunk(
        options.sizes, 0, loop.extent.Evaluate(options.sizes).value());
    programs[node->name()] = PrintJson(
        LowerLoop(loop, ProfileFor(device.value_or(node->tensor().device)),
                  Context::For(chunk)));
  }
  return programs;
}

// Each region before and after, by its first loop, with the names that its
// loops have in `graph`.
JsonMembers Checks(const Graph& graph,
                   const std::vector<internal::RegionPair>& regions) {
  std::map<const Graph*, std::string> by_body;
  for (const auto& [node, loop] : LoopsOf(graph))
    by_body[loop.body] = node->name();
  JsonMembers checks;
  for (const internal::RegionPair& region : regions) {
    const auto loops = LoopsOf(region.after);
    if (loops.empty()) continue;
    JsonMembers names;
    for (const auto& [node, loop] : loops)
      names[node->name()] = JsonString(by_body[loop.body]);
    checks[by_body[loops[0].second.body]] =
        JsonObject({{"name", JsonString(region.name)},
                    {"before", PrintJson(region.before)},
                    {"after", PrintJson(region.after)},
                    {"loops", JsonObject(names)}});
  }
  return checks;
}

// The pass's own help names flags of the binary.
void RewordHelp(Report& report) {
  for (Remark& remark : report.remarks) {
    if (remark.code == "unknown-size") remark.help.clear();
    if (remark.code == "returned")
      remark.help =
          "if nothing needs it, name it in autochunk.compile(..., drop=...)";
  }
}

// Dynamo compiles anew for an input with a size of 0 or 1.
Sizes LeastSizes(const Graph& graph) {
  Sizes least;
  for (const Node* input : graph.inputs()) {
    if (input->type().tensor() == nullptr) continue;
    for (const SymInt& size : input->shape()) {
      if (const std::string* symbol = size.AsSymbol()) least[*symbol] = 2;
    }
  }
  return least;
}

absl::StatusOr<Exit> TorchPass(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(Options options, flags.PlanningOptions());
  options.memory_model = MemoryModel::kFused;
  Switchboard* switchboard = options.switchboard.get();
  if (switchboard != nullptr) {
    AC_ASSIGN_OR_RETURN(switchboard->counts(), flags.NamedCounts("--used"));
  }
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(Graph graph, internal::ParseTrustedJson(text));
  options.least_sizes = LeastSizes(graph);
  std::vector<internal::RegionPair> regions;
  AC_ASSIGN_OR_RETURN(
      Report report,
      internal::ChunkGraph(graph, options,
                           flags.Has("--verify") ? &regions : nullptr));
  RewordHelp(report);
  const bool may_differ = !report.regions.empty() || switchboard != nullptr;
  const JsonMembers answer = {
      {"report", report.ToJson()},
      {"text", JsonString(report.ToText())},
      {"text_with_curve", JsonString(report.ToText(/*with_details=*/true))},
      {"html", JsonString(report.ToHtmlElement(/*title=*/""))},
      {"graph", may_differ ? PrintJson(graph) : "null"},
      {"programs",
       JsonObject(Programs(graph, options, flags.Value("--lower-for")))},
      {"checks", JsonObject(Checks(graph, regions))},
      {"used",
       switchboard == nullptr ? "{}" : JsonCounts(switchboard->counts())}};
  std::cout << JsonObject(answer) << "\n";
  return Exit::kDone;
}

// Prints the backend of the bisector's step, and then the step; else nothing.
absl::StatusOr<Exit> TorchStep(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const std::shared_ptr<Switchboard> switchboard,
                      AmbientSwitchboard(flags.Has("--dynamo")));
  if (switchboard != nullptr)
    std::cout << NameOf(switchboard->step().backend) << "\n"
              << switchboard->step().ToString() << "\n";
  return Exit::kDone;
}

absl::StatusOr<Exit> CheckFlags(const Flags& flags) {
  AC_RETURN_IF_ERROR(flags.GivenOptions().status());
  return Exit::kDone;
}

}  // namespace

std::vector<Command> TorchCommands() {
  return {{"_torch_pass",
           TorchPass,
           {.flags = "--verify --used= --lower-for=", .plans = true}},
          {"_torch_step", TorchStep, {.flags = "--dynamo", .files = 0}},
          {"_check_flags", CheckFlags, {.files = 0, .plans = true}}};
}

}  // namespace autochunk
