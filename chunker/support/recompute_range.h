// Computes a value anew for one range of a dim, by the rules that build chunks.

#ifndef AUTOCHUNK_CHUNKER_SUPPORT_RECOMPUTE_RANGE_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_RECOMPUTE_RANGE_H_

#include "absl/functional/function_ref.h"
#include "chunker/support/emit_chunk.h"

namespace autochunk {

// Adds the nodes that give `root` within `range` of `cut`. The range passes up
// through each node for which `passes` holds and whose rule allows it; where it
// stops, `take` gives that part of an existing value. Returns null, having
// added nothing, if it does not pass through the root.
Node* RecomputeRange(Builder& builder, Node* root, const Cut& cut,
                     const Range& range, const RuleRegistry& rules,
                     absl::FunctionRef<bool(const Node&)> passes,
                     absl::FunctionRef<Node*(Node*, const Cut&)> take);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_RECOMPUTE_RANGE_H_
