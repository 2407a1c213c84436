#ifndef AUTOCHUNK_CHUNKER_COST_PARTITIONER_H_
#define AUTOCHUNK_CHUNKER_COST_PARTITIONER_H_

#include "chunker/cost/joint_graph.h"
#include "chunker/support/context.h"

namespace autochunk {

// What PyTorch's partitioner will save with its default settings. It obeys the
// nodes' tags, repeats only what fuses into backward's kernels, and within that
// saves the fewest bytes.
NodeMap<Keep> KeptByPartitioner(const JointGraph& joint,
                                const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_PARTITIONER_H_
