#include "formats/syntax/scanner.h"

#include <algorithm>
#include <charconv>
#include <iterator>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/support/limits.h"
#include "utf8cpp/utf8.h"

namespace autochunk {
namespace {

// Beyond ASCII, Python allows letters; we do not look closer.
bool IsNameCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || !absl::ascii_isascii(c);
}

}  // namespace

absl::Status ErrorAt(absl::string_view text, size_t offset,
                     absl::string_view message) {
  const absl::string_view before = text.substr(0, offset);
  const size_t line_start = before.rfind('\n') + 1;
  return Invalid(std::ranges::count(before, '\n') + 1, ":",
                 before.size() - line_start + 1, ": ", message);
}

bool IsIdentifier(absl::string_view text) {
  return !text.empty() && !absl::ascii_isdigit(text[0]) &&
         std::ranges::all_of(text, IsNameCharacter);
}

bool IsDottedName(absl::string_view text) {
  for (const absl::string_view part : absl::StrSplit(text, '.')) {
    if (!IsIdentifier(part)) return false;
  }
  return true;
}

size_t IndentationOf(absl::string_view line) {
  size_t column = 0;
  for (const char c : line) {
    if (c != ' ' && c != '\t') break;
    column += c == ' ' ? 1 : 8 - column % 8;
  }
  return column;
}

size_t Scanner::offset() {
  while (offset_ < text_.size()) {
    const char c = text_[offset_];
    if (c == '#' && depth_ > 0) {
      RestOfLine();
    } else if (c == ' ' || c == '\t' || c == '\r' ||
               (c == '\n' && depth_ > 0)) {
      ++offset_;
    } else if (c == '\\' && text_.substr(offset_ + 1, 1) == "\n") {
      offset_ += 2;
    } else {
      break;
    }
  }
  return offset_;
}

char Scanner::Peek() { return AtEnd() ? '\0' : text_[offset_]; }

bool Scanner::Consume(absl::string_view token) {
  if (Peek() != token[0] || !absl::StartsWith(text_.substr(offset_), token))
    return false;
  offset_ += token.size();
  return true;
}

bool Scanner::ConsumeWord(absl::string_view word) {
  if (Peek() != word[0]) return false;
  const size_t start = offset_;
  if (Identifier() == word) return true;
  offset_ = start;
  return false;
}

absl::Status Scanner::Expect(absl::string_view token) {
  return Consume(token) ? absl::OkStatus()
                        : Expected(absl::StrCat("`", token, "`"));
}

absl::Status Scanner::Open(absl::string_view bracket) {
  AC_RETURN_IF_ERROR(Expect(bracket));
  if (++depth_ <= kMaxNesting) return absl::OkStatus();
  return Error(offset_ - 1,
               absl::StrCat("brackets nest more than ", kMaxNesting, " deep"));
}

absl::Status Scanner::Close(absl::string_view bracket) {
  AC_RETURN_IF_ERROR(Expect(bracket));
  --depth_;
  return absl::OkStatus();
}

absl::string_view Scanner::Identifier() {
  const size_t start = offset();
  if (absl::ascii_isdigit(Peek())) return {};
  while (offset_ < text_.size() && IsNameCharacter(text_[offset_])) ++offset_;
  return Since(start);
}

absl::string_view Scanner::DottedName() {
  const size_t start = offset();
  if (Identifier().empty()) return {};
  while (offset_ + 1 < text_.size() && text_[offset_] == '.' &&
         IsIdentifier(text_.substr(offset_ + 1, 1))) {
    ++offset_;
    Identifier();
  }
  return Since(start);
}

bool Scanner::AtNumber() {
  return absl::ascii_isdigit(Peek()) ||
         (Peek() == '.' && offset_ + 1 < text_.size() &&
          absl::ascii_isdigit(text_[offset_ + 1]));
}

absl::StatusOr<Argument> Scanner::Number(bool negative) {
  const size_t start = offset();
  for (; offset_ < text_.size(); ++offset_) {
    const char c = text_[offset_];
    const bool is_exponent_sign =
        (c == '-' || c == '+') &&
        absl::ascii_tolower(text_[offset_ - 1]) == 'e';
    if (!IsNameCharacter(c) && c != '.' && !is_exponent_sign) break;
  }
  const std::string text = absl::StrCat(negative ? "-" : "", Since(start));
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  const bool is_imaginary = text.back() == 'j';
  double number = 0;
  if (!absl::SimpleAtod(text.substr(0, text.size() - (is_imaginary ? 1 : 0)),
                        &number)) {
    return Error(start, absl::StrCat("`", text, "` is not a number"));
  }
  // Complex numbers and integers beyond 64 bits are kept as they are written.
  if (is_imaginary || text.find_first_of(".eE") == std::string::npos)
    return Argument::Expr(text);
  return number;
}

