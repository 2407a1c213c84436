// Undoes what editors, shells and chats do to a text file.

#ifndef AUTOCHUNK_FORMATS_SUPPORT_ENCODING_H_
#define AUTOCHUNK_FORMATS_SUPPORT_ENCODING_H_

#include <string>

#include "absl/status/statusor.h"

namespace autochunk {

// UTF-8 with "\n" line ends, from UTF-8 or marked UTF-16 with any line ends,
// without byte-order mark, no-break spaces, colour codes or Markdown fences.
// Lines keep their numbers.
absl::StatusOr<std::string> PlainText(std::string bytes);

// Python source with an escape for each character of its strings that PlainText
// would take for an editor's doing.
std::string EscapeForPlainText(std::string source);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SUPPORT_ENCODING_H_
