#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/bytes.h"
#include "chunker/report.h"

namespace autochunk {
namespace {

constexpr size_t kWidth = 80;
// A deep model repeats itself; the JSON has all.
constexpr size_t kMaxListed = 8;

// Appends `text`, wrapped. Control characters in it must not reach a terminal.
void AppendLine(std::string& out, std::string text, size_t indent = 0) {
  std::ranges::replace_if(
      text,
      [](char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; },
      ' ');
  std::string line(indent, ' ');
  bool is_empty = true;
  for (const absl::string_view word :
       absl::StrSplit(text, ' ', absl::SkipEmpty())) {
    if (!is_empty && line.size() + 1 + word.size() > kWidth) {
      absl::StrAppend(&out, line, "\n");
      line.assign(indent + 4, ' ');
      is_empty = true;
    }
    absl::StrAppend(&line, std::exchange(is_empty, false) ? "" : " ", word);
  }
  absl::StrAppend(&out, line, "\n");
}

void AppendAt(std::string& out, const Location& location,
              absl::string_view text) {
  if (location == nullptr) return AppendLine(out, std::string(text));
  AppendLine(out,
             absl::StrCat(location->file, ":", location->line, ": ", text));
  if (!location->code.empty())
    AppendLine(out, absl::StrCat(location->line, " | ", location->code), 2);
}

std::string Describe(const ValueReport& value) {
  return absl::StrCat("`", value.name, "` (", value.type, ", ",
                      FormatBytes(value.bytes), ")");
}

void Append(std::string& out, const RegionReport& region) {
  AppendAt(out, region.value.location,
           absl::StrCat("chunked ", Describe(region.value)));
  for (const LoopReport& loop : region.loops) {
    const char* pass = region.merged ? "forward and backward" : "forward";
    AppendLine(
        out,
        absl::StrFormat("%s: %d chunks of %d out of %d, along dim %d of %s",
                        loop.backward ? "backward" : pass, loop.chunks,
                        loop.chunk_size, loop.extent, loop.dim, loop.type),
        2);
  }
}

void Append(std::string& out, const Remark& remark) {
  AppendAt(out, remark.value.location,
           absl::StrCat(remark.is_warning ? "warning: " : "remark: ",
                        remark.value.name.empty() ? "" : Describe(remark.value),
                        " ", remark.message, " [", remark.code, "]"));
  for (const Note& note : remark.notes)
    AppendAt(out, note.location, absl::StrCat("note: ", note.message));
  if (!remark.help.empty())
    AppendLine(out, absl::StrCat("help: ", remark.help));
}

template <typename Item>
void AppendAll(std::string& out, const std::vector<Item>& items,
               absl::string_view what) {
  for (size_t i = 0; i < std::min(items.size(), kMaxListed); ++i)
    Append(out += "\n", items[i]);
  if (items.size() > kMaxListed)
    absl::StrAppend(&out, "\n... and ", items.size() - kMaxListed, " more ",
                    what, ", in the JSON report\n");
}

}  // namespace

bool Report::has_warning() const {
  return std::ranges::any_of(remarks, &Remark::is_warning);
}

std::string Report::ToText(bool with_curve) const {
  std::string out = absl::StrCat("peak memory: ", FormatBytes(peak_before));
  if (peak_after != peak_before) {
    absl::StrAppendFormat(
        &out, " -> %s (%.1fx less)", FormatBytes(peak_after),
        static_cast<double>(peak_before) /
            static_cast<double>(std::max<int64_t>(peak_after, 1)));
  }
  out += regions.empty() ? "; nothing was chunked\n" : "\n";
  AppendAll(out, regions, "regions");
  AppendAll(out, remarks, "remarks");
  if (with_curve && curve.size() > 1) {
    out += "\nmemory against estimated time:\n";
    for (const CurvePoint& point : curve)
      absl::StrAppendFormat(&out, "  %12s  %.2fx\n", FormatBytes(point.peak),
                            point.relative_time);
  }
  return out;
}

}  // namespace autochunk
