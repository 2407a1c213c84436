// Sizes as an exported program spells them, which is SymPy's `srepr`:
// "Add(Symbol('s0', positive=True, integer=True), Integer(-1))".

#ifndef AUTOCHUNK_FORMATS_ARCHIVE_SYMPY_TEXT_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_SYMPY_TEXT_H_

#include <map>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "graph/sym_int.h"

namespace autochunk {

// How each symbol is spelled. To SymPy, its assumptions are part of it.
using SymbolSpellings = std::map<std::string, std::string>;

// None unless it is an integer expression. Adds its symbols to `spellings`.
std::optional<SymInt> ParseSympy(absl::string_view text,
                                 SymbolSpellings& spellings);

// PyTorch evaluates such text as Python. This fails unless it can only build an
// expression, of any kind.
absl::Status CheckSympy(absl::string_view text);

std::string PrintSympy(const SymInt& size, const SymbolSpellings& spellings);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_SYMPY_TEXT_H_
