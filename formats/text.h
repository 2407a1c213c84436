// Graph text: the Python that PyTorch prints. It is parsed, never executed.

#ifndef AUTOCHUNK_FORMATS_TEXT_H_
#define AUTOCHUNK_FORMATS_TEXT_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "formats/drain.h"
#include "graph/graph.h"

namespace autochunk {

// Python source for the tensors and modules that `__init__` makes, by name.
using Attributes = std::map<std::string, std::string>;

// A graph, and what a repro script says besides.
struct Script {
  Graph graph;
  Sizes hints;  // The sizes that it was traced with.
  Attributes attributes;
};

// Returns a verified graph, with the types that the text omits inferred. An
// error begins "line:column: ". For a text that holds more, see listings.h.
absl::StatusOr<Script> ParseScript(absl::string_view text);
absl::StatusOr<Graph> ParseText(absl::string_view text);

// A module with one forward(self, ...) of flat inputs.
std::string PrintText(const Graph& graph, const Attributes& attributes = {},
                      Drain drain = KeepAll);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_H_
