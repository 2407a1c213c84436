// A broadcast and what follows from it pointwise usually exist only within
// Inductor's kernels. But Inductor does not compute a costly expression twice,
// so if reductions along different dims share one, it goes through memory. The
// gradient of `f(x[:, None] - y)` is such an expression.

#ifndef AUTOCHUNK_CHUNKER_SPILLS_H_
#define AUTOCHUNK_CHUNKER_SPILLS_H_

#include "graph/graph.h"

namespace autochunk {

// Such as exp or log.
bool IsSlowFunction(const Node& node);

// Marks the values that spill. One that is made from a stored value of its own
// size is left out, since it can take that value's place.
NodeMap<bool> Spills(const Graph& graph);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SPILLS_H_
