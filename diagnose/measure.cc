#include "diagnose/measure.h"

#include <chrono>

#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/memory.h"
#include "runtime/executor.h"
#include "runtime/inputs.h"

namespace autochunk {

absl::Status CheckRunnable(const Graph& graph, const Sizes& sizes) {
  AC_RETURN_IF_ERROR(CheckExecutable(graph, sizes));
  const Context context{RuleRegistry::BuiltIn(), sizes, MemoryModel::kEager};
  double needed = ProfileMemory(graph, context).peak;
  for (const Node* input : graph.inputs())
    needed += static_cast<double>(context.Bytes(input));
  const int64_t available = AvailableMemory();
  if (needed <= static_cast<double>(available)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "running the graph needs ", FormatBytes(SaturatedBytes(needed)),
      " of memory, and ", FormatBytes(available), " are available"));
}

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    const std::vector<Tensor>& inputs) {
  Allocator allocator(AvailableMemory());
  Measurement measurement;
  const auto start = std::chrono::steady_clock::now();
  AC_ASSIGN_OR_RETURN(measurement.outputs,
                      Execute(graph, sizes, inputs, allocator));
  measurement.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
          .count();
  measurement.peak_bytes = allocator.peak_bytes();
  return measurement;
}

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    uint64_t seed) {
  AC_RETURN_IF_ERROR(CheckRunnable(graph, sizes));
  Allocator allocator(AvailableMemory());
  AC_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs,
                      RandomInputs(graph, sizes, {seed}, allocator));
  return Measure(graph, sizes, inputs);
}

}  // namespace autochunk
