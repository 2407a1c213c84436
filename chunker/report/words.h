// The wording that the terminal's report and the page share.

#ifndef AUTOCHUNK_CHUNKER_REPORT_WORDS_H_
#define AUTOCHUNK_CHUNKER_REPORT_WORDS_H_

#include <algorithm>
#include <cstddef>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/bytes.h"
#include "base/text.h"
#include "chunker/report.h"

namespace autochunk {

// "12.5x less"; empty if the peak is what it was.
inline std::string SavingText(const Report& report) {
  if (report.peak_after >= report.peak_before) return "";
  return absl::StrFormat(
      "%.1fx less",
      static_cast<double>(report.peak_before) /
          static_cast<double>(std::max<int64_t>(report.peak_after, 1)));
}

inline std::string ValueText(const ValueReport& value) {
  return absl::StrCat("`", value.name, "` (", value.type, ", ",
                      FormatBytes(value.bytes), ")");
}

inline std::string RemarkText(const Remark& remark) {
  return remark.value.name.empty()
             ? remark.message
             : absl::StrCat(ValueText(remark.value), " ", remark.message);
}

inline std::string LoopText(const RegionReport& region,
                            const LoopReport& loop) {
  const char* pass = region.merged ? "forward and backward" : "forward";
  return absl::StrFormat("%s: %d chunks of %d out of %d, along dim %d of %s",
                         loop.backward ? "backward" : pass, loop.chunks,
                         loop.chunk_size, loop.extent, loop.dim, loop.type);
}

// "model.py:12". A path that is too wide loses its first directories.
inline std::string PlaceText(const SourceLocation& location, size_t columns) {
  std::string place =
      Printable(absl::StrCat(location.file, ":", location.line));
  size_t kept = 0;
  while (Columns(place.substr(kept)) + (kept == 0 ? 0 : 3) > columns) {
    const size_t slash = place.find_first_of("/\\", kept + 1);
    if (slash == std::string::npos) break;
    kept = slash;
  }
  return kept == 0 ? place : "..." + place.substr(kept);
}

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_WORDS_H_
