// A diagonal uses one axis in two dims, which no cut can follow. Written with
// indices, it is cut like any lookup:
//
//   diagonal(x, k)[i]          =  gather(x, -1, i + k)
//   diagonal_scatter(x, d, k)  =  where(column == row + k, d[row], x)

#ifndef AUTOCHUNK_CHUNKER_DIAGONALS_H_
#define AUTOCHUNK_CHUNKER_DIAGONALS_H_

#include "graph/graph.h"

namespace autochunk {

// Whether there are any over the last two dims of a computed value, in a graph
// where it cannot matter that a diagonal is a view.
bool HasDiagonals(const Graph& graph);
// Requires HasDiagonals.
void SpellOutDiagonals(Graph& graph);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_DIAGONALS_H_
