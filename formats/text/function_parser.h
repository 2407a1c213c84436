// The signature and statements of one `def forward`.

#ifndef AUTOCHUNK_FORMATS_TEXT_FUNCTION_PARSER_H_
#define AUTOCHUNK_FORMATS_TEXT_FUNCTION_PARSER_H_

#include <cstddef>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/syntax/scanner.h"
#include "graph/graph.h"

namespace autochunk {

// A graph whose types have been neither inferred nor checked.
struct Function {
  Graph graph;
  std::vector<size_t> offsets;  // Of each node in the text, by id.
};

// From the bracket after `def forward`, which is indented by `indentation`.
absl::StatusOr<Function> ParseFunction(Scanner& in, size_t indentation);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_FUNCTION_PARSER_H_
