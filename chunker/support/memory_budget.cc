#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/options.h"

namespace autochunk {
namespace {

// `unit` is in lower case.
std::optional<double> BytesPer(absl::string_view unit) {
  if (unit.empty() || unit == "b" || unit == "bytes") return 1;
  const size_t prefix = absl::string_view("kmgt").find(unit[0]);
  unit.remove_prefix(1);
  if (prefix == absl::string_view::npos ||
      !(unit.empty() || unit == "i" || unit == "ib" || unit == "b"))
    return std::nullopt;
  return std::pow(unit == "b" ? 1000 : 1024, prefix + 1);
}

}  // namespace

absl::StatusOr<MemoryBudget> MemoryBudget::Parse(absl::string_view text) {
  const std::string plain =
      absl::AsciiStrToLower(absl::StrReplaceAll(text, {{" ", ""}, {"_", ""}}));
  const size_t split = plain.find_last_of("0123456789.") + 1;
  const std::string unit = plain.substr(split);
  const std::optional<double> scale = unit == "%" ? 0.01 : BytesPer(unit);
  double amount = 0;
  if (!scale || !absl::SimpleAtod(plain.substr(0, split), &amount) ||
      !std::isfinite(amount) || amount <= 0 ||
      (unit != "%" && amount * *scale < 1)) {
    return Invalid("`", text,
                   "` is not a memory budget; write it like 2GiB, 2 GB, 512m, "
                   "50% or a number of bytes");
  }
  return MemoryBudget(amount * *scale, unit == "%");
}

int64_t MemoryBudget::Resolve(int64_t unchunked_peak) const {
  return SaturatedBytes(
      is_share_ ? amount_ * static_cast<double>(unchunked_peak) : amount_);
}

}  // namespace autochunk
