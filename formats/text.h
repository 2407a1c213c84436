// Graph text: the Python that PyTorch prints. It is parsed, never executed.

#ifndef AUTOCHUNK_FORMATS_TEXT_H_
#define AUTOCHUNK_FORMATS_TEXT_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/graph.h"

namespace autochunk {

// Returns a verified graph, with the types that the text omits inferred. An
// error begins "line:column: ".
absl::StatusOr<Graph> ParseText(absl::string_view text);

// A module with one forward(self, ...) of flat inputs.
std::string PrintText(const Graph& graph);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_H_
