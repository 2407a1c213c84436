#include "base/text.h"

#include <bit>
#include <cstdint>

namespace autochunk {
namespace {

struct Character {
  uint32_t code = '?';
  size_t bytes = 1;
};

Character First(absl::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto bytes = static_cast<size_t>(std::countl_one(lead));
  if (bytes == 0) return {lead, 1};
  if (bytes == 1 || bytes > 4 || bytes > text.size()) return {};
  uint32_t code = lead & (0x7FU >> bytes);
  for (const char next : text.substr(1, bytes - 1)) {
    if ((next & 0xC0) != 0x80) return {};
    code = code << 6 | (next & 0x3F);
  }
  const uint32_t least = bytes == 2 ? 0x80 : 1U << (5 * bytes - 4);
  const bool is_valid = code >= least && code <= 0x10FFFF && code >> 11 != 0x1B;
  return is_valid ? Character{code, bytes} : Character();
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
