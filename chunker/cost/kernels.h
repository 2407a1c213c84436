// What a library call does beyond reading its operands and writing its results.

#ifndef AUTOCHUNK_CHUNKER_COST_KERNELS_H_
#define AUTOCHUNK_CHUNKER_COST_KERNELS_H_

#include "absl/functional/function_ref.h"
#include "chunker/support/context.h"
#include "graph/node.h"

namespace autochunk {

// The operations of the matrix products within it.
double KernelFlops(const Node& node, const Sizes& sizes);

// The time that it takes besides, in passes over its first operand.
double KernelPasses(const Node& node);

// The bytes that it allocates for itself while it runs. `is_dense` says whether
// an operand is contiguous.
double KernelWorkspace(const Node& node, const Context& context,
                       absl::FunctionRef<bool(const Node*)> is_dense);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_KERNELS_H_
