#ifndef AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_
#define AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_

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

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_
