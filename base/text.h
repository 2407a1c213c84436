// Text that came from a user's file, on its way to a screen.

#ifndef AUTOCHUNK_BASE_TEXT_H_
#define AUTOCHUNK_BASE_TEXT_H_

#include <cstddef>
#include <string>

#include "absl/strings/string_view.h"

namespace autochunk {

// Valid UTF-8 on one line: a space for each control character, which could
// steer a terminal, and "?" for each byte that is no part of a character.
std::string Printable(absl::string_view text);

// The bytes of the longest start of printable `text` that fits in `columns`.
size_t BytesWithin(absl::string_view text, size_t columns);
size_t Columns(absl::string_view text);

// Printable, and cut off with "..." if it is wider than `columns`.
std::string Shortened(absl::string_view text, size_t columns);

}  // namespace autochunk

#endif  // AUTOCHUNK_BASE_TEXT_H_
