#ifndef AUTOCHUNK_RUNTIME_INPUTS_H_
#define AUTOCHUNK_RUNTIME_INPUTS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/tensor.h"

namespace autochunk {

// Tensors for some of a graph's inputs, by name. Each is read only when it is
// needed, into memory from the allocator.
using GivenInputs =
    std::map<std::string, std::function<absl::StatusOr<Tensor>(Allocator&)>>;

struct InputOptions {
  uint64_t seed = 0;
  // For graphs that take a root or a logarithm of an input.
  bool only_positive = false;
  GivenInputs given;
};

// The given tensors, and otherwise random but valid ones, for Execute, with the
// strides that the graph declares. Indices are in range; where the graph
// compares them with a negative label, such as -100, about a quarter are that
// label. Matrices are scaled so that their products have unit variance, and no
// scalar tangent is 1.
absl::StatusOr<std::vector<Tensor>> RandomInputs(const Graph& graph,
                                                 const Sizes& sizes,
                                                 const InputOptions& options,
                                                 Allocator& allocator);

}  // namespace autochunk

#endif  // AUTOCHUNK_RUNTIME_INPUTS_H_
