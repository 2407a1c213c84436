#include "chunker/support/slices.h"

#include "graph/bounds.h"
#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk {

std::optional<Range> PartOf(const Node& node, const TensorType& part) {
  if (part.rank() != Self(node).rank()) return std::nullopt;
  const int dim = DimOf(node, part.rank());
  const SymInt& size = Self(node).shape[dim];
  const SymInt& length = part.shape[dim];
  const SliceRange range = RangeOf(node, size);
  Shape expected = Self(node).shape;
  expected[dim] = length;
  if (range.step != 1 || expected != part.shape || length == 0 ||
      length == size || ProvablyDiffer(length, range.length))
    return std::nullopt;
  // Where the end is certain, the length gives the start more simply.
  const Argument& end = node.arg("end");
  if (!range.start.is_constant() && RunsToTheEnd(node))
    return Range{size - length, length};
  if (!range.start.is_constant() && end.is_int() && end.integer() < 0)
    return Range{size + end.integer() - length, length};
  if (!IsComputable(range.start)) return std::nullopt;
  return Range{range.start, length};
}

}  // namespace autochunk
