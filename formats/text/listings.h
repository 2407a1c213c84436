// Finds the graphs in a text that may hold much else: a log with a prefix on
// each line, a structured trace, a repro script, a bug report.

#ifndef AUTOCHUNK_FORMATS_TEXT_LISTINGS_H_
#define AUTOCHUNK_FORMATS_TEXT_LISTINGS_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"

namespace autochunk {

struct Listing {
  std::string title;  // From its banner, or else the name of its class.
  int64_t line = 0;   // Where it begins, from 1.
  int64_t statements = 0;
  // The offsets at which each of its lines begins, after the prefix, and ends.
  std::vector<std::pair<size_t, size_t>> spans;
  bool is_cut_off = false;  // It is part of a repro script that has no end.
};

// In the order they begin. `text` is plain; see encoding.h.
std::vector<Listing> FindListings(absl::string_view text);

// Blanks all of `text` but the listing, whose lines and columns stay the same.
void Isolate(const Listing& listing, std::string& text);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_TEXT_LISTINGS_H_
