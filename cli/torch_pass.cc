// Graph JSON in; out, one object with the report, the new graph if there is
// one, and for each of its loops the program that runs a chunk.

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "chunker/chunker.h"
#include "chunker/lower.h"
#include "cli/commands.h"
#include "formats/files.h"
#include "formats/json.h"
#include "graph/loop.h"

namespace autochunk {
namespace {

absl::StatusOr<Exit> TorchPass(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(Options options, flags.PlanningOptions());
  options.memory_model = MemoryModel::kFused;
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(Graph graph, internal::ParseTrustedJson(text));
  AC_ASSIGN_OR_RETURN(const Report report, ChunkGraph(graph, options));
  std::vector<std::string> programs;
  for (const Node* node : graph.nodes()) {
    if (!IsLoop(*node)) continue;
    AC_ASSIGN_OR_RETURN(const Loop loop, Loop::Of(*node));
    const Sizes sizes = loop.SizesOfChunk(
        options.sizes, 0, loop.extent.Evaluate(options.sizes).value());
    programs.push_back(absl::StrCat("\"", node->name(),
                                    "\": ", PrintJson(LowerLoop(loop, sizes))));
  }
  std::cout << "{\"report\": " << report.ToJson()
            << ", \"text\": " << internal::JsonString(report.ToText())
            << ", \"text_with_curve\": "
            << internal::JsonString(report.ToText(/*with_curve=*/true))
            << ", \"graph\": "
            << (report.regions.empty() ? "null" : PrintJson(graph))
            << ", \"programs\": {" << absl::StrJoin(programs, ", ") << "}}\n";
  return Exit::kDone;
}

}  // namespace

std::vector<Command> TorchCommands() {
  return {{"_torch_pass", TorchPass, {.plans = true}}};
}

}  // namespace autochunk
