// What a node may do besides computing its value. That is taken from schemas:
// ours, PyTorch's in aten_effects.txt, or a front end's in the node's tags. An
// op with none may write to any argument and return a view of any.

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

// The inputs that the node may write to.
std::vector<const Node*> WrittenInputs(const Node& node);

// The inputs whose storage the node's results may share.
std::vector<const Node*> AliasedInputs(const Node& node);

// Whether the node is known to write to its first input and return it.
bool IsInPlace(const Node& node);

// Whether it may act on tensors that it is not given, as a wait for a stream or
// a change of the grad mode does.
bool IsBarrier(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_EFFECTS_H_
