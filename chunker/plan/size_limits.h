#ifndef AUTOCHUNK_CHUNKER_PLAN_SIZE_LIMITS_H_
#define AUTOCHUNK_CHUNKER_PLAN_SIZE_LIMITS_H_

#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

// How far the dynamic dims of a graph's inputs may grow from the context's
// sizes. The graph stays within `bytes` wherever no symbol is above its value
// in one of these. Empty if it has no such dim, or does not fit even now.
std::vector<Sizes> SizeLimits(const Graph& graph, const Context& context,
                              double bytes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_SIZE_LIMITS_H_
