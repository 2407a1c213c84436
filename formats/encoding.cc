#include "formats/encoding.h"

#include <algorithm>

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

void BlankFences(std::string& text) {
  for (size_t at = text.find("```"); at != std::string::npos;
       at = text.find("```", at + 1)) {
    const size_t before =
        at == 0 ? std::string::npos : text.find_last_not_of(" \t", at - 1);
    if (before == std::string::npos || text[before] == '\n') {
      text.erase(at, std::min(text.find('\n', at), text.size()) - at);
    }
  }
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

std::string PlainText(std::string bytes) {
  const bool big_endian = absl::StartsWith(bytes, "\xFE\xFF") ||
                          (bytes.size() > 1 && bytes[0] == '\0');
  if (big_endian || absl::StartsWith(bytes, "\xFF\xFE") ||
      (bytes.size() > 1 && bytes[1] == '\0')) {
    bytes = FromUtf16(bytes, big_endian);
  }
  if (absl::StartsWith(bytes, "\xEF\xBB\xBF")) bytes.erase(0, 3);
  absl::StrReplaceAll({{"\r\n", "\n"}, {"\r", "\n"}, {"\xC2\xA0", " "}},
                      &bytes);
  BlankFences(bytes);
  return bytes;
}

}  // namespace autochunk
