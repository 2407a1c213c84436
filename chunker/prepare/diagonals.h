// A diagonal uses one axis in two dims, which no cut can follow. Written with
// indices, it is cut like any lookup:
//
//   diagonal(x, k)[i]          =  gather(x, -1, i + k)
//   diagonal_scatter(x, d, k)  =  where(column == row + k, d[row], x)

#ifndef AUTOCHUNK_CHUNKER_PREPARE_DIAGONALS_H_
#define AUTOCHUNK_CHUNKER_PREPARE_DIAGONALS_H_

#include <cstdint>
#include <optional>

#include "graph/builder.h"

namespace autochunk {

struct Diagonal {
  bool scatters;   // Else it is read.
  int64_t offset;  // Above the main one.
};

// If the node reads or replaces a diagonal of the last two dims of a computed
// value, by name or, as fill_diagonal_ does, by strides.
std::optional<Diagonal> AsDiagonal(const Node& node);

// Such a view reads its operand's storage, and so could tell that a diagonal is
// no longer a view.
bool HasUnknownStridedViews(const Graph& graph);

Node* SpellOut(Builder& builder, const Diagonal& diagonal, const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PREPARE_DIAGONALS_H_
