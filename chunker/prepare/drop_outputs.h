#ifndef AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_
#define AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "graph/graph.h"

namespace autochunk {

// Returns None for each named output, and takes its tangent as zero. A name is
// a node's, one of NamesOfOutputs, or a position among the outputs. The graph
// does not say which tangent is whose, so they are matched by order and type;
// where that leaves a doubt, this fails.
absl::Status DropOutputs(Graph& graph, const std::vector<std::string>& names,
                         const std::vector<std::string>& given);

// For each result, the name that its user knows: the one that is `given`, or
// else the variable that its line assigns to, or else its node's. No two
// values get the same.
std::vector<std::string> NamesOfOutputs(const Graph& graph,
                                        const std::vector<std::string>& given);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PREPARE_DROP_OUTPUTS_H_
