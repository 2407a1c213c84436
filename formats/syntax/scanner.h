// A cursor over Python-like source, which knows where it is.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_SCANNER_H_
#define AUTOCHUNK_FORMATS_SYNTAX_SCANNER_H_

#include <cstddef>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/argument.h"

namespace autochunk {

// An error that begins "line:column: ", both counted from 1.
absl::Status ErrorAt(absl::string_view text, size_t offset,
                     absl::string_view message);

bool IsIdentifier(absl::string_view text);
bool IsDottedName(absl::string_view text);

// The column of a line's first character, with a tab stop every 8.
size_t IndentationOf(absl::string_view line);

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

  // What Python prints for an object that has no literal: `<Foo at 0x7f>`.
  absl::StatusOr<std::string> ObjectRepr();

  // The text up to one of `stops`, or a closing bracket, that is outside any
  // bracket or string in it.
  absl::string_view Balanced(absl::string_view stops);

  // Moves past empty lines, comments and docstrings, and gives each comment to
  // `note`. Returns whether there is anything after them.
  bool NextCode(absl::FunctionRef<void(absl::string_view)> note =
                    [](absl::string_view) {});

  // Raw: returns what is left of the line, and moves to the next.
  absl::string_view RestOfLine();
  // Of the line that the next character is on.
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

#endif  // AUTOCHUNK_FORMATS_SYNTAX_SCANNER_H_
