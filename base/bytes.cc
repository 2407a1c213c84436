#include "base/bytes.h"

#include <array>
#include <limits>

#include "absl/strings/str_format.h"

namespace autochunk {

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrFormat("%d B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return absl::StrFormat("%.1f %s", value, kUnits[unit]);
}

int64_t SaturatedBytes(double bytes) {
  return bytes >= 0x1p63 ? std::numeric_limits<int64_t>::max()
                         : static_cast<int64_t>(bytes);
}

}  // namespace autochunk
