#include "opcheck/agreement.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace autochunk::opcheck {
namespace {

std::optional<std::string> DifferentValue(const Tensor& expected,
                                          const Tensor& actual,
                                          double tolerance, bool only_finite) {
  const std::vector<double> want = expected.ToVector();
  const std::vector<double> got = actual.ToVector();
  double scale = 1;
  for (const double value : want) {
    if (std::isfinite(value)) scale = std::max(scale, std::abs(value));
  }
  const double slack = IsFloat(expected.dtype) ? tolerance * scale : 0;
  for (size_t i = 0; i < want.size(); ++i) {
    const bool is_close = std::isfinite(want[i])
                              ? std::abs(want[i] - got[i]) <= slack
                              : only_finite || want[i] == got[i] ||
                                    (std::isnan(want[i]) && std::isnan(got[i]));
    if (!is_close)
      return absl::StrFormat("element %d is %.10g, not %.10g", i, got[i],
                             want[i]);
  }
  return std::nullopt;
}

}  // namespace

double ToleranceFor(const std::vector<Tensor>& tensors) {
  Tolerance tolerance = kTolerances[0];
  for (const Tensor& tensor : tensors)
    tolerance = Coarser(tolerance, tensor.dtype);
  return tolerance.element;
}

std::string TypeOf(const Tensor& tensor) {
  return absl::StrCat(ShortName(tensor.dtype), "[",
                      absl::StrJoin(tensor.shape(), ", "), "]");
}

std::optional<std::string> Disagreement(const std::vector<Tensor>& expected,
                                        const std::vector<Tensor>& actual,
                                        double tolerance, bool only_finite) {
  if (expected.size() != actual.size())
    return absl::StrCat("shape: there are ", actual.size(), " results, not ",
                        expected.size());
  for (size_t i = 0; i < expected.size(); ++i) {
    if (TypeOf(expected[i]) != TypeOf(actual[i])) {
      return absl::StrCat(
          expected[i].shape() == actual[i].shape() ? "dtype" : "shape",
          ": result ", i, " is ", TypeOf(actual[i]), ", not ",
          TypeOf(expected[i]));
    }
    if (const auto difference =
            DifferentValue(expected[i], actual[i], tolerance, only_finite))
      return absl::StrCat("value: in result ", i, ", ", *difference);
  }
  return std::nullopt;
}

}  // namespace autochunk::opcheck
