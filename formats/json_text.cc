#include "formats/json_text.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "formats/limits.h"
#include "formats/scanner.h"

namespace autochunk {
namespace {

// Calls `visit(offset, depth)` for each bracket, comma and colon outside a
// string, until that returns false. A bracket has the depth of what it holds.
template <typename Visit>
bool ForEachMark(absl::string_view text, const Visit& visit) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"'; ++i)
        i += text[i] == '\\' ? 1 : 0;
      continue;
    }
    const bool opens = c == '{' || c == '[';
    const bool closes = c == '}' || c == ']';
    depth += opens ? 1 : 0;
    if ((opens || closes || c == ',' || c == ':') && !visit(i, depth))
      return false;
    depth -= closes ? 1 : 0;
  }
  return depth == 0;
}

}  // namespace

absl::Status CheckJsonNesting(absl::string_view text) {
  absl::Status status;
  ForEachMark(text, [&](size_t offset, int depth) {
    if (depth <= kMaxJsonNesting) return true;
    status = ErrorAt(
        text, offset,
        absl::StrCat("values nest more than ", kMaxJsonNesting, " deep"));
    return false;
  });
  return status;
}

std::optional<std::vector<absl::string_view>> JsonParts(
    absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.size() < 2 || (text[0] != '{' && text[0] != '['))
    return std::nullopt;
  const bool is_object = text[0] == '{';
  std::vector<absl::string_view> parts;
  size_t start = 1;
  const bool is_whole = ForEachMark(text, [&](size_t offset, int depth) {
    if (depth > 1 || offset == 0) return true;
    const absl::string_view part =
        absl::StripAsciiWhitespace(text.substr(start, offset - start));
    start = offset + 1;
    const bool is_last = start == text.size();
    const bool is_key = is_object && parts.size() % 2 == 0;
    const char closer = is_object ? '}' : ']';
    if (part.empty()) return parts.empty() && is_last && text[offset] == closer;
    parts.push_back(part);
    if (is_key) return text[offset] == ':';
    return text[offset] == (is_last ? closer : ',');
  });
  if (!is_whole || start != text.size()) return std::nullopt;
  return parts;
}

std::vector<absl::string_view> WideIntegers(absl::string_view text) {
  constexpr size_t kLeastDigits = 19;
  std::vector<absl::string_view> found;
  size_t start = 0;
  ForEachMark(text, [&](size_t offset, int) {
    const size_t length = offset - start;
    const absl::string_view raw = text.substr(start, length);
    start = offset + 1;
    if (length < kLeastDigits) return true;
    const absl::string_view word = absl::StripAsciiWhitespace(raw);
    const absl::string_view digits = absl::StripPrefix(word, "-");
    int64_t low = 0;
    uint64_t high = 0;
    if (digits.size() >= kLeastDigits &&
        std::ranges::all_of(digits, absl::ascii_isdigit) &&
        !absl::SimpleAtoi(word, &low) && !absl::SimpleAtoi(word, &high))
      found.push_back(word);
    return true;
  });
  return found;
}

}  // namespace autochunk
