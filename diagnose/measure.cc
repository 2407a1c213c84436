#include "diagnose/measure.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <string>

#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/cost/liveness.h"
#include "graph/composites/decompose.h"
#include "runtime/executor.h"
#include "runtime/inputs.h"

namespace autochunk {
namespace {

absl::Status CheckFits(const Graph& runnable, const Sizes& sizes) {
  AC_RETURN_IF_ERROR(CheckExecutable(runnable, sizes));
  const Context context{RuleRegistry::BuiltIn(), sizes};
  double needed = ProfileMemory(runnable, context).peak;
  for (const Node* input : runnable.inputs())
    needed += static_cast<double>(context.Bytes(input));
  const int64_t available = AvailableMemory();
  if (needed <= static_cast<double>(available)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "running the graph needs ", FormatBytes(SaturatedBytes(needed)),
      " of memory, and ", FormatBytes(available), " are available"));
}

}  // namespace

Graph Runnable(const Graph& graph) {
  Graph runnable = DecomposeFully(graph);
  std::map<std::string, std::vector<Node*>> attributes;
  const std::vector<Node*> nodes = runnable.nodes();
  for (Node* node : nodes) {
    if (node->op() == Op::kGetAttr && node->type().tensor() != nullptr)
      attributes[node->target()].push_back(node);
  }
  for (const auto& [target, readers] : attributes) {
    Node* input =
        runnable.Add({.op = Op::kPlaceholder,
                      .type = readers[0]->type(),
                      .name = absl::StrCat("self.", target)},
                     *std::ranges::find_if(nodes, [](const Node* node) {
                       return node->op() != Op::kPlaceholder;
                     }));
    for (Node* reader : readers) reader->ReplaceAllUsesWith(input);
  }
  for (const auto& [target, readers] : attributes) {
    for (Node* reader : readers) runnable.Erase(reader);
  }
  return runnable;
}

absl::Status CheckRunnable(const Graph& graph, const Sizes& sizes) {
  return CheckFits(Runnable(graph), sizes);
}

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    const std::vector<Tensor>& inputs) {
  const Graph runnable = Runnable(graph);
  Allocator allocator(AvailableMemory());
  Measurement measurement;
  const auto start = std::chrono::steady_clock::now();
  AC_ASSIGN_OR_RETURN(measurement.outputs,
                      Execute(runnable, sizes, inputs, allocator));
  measurement.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count();
  measurement.peak_bytes = allocator.peak_bytes();
  return measurement;
}

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    uint64_t seed, const GivenInputs& given) {
  const Graph runnable = Runnable(graph);
  AC_RETURN_IF_ERROR(CheckFits(runnable, sizes));
  Allocator allocator(AvailableMemory());
  AC_ASSIGN_OR_RETURN(
      const std::vector<Tensor> inputs,
      RandomInputs(runnable, sizes, {.seed = seed, .given = given}, allocator));
  return Measure(runnable, sizes, inputs);
}

}  // namespace autochunk
