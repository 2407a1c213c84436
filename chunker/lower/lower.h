// Turns a loop body into the program that the PyTorch front runs, as planned by
// PlanFusion. Its nodes run in order, and these write to their arguments:
//
//   b = autochunk.buffer(shape, dtype, device, alignment)  # once per loop
//   autochunk.product(out, x, w, alignment, bias=..., beta=..., alpha=...)
//   r = autochunk.fused(segment, inputs, writes=[i, ...], compiled=True)
//   t = autochunk.tiles.default(..., out=b, into=[s, None, ...])
//
// A kernel's stored tiles go to `out`, and each summary to its place in `into`.
// A segment's first results are copied into inputs[i], and the rest returned.
// A result that the program writes itself is None, and where it goes, a slice
// or an accumulator, is one more input.

#ifndef AUTOCHUNK_CHUNKER_LOWER_LOWER_H_
#define AUTOCHUNK_CHUNKER_LOWER_LOWER_H_

#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"
#include "graph/loop.h"

namespace autochunk {

struct Program {
  const Node* loop;
  Graph graph;
};

// One for each of the graph's loops, in order.
std::vector<Program> LowerLoops(const Graph& graph, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOWER_LOWER_H_
