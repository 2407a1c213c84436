// Runs a graph on the CPU, whatever devices it names. Views share storage, and
// each value is freed at its last use.

#ifndef AUTOCHUNK_RUNTIME_EXECUTOR_H_
#define AUTOCHUNK_RUNTIME_EXECUTOR_H_

#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/kernel.h"
#include "runtime/tensor.h"

namespace autochunk {

// Fails, naming the node, unless there is a kernel for every op and `sizes` has
// a value for every symbol.
absl::Status CheckExecutable(
    const Graph& graph, const Sizes& sizes,
    const KernelTable& kernels = KernelTable::BuiltIn());

// `inputs` has a tensor for each input of the graph that is one, and so has the
// result for each output.
absl::StatusOr<std::vector<Tensor>> Execute(
    const Graph& graph, const Sizes& sizes, const std::vector<Tensor>& inputs,
    Allocator& allocator, const KernelTable& kernels = KernelTable::BuiltIn());

// Where a result goes, in the place of a tensor of its own.
struct Destination {
  Tensor tensor;
  bool adds = false;
};

// Execute, as a loop runs one chunk: each result is written or added to its
// destination, a product without a temporary.
absl::Status ExecuteInto(const Graph& graph, const Sizes& sizes,
                         const std::vector<Tensor>& inputs,
                         const std::vector<Destination>& destinations,
                         Allocator& allocator,
                         const KernelTable& kernels = KernelTable::BuiltIn());

}  // namespace autochunk

#endif  // AUTOCHUNK_RUNTIME_EXECUTOR_H_
