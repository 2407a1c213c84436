// What a node may do besides computing its value.

#ifndef AUTOCHUNK_GRAPH_EFFECTS_H_
#define AUTOCHUNK_GRAPH_EFFECTS_H_

#include <vector>

#include "graph/node.h"

namespace autochunk {

// An op that we do not know may print, communicate or draw random numbers, so
// it runs exactly once and keeps its place among its kind.
bool MayHaveEffects(const Node& node);

// Whether the node can go once nothing uses it.
bool IsRemovable(const Node& node);

// The inputs that the node may write to. An op is taken to write if it is
// tagged so, is named like `add_`, has an `out` argument, or is an unknown op
// from outside ATen whose result is not used.
std::vector<const Node*> WrittenInputs(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_EFFECTS_H_
