// A broadcast and what follows from it pointwise usually exist only within
// Inductor's kernels. But Inductor does not compute a costly expression twice,
// so if reductions in different loops share one, it goes through memory. The
// gradient of `f(x[:, None] - y)` is such an expression, and so is a softmax
// over the channels of an upsampled picture.

#ifndef AUTOCHUNK_CHUNKER_COST_SPILLS_H_
#define AUTOCHUNK_CHUNKER_COST_SPILLS_H_

#include "chunker/support/context.h"
#include "chunker/support/target.h"
#include "graph/graph.h"

namespace autochunk {

// Marks the values that spill. One that is made from a stored value of its own
// size is left out, since it can take that value's place.
NodeMap<bool> Spills(const Graph& graph, const Target& target);

// Inductor also stores a value that several ops read, once it is made from more
// than a few stored values of its own size, as a residual stream is.
void StoreLongSums(const Graph& graph, NodeMap<bool>& stored);

// On the CPU, Inductor lays a picture out with its channels last for a
// convolution, in a loop that it does not fuse with those that run in another
// order. These are the bytes that such loops store on the way to `node`.
double BytesBeforeLayout(const Node& node, const NodeMap<bool>& stored,
                         const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_SPILLS_H_
