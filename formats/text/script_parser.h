// What a repro script, such as fx_graph_runnable.py, says around its graph:
// the types that its forward lacks.

#ifndef AUTOCHUNK_FORMATS_TEXT_SCRIPT_PARSER_H_
#define AUTOCHUNK_FORMATS_TEXT_SCRIPT_PARSER_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/syntax/scanner.h"
#include "formats/text.h"

namespace autochunk {

// What `__init__` sets, by attribute.
struct Members {
  Attributes sources;
  std::map<std::string, Type> types;
  std::map<std::string, std::string> classes;  // For `self.name = Class()`.
};

// Each reads the lines from here on that are indented beyond `indentation`.

// Skips what it does not understand.
Members ParseInit(Scanner& in, size_t indentation);

// The body of `def load_args(reader)`. Adds the sizes that it gives to `hints`.
absl::StatusOr<std::vector<Type>> ParseLoadArgs(Scanner& in, size_t indentation,
                                                Sizes& hints);

// PyTorch 2.0's `[((8, 4), (4, 1), torch.float32, 'cuda'), ...]`, from here.
absl::StatusOr<std::vector<Type>> ParseArgsList(Scanner& in);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_SCRIPT_PARSER_H_
