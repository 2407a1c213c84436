// Arguments as Python source that is safe to run: whatever text a file has put
// into one, evaluating it only makes a value.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_SOURCE_TEXT_H_
#define AUTOCHUNK_FORMATS_SYNTAX_SOURCE_TEXT_H_

#include <string>

#include "absl/strings/string_view.h"
#include "graph/argument.h"

namespace autochunk {

// A constant that Python might do anything for is written as the string in
// `unknown_constant('Shard(dim=0)')`. The parser reads the constant back, and
// Python has no such function.
inline constexpr absl::string_view kUnknownConstant = "unknown_constant";

std::string SourceText(const Argument& argument);

// In single quotes, on one line.
std::string StringLiteral(absl::string_view text);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SYNTAX_SOURCE_TEXT_H_
