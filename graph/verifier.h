#ifndef AUTOCHUNK_GRAPH_VERIFIER_H_
#define AUTOCHUNK_GRAPH_VERIFIER_H_

#include "absl/status/status.h"
#include "graph/graph.h"

namespace autochunk {

// Checks the graph and those nested in it: definitions come before uses, use
// lists match arguments, it ends in its one output, and each known op has valid
// arguments and the type that inference gives.
absl::Status Verify(const Graph& graph);

// Checks the arguments and type of one node whose inputs have been checked, and
// gives it the inferred type if it has none.
absl::Status InferAndCheck(Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_VERIFIER_H_
