#include "formats/support/encoding.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "base/macros.h"
#include "utf8cpp/utf8.h"

namespace autochunk {
namespace {

// UTF-16 if its byte-order mark says so, and otherwise UTF-8.
std::string Decoded(std::string bytes) {
  const bool is_swapped = absl::StartsWith(bytes, "\xFE\xFF");
  if (!is_swapped && !absl::StartsWith(bytes, "\xFF\xFE")) return bytes;
  std::u16string units(bytes.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<uint8_t>(bytes[2 * i + (is_swapped ? 1 : 0)]) |
               static_cast<uint8_t>(bytes[2 * i + (is_swapped ? 0 : 1)]) << 8;
  }
  return utf8::utf16to8(units);
}

// Removes colour codes and the lines of Markdown fences, in one pass.
void StripDecoration(std::string& text) {
  if (!absl::StrContains(text, '\x1b') && !absl::StrContains(text, "```") &&
      !absl::StrContains(text, "~~~"))
    return;
  size_t kept = 0;
  bool is_indentation = true;
  for (size_t at = 0; at < text.size();) {
    const absl::string_view rest = absl::string_view(text).substr(at);
    if (absl::StartsWith(rest, "\x1b[")) {
      at += std::min(rest.find_first_not_of("0123456789;", 2), rest.size() - 1);
      at += text[at] == '\n' ? 0 : 1;
    } else if (is_indentation && (absl::StartsWith(rest, "```") ||
                                  absl::StartsWith(rest, "~~~"))) {
      at += std::min(rest.find('\n'), rest.size());
    } else {
      const char c = text[kept++] = text[at++];
      is_indentation = c == '\n' || (is_indentation && (c == ' ' || c == '\t'));
    }
  }
  text.resize(kept);
}

}  // namespace

std::string EscapeForPlainText(std::string source) {
  if (std::ranges::all_of(source, absl::ascii_isascii)) return source;
  return absl::StrReplaceAll(source, {{"\u00A0", "\\xa0"},
                                      {"\u200B", "\\u200b"},
                                      {"\u2018", "\\u2018"},
                                      {"\u2019", "\\u2019"},
                                      {"\u201C", "\\u201c"},
                                      {"\u201D", "\\u201d"}});
}

absl::StatusOr<std::string> PlainText(std::string bytes) {
  try {
    bytes = Decoded(std::move(bytes));
  } catch (const utf8::exception&) {
    return Invalid("the file is marked as UTF-16, but is damaged or cut off");
  }
  if (absl::StartsWith(bytes, "\xEF\xBB\xBF")) bytes.erase(0, 3);
  // A Windows pipe may double the "\r".
  absl::StrReplaceAll({{"\r\r\n", "\n"},
                       {"\r\n", "\n"},
                       {"\r", "\n"},
                       {"\u00A0", " "},
                       {"\u200B", ""},
                       {"\n\uFEFF", "\n"},
                       {"\x1A", ""}},
                      &bytes);
  // Curly quotes are an editor's doing if they stand around an annotation.
  if (absl::StrContains(bytes, ": \u201C") && !absl::StrContains(bytes, ": \""))
    absl::StrReplaceAll(
        {{"\u201C", "\""}, {"\u201D", "\""}, {"\u2018", "'"}, {"\u2019", "'"}},
        &bytes);
  StripDecoration(bytes);
  return bytes;
}

}  // namespace autochunk
