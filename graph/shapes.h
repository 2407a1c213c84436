// PyTorch's conventions for dims, broadcasting, slices and dtype promotion.

#ifndef AUTOCHUNK_GRAPH_SHAPES_H_
#define AUTOCHUNK_GRAPH_SHAPES_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

// Counts a negative dim from the end. A 0-d tensor accepts 0 and -1.
absl::StatusOr<int> WrapDim(int64_t dim, int rank);

// The same for the `dim` argument of a verified node.
int DimOf(const Node& node, int rank);

// Marks the dims that a list names; fails if it names one twice.
absl::StatusOr<std::vector<bool>> DimMask(const Argument& dims, int rank);

// Marks the dims that a reduction removes; naming none means all.
absl::StatusOr<std::vector<bool>> ReducedDims(const Node& node);

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b);

// Fails if the two sizes cannot be equal.
absl::Status ExpectEqual(const SymInt& a, const SymInt& b,
                         absl::string_view what);

absl::Status ExpectShape(const Shape& actual, const Shape& expected,
                         absl::string_view what);

// Fails unless those of the arguments `names` that are tensors agree in dtype.
absl::Status ExpectOneDType(const Node& node,
                            std::initializer_list<absl::string_view> names);

// Fails if the size is known to be below `least`.
absl::Status ExpectAtLeast(const SymInt& size, int64_t least,
                           absl::string_view what);

// Fails unless `from` broadcasts to exactly `to`.
absl::Status ExpectBroadcastsTo(const Shape& from, const Shape& to);

// What a node with `start`, `end` and `step` selects from a dim of `size`.
// This holds for all values of the symbols, so it may be full of Max and Min.
struct SliceRange {
  SymInt start;
  SymInt length;
  SymInt step;
};
SliceRange RangeOf(const Node& node, const SymInt& size);

// Whether such a node has no `end`, or the largest.
bool RunsToTheEnd(const Node& node);

// The dtype in which a pointwise op combines its operands: torch.result_type.
DType PromotedType(const Node& node);

// The first argument, which is a tensor.
inline const TensorType& Self(const Node& node) {
  return *node.arg(size_t{0}).tensor();
}

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_SHAPES_H_
