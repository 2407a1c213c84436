// Fills in what graph text leaves out.

#ifndef AUTOCHUNK_FORMATS_TEXT_MISSING_TYPES_H_
#define AUTOCHUNK_FORMATS_TEXT_MISSING_TYPES_H_

#include "absl/status/status.h"
#include "graph/graph.h"

namespace autochunk {

// If no annotation has a device but the calls mostly name an accelerator, puts
// the tensors on that. Otherwise the nodes that we add would be on the CPU.
void FillInDevices(Graph& graph);

// InferAndCheck, which also finds the type of many an op that has no schema.
absl::Status FillInType(Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_MISSING_TYPES_H_
