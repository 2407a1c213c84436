// A cursor over Python-like source, which knows where it is.

#ifndef AUTOCHUNK_FORMATS_SCANNER_H_
#define AUTOCHUNK_FORMATS_SCANNER_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/argument.h"

namespace autochunk {

// How deep brackets and classes may nest, in any format.
inline constexpr int kMaxNesting = 100;

// An error that begins "line:column: ", both counted from 1.
absl::Status ErrorAt(absl::string_view text, size_t offset,
                     absl::string_view message);

bool IsIdentifier(absl::string_view text);
bool IsDottedName(absl::string_view text);

// Each method but the raw ones first skips blanks, and within brackets also
// line ends and comments.
class Scanner {
 public:
  explicit Scanner(absl::string_view text) : text_(text) {}

  size_t offset();
  void Rewind(size_t offset) { offset_ = offset; }
  // The next character, or '\0' at the end.
  char Peek();
  bool AtEnd() { return offset() == text_.size(); }

  bool Consume(absl::string_view token);
  bool ConsumeWord(absl::string_view word);
  absl::Status Expect(absl::string_view token);
  absl::Status Open(absl::string_view bracket);
  absl::Status Close(absl::string_view bracket);

  // Each is empty if there is none.
  absl::string_view Identifier();
  absl::string_view DottedName();

  bool AtNumber();
  // Unsigned, unless the caller has read a minus sign.
  absl::StatusOr<Argument> Number(bool negative = false);
  bool AtString() { return Peek() == '\'' || Peek() == '"'; }
  absl::StatusOr<std::string> String();

  // Raw: returns what is left of the line, and moves to the next.
  absl::string_view RestOfLine();
  // The column of the next character, from 0.
  size_t Indentation();

  // "expected `what`, found ...".
  absl::Status Expected(absl::string_view what);
  absl::Status Error(size_t offset, absl::string_view message) const {
    return ErrorAt(text_, offset, message);
  }
  absl::string_view Since(size_t start) const {
    return text_.substr(start, offset_ - start);
  }

 private:
  absl::Status Escape(std::string& value);

  absl::string_view text_;
  size_t offset_ = 0;
  int depth_ = 0;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SCANNER_H_
