// Edits to the whole graph that come before the search for regions.

#ifndef AUTOCHUNK_CHUNKER_PREPARE_H_
#define AUTOCHUNK_CHUNKER_PREPARE_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"

namespace autochunk {

// Returns None for each named output, and takes its tangent as zero. A name is
// a node's, or a position among the outputs. The graph does not say which
// tangent is whose, so they are matched by order and type; where that leaves a
// doubt, this fails.
absl::Status DropOutputs(Graph& graph, const std::vector<std::string>& names);

// Whether a size or stride is read off a computed tensor, which would keep it
// whole.
bool HasSizeQueries(const Graph& graph);
// Computes those sizes from the graph's inputs instead, where it can.
void ResolveSizeQueries(Graph& graph);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PREPARE_H_
