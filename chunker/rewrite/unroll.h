#ifndef AUTOCHUNK_CHUNKER_REWRITE_UNROLL_H_
#define AUTOCHUNK_CHUNKER_REWRITE_UNROLL_H_

#include "absl/status/statusor.h"
#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

// Expands each loop into plain ATen. A loop of symbolic extent gets the number
// of chunks that it has at the context's sizes, for any size. The chunks stay
// apart under Inductor; see chunk_barriers.h.
absl::StatusOr<Graph> Unroll(const Graph& graph, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REWRITE_UNROLL_H_
