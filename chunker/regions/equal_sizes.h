// Sizes that are equal in the typical call, though their symbols differ.
//
// PyTorch gives each input symbols of its own, and merges two only where an op
// requires it. A gather does not, and a reshape requires only equal products.
// So logits and their labels may share no axis that a loop could cut.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_EQUAL_SIZES_H_
#define AUTOCHUNK_CHUNKER_REGIONS_EQUAL_SIZES_H_

#include "chunker/support/context.h"
#include "graph/graph.h"
#include "graph/sym_int.h"

namespace autochunk {

// An expression for each symbol that meets its equal at a large value. The
// graph does not imply these, so whoever relies on them must check each call.
// Symbols that one shape has side by side are equal by chance, and stay apart.
Bindings EqualSizes(const Graph& graph, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_EQUAL_SIZES_H_
