#include "formats/encoding.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"

namespace autochunk {
namespace {

std::string FromUtf16(absl::string_view bytes, bool big_endian) {
  auto unit = [&](size_t i) -> uint32_t {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    uint32_t code = unit(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size()) {  // A surrogate pair.
      i += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(i) & 0x3FF));
    }
    AppendUtf8(code, text);
  }
  return text;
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

void AppendUtf8(uint32_t code, std::string& out) {
  int trailing = 0;
  for (const uint32_t limit : {0x80, 0x800, 0x10000})
    trailing += code >= limit ? 1 : 0;
  const uint32_t lead = trailing == 0 ? 0 : 0xFF80U >> trailing;
  out += static_cast<char>(lead | code >> (6 * trailing));
  while (trailing-- > 0)
    out += static_cast<char>(0x80 | (code >> (6 * trailing) & 0x3F));
}

std::string EscapeForPlainText(std::string source) {
  if (std::ranges::all_of(source, absl::ascii_isascii)) return source;
  return absl::StrReplaceAll(source, {{"\u00A0", "\\xa0"},
                                      {"\u200B", "\\u200b"},
                                      {"\u2018", "\\u2018"},
                                      {"\u2019", "\\u2019"},
                                      {"\u201C", "\\u201c"},
                                      {"\u201D", "\\u201d"}});
}

std::string PlainText(std::string bytes) {
  const bool big_endian = absl::StartsWith(bytes, "\xFE\xFF") ||
                          (bytes.size() > 1 && bytes[0] == '\0');
  if (big_endian || absl::StartsWith(bytes, "\xFF\xFE") ||
      (bytes.size() > 1 && bytes[1] == '\0')) {
    bytes = FromUtf16(bytes, big_endian);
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
