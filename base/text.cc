#include "base/text.h"

#include <cstdint>

#include "utf8cpp/utf8.h"

namespace autochunk {
namespace {

struct Character {
  uint32_t code = '?';
  size_t bytes = 1;
};

Character First(absl::string_view text) {
  const char* end = text.begin();
  try {
    const uint32_t code = utf8::next(end, text.end());
    return {code, static_cast<size_t>(end - text.begin())};
  } catch (const utf8::exception&) {
    return {};
  }
}

// East Asian scripts and emoji are twice as wide. Counting all that comes after
// the first of them so can only make a line shorter.
size_t Width(Character character) { return character.code < 0x1100 ? 1 : 2; }

}  // namespace

std::string Printable(absl::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const auto [code, bytes] = First(text);
    if (code < ' ' || (code >= 0x7F && code < 0xA0)) {
      printable += ' ';
    } else if (bytes == 1) {
      printable += static_cast<char>(code);
    } else {
      printable.append(text.data(), bytes);
    }
    text.remove_prefix(bytes);
  }
  return printable;
}

size_t BytesWithin(absl::string_view text, size_t columns) {
  size_t bytes = 0;
  while (bytes < text.size()) {
    const Character character = First(text.substr(bytes));
    if (Width(character) > columns) break;
    columns -= Width(character);
    bytes += character.bytes;
  }
  return bytes;
}

size_t Columns(absl::string_view text) {
  size_t columns = 0;
  for (; !text.empty(); text.remove_prefix(First(text).bytes))
    columns += Width(First(text));
  return columns;
}

std::string Shortened(absl::string_view text, size_t columns) {
  std::string printable = Printable(text);
  if (Columns(printable) <= columns) return printable;
  printable.resize(BytesWithin(printable, columns < 3 ? 0 : columns - 3));
  return printable += "...";
}

}  // namespace autochunk