absl::Status Scanner::Escape(std::string& value) {
  constexpr absl::string_view kLetters = "ntrabfv0\\'\"";
  constexpr absl::string_view kMeanings("\n\t\r\a\b\f\v\0\\'\"",
                                        kLetters.size());
  const char letter = text_[offset_++];
  if (const size_t index = kLetters.find(letter);
      index != absl::string_view::npos) {
    value += kMeanings[index];
    return absl::OkStatus();
  }
  const size_t width = absl::string_view("xuU").find(letter);
  if (width == absl::string_view::npos) {
    value += {'\\', letter};
    return absl::OkStatus();
  }
  const absl::string_view digits = text_.substr(offset_, size_t{2} << width);
  uint32_t code = 0;
  if (digits.size() != size_t{2} << width ||
      std::from_chars(digits.begin(), digits.end(), code, 16).ptr !=
          digits.end() ||
      code > 0x10FFFF) {
    return Error(offset_ - 2, "invalid escape in a string");
  }
  offset_ += digits.size();
  utf8::unchecked::append(code, std::back_inserter(value));
  return absl::OkStatus();
}

absl::StatusOr<std::string> Scanner::String() {
  const size_t start = offset();
  const char quote = text_[offset_++];
  std::string value;
  while (offset_ < text_.size() && text_[offset_] != '\n') {
    const char c = text_[offset_++];
    if (c == quote) return value;
    if (c == '\\' && offset_ < text_.size()) {
      AC_RETURN_IF_ERROR(Escape(value));
    } else {
      value += c;
    }
  }
  return Error(start, "this string does not end");
}

absl::StatusOr<std::string> Scanner::ObjectRepr() {
  const size_t start = offset();
  for (int depth = 0; offset_ < text_.size() && text_[offset_] != '\n';) {
    const char c = text_[offset_++];
    depth += (c == '<' ? 1 : 0) - (c == '>' ? 1 : 0);
    if (depth == 0) return Printable(Since(start));
  }
  return Error(start, "expected a value, found `<`");
}

absl::string_view Scanner::Balanced(absl::string_view stops) {
  const size_t start = offset();
  for (int64_t depth = 0; offset_ < text_.size(); ++offset_) {
    const char c = text_[offset_];
    const bool closes = c == ')' || c == ']' || c == '}';
    if (depth == 0 && (closes || absl::StrContains(stops, c))) break;
    depth += (c == '(' || c == '[' || c == '{' ? 1 : 0) - (closes ? 1 : 0);
    if (c != '"' && c != '\'') continue;
    const size_t end =
        text_.find_first_of(c == '"' ? "\"\n" : "'\n", offset_ + 1);
    if (end != absl::string_view::npos && text_[end] == c) offset_ = end;
  }
  return absl::StripTrailingAsciiWhitespace(Since(start));
}

bool Scanner::NextCode(absl::FunctionRef<void(absl::string_view)> note) {
  constexpr absl::string_view kQuotes = R"(""")";
  while (true) {
    if (Consume(kQuotes)) {
      offset_ = std::min(text_.find(kQuotes, offset_), text_.size() - 3) + 3;
    } else if (Peek() == '#') {
      note(RestOfLine());
    } else if (!Consume("\n")) {
      return !AtEnd();
    }
  }
}

absl::string_view Scanner::RestOfLine() {
  const size_t start = offset_;
  offset_ = std::min(text_.find('\n', offset_), text_.size() - 1) + 1;
  return absl::StripTrailingAsciiWhitespace(Since(start));
}

size_t Scanner::Indentation() {
  const size_t here = offset();
  return IndentationOf(text_.substr(text_.substr(0, here).rfind('\n') + 1));
}

absl::Status Scanner::Expected(absl::string_view what) {
  const size_t start = offset();
  std::string found = AtEnd() ? "the end of the file" : "the end of the line";
  if (!AtEnd() && Peek() != '\n') {
    const absl::string_view word = Identifier();
    found = absl::StrCat("`",
                         absl::CHexEscape(word.empty() ? text_.substr(start, 1)
                                                       : word.substr(0, 60)),
                         "`");
  }
  return Error(start, absl::StrCat("expected ", what, ", found ", found));
}

}  // namespace autochunk
