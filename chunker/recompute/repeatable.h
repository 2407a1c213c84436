#ifndef AUTOCHUNK_CHUNKER_RECOMPUTE_REPEATABLE_H_
#define AUTOCHUNK_CHUNKER_RECOMPUTE_REPEATABLE_H_

#include "chunker/cost/joint_graph.h"
#include "chunker/support/context.h"

namespace autochunk {

// For each forward value, how backward has to get it at least: kRecompute if
// computing it again is sound, and else how to keep it.
NodeMap<Keep> LeastKept(const JointGraph& joint, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_RECOMPUTE_REPEATABLE_H_
