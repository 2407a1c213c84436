// The ways to lay a value's dims along a kernel's batch, rows and columns.

#ifndef AUTOCHUNK_CHUNKER_TILES_LAYOUTS_H_
#define AUTOCHUNK_CHUNKER_TILES_LAYOUTS_H_

#include <vector>

#include "chunker/tiles/flatten.h"

namespace autochunk::tiling {

// Two dims that are one elsewhere, as sequences and tokens are in a linear
// layer.
struct Grouping {
  SymInt groups;
  SymInt length;

  bool operator==(const Grouping&) const = default;
};

// Those that the reshapes of large values make or undo.
std::vector<Grouping> GroupingsIn(const Graph& form,
                                  const NodeMap<bool>& large);

struct TileLayout {
  // One for each element of the last dim if that is spelled out, and else one.
  std::vector<Placing> placings;
  // The value's dims as the kernel has them: the batch's first, the column
  // last.
  std::vector<int> order;
  // Not to be preferred to an earlier one, however few rows that has.
  bool is_last_resort = false;
};

// Those that have `column` as the columns, the best first.
std::vector<TileLayout> LayoutsOf(const Shape& shape, int column,
                                  bool may_unroll,
                                  const std::vector<Grouping>& groupings);

}  // namespace autochunk::tiling

#endif  // AUTOCHUNK_CHUNKER_TILES_LAYOUTS_H_
