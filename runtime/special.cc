// Special functions and the rarer pointwise ops, one element at a time in
// double.

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "runtime/iterate.h"
#include "runtime/kernel.h"
#include "unsupported/Eigen/SpecialFunctions"

namespace autochunk {
namespace {

namespace eigen = Eigen::numext;
using std::numbers::pi;
using std::numbers::sqrt2;
using Operands = const double*;

template <double (*kFunction)(double)>
double Unary(Operands x) {
  return kFunction(x[0]);
}

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double HardSigmoid(double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }

// Unlike std::lgamma, it writes to no global.
double LogGamma(double x) { return eigen::lgamma(x); }

double Digamma(double x) {
  return x == 0 ? std::copysign(HUGE_VAL, -x) : eigen::digamma(x);
}

// exp(x^2) * erfc(x); by its asymptotic series where erfc underflows.
double Erfcx(double x) {
  if (x < 25) return std::exp(x * x) * std::erfc(x);
  double sum = 1;
  for (int k = 8; k > 0; --k) sum = 1 - (2 * k - 1) / (2 * x * x) * sum;
  return sum / (x * std::sqrt(pi));
}

double Erfinv(double x) {
  if (!(std::abs(x) <= 1)) return NAN;
  const double guess =
      std::copysign(eigen::ndtri((1 - std::abs(x)) / 2), x) / sqrt2;
  if (!(std::abs(x) < 0.5)) return guess;
  // A Newton step restores the digits of a small x.
  return guess -
         (std::erf(guess) - x) * std::sqrt(pi) / 2 * std::exp(guess * guess);
}

double LogNdtr(double x) {
  return x < -1 ? std::log(Erfcx(-x / sqrt2) / 2) - x * x / 2
                : std::log1p(-std::erfc(x / sqrt2) / 2);
}

double Airy(double x) {
  // Beyond this the standard library's Bessel functions give up.
  constexpr double kLargest = 1e4;
  if (!(std::abs(x) < kLargest)) return x > 0 && std::isfinite(x) ? 0 : NAN;
  if (std::abs(x) < 1e-20) return 1 / (std::cbrt(9.0) * std::tgamma(2.0 / 3));
  if (x > 110) return 0;
  const double root = std::sqrt(std::abs(x));
  const double z = 2 * root * root * root / 3;
  if (x > 0)
    return root / (pi * std::sqrt(3.0)) * std::cyl_bessel_k(1.0 / 3, z);
  return root / 2 *
         (std::cyl_bessel_j(1.0 / 3, z) -
          std::cyl_neumann(1.0 / 3, z) / std::sqrt(3.0));
}

double GeluSlope(double x) {
  return std::erfc(-x / sqrt2) / 2 +
         x * std::exp(-x * x / 2) / std::sqrt(2 * pi);
}

double TanhGeluSlope(double x) {
  const double scale = std::sqrt(2 / pi);
  const double t = std::tanh(scale * (x + 0.044715 * x * x * x));
  return (1 + t + x * (1 - t * t) * scale * (1 + 3 * 0.044715 * x * x)) / 2;
}

// Element n of the sequence 1, `second`, next(k, p[k], p[k - 1]), ...
template <typename Next>
double Recurrence(double n, double second, const Next& next) {
  if (!(n > -1)) return 0;
  double previous = 1;
  double current = n < 1 ? 1 : second;
  for (int64_t k = 1; static_cast<double>(k + 1) <= n && !std::isnan(current);
       ++k)
    previous =
        std::exchange(current, next(static_cast<double>(k), current, previous));
  return current;
}

// The four kinds differ in their second element, `kSlope * x + kOffset`.
template <int kSlope, int kOffset, bool kShifted>
double Chebyshev(Operands operands) {
  const double x = kShifted ? 2 * operands[0] - 1 : operands[0];
  return Recurrence(operands[1], kSlope * x + kOffset,
                    [&](double, double p, double q) { return 2 * x * p - q; });
}

// The physicists' with a scale of 2, the probabilists' with 1.
template <int kScale>
double Hermite(Operands x) {
  return Recurrence(x[1], kScale * x[0], [&](double k, double p, double q) {
    return kScale * (x[0] * p - k * q);
  });
}

class DoubleAdder {
 public:
  explicit DoubleAdder(KernelTable& table) : table_(table) {}
  void operator()(absl::string_view names, double (*function)(Operands)) const {
    table_.Add(names, InDouble(function));
  }

 private:
  KernelTable& table_;
};

void AddRareElementary(const DoubleAdder& add) {
  add("angle",
      [](Operands x) { return std::isnan(x[0]) ? x[0] : (x[0] < 0 ? pi : 0); });
  add("deg2rad", [](Operands x) { return x[0] * (pi / 180); });
  add("rad2deg", [](Operands x) { return x[0] * (180 / pi); });
  add("float_power", [](Operands x) { return std::pow(x[0], x[1]); });
  add("frac", [](Operands x) { return x[0] - std::trunc(x[0]); });
  add("ldexp", [](Operands x) { return x[0] * std::exp2(x[1]); });
  add("logaddexp2", [](Operands x) {
    return LogAddExp(x[0] * std::numbers::ln2, x[1] * std::numbers::ln2) /
           std::numbers::ln2;
  });
  add("sinc", [](Operands x) {
    return x[0] == 0 ? 1 : std::sin(pi * x[0]) / (pi * x[0]);
  });
  add("special_entr", [](Operands x) {
    return x[0] < 0 ? -HUGE_VAL : (x[0] == 0 ? 0 : -x[0] * std::log(x[0]));
  });
  add("special_xlog1py", [](Operands x) {
    return x[0] == 0 && !std::isnan(x[1]) ? 0 : x[0] * std::log1p(x[1]);
  });
}

void AddRareActivations(const DoubleAdder& add) {
  add("celu", [](Operands x) {
    return x[0] > 0 ? x[0] : x[1] * std::expm1(x[0] / x[1]);
  });
  add("selu", [](Operands x) {
    return 1.0507009873554805 *
           (x[0] > 0 ? x[0] : 1.6732632423543772 * std::expm1(x[0]));
  });
  add("hardsigmoid", Unary<HardSigmoid>);
  add("hardswish", [](Operands x) { return x[0] * HardSigmoid(x[0]); });
  add("hardshrink",
      [](Operands x) { return std::abs(x[0]) <= x[1] ? 0 : x[0]; });
  add("softshrink", [](Operands x) {
    return std::abs(x[0]) <= x[1] ? 0 : x[0] - std::copysign(x[1], x[0]);
  });
  add("mish",
      [](Operands x) { return x[0] * std::tanh(std::log1p(std::exp(x[0]))); });
  add("native_dropout_backward", [](Operands x) { return x[0] * x[1] * x[2]; });
  add("silu_backward", [](Operands x) {
    return x[0] * Sigmoid(x[1]) * (1 + x[1] * (1 - Sigmoid(x[1])));
  });
}

void AddGammaAndError(const DoubleAdder& add) {
  add("lgamma", Unary<LogGamma>);
  add("digamma prims::digamma", Unary<Digamma>);
  add("polygamma", [](Operands x) {
    return x[0] == 0 ? Digamma(x[1]) : eigen::polygamma(x[0], x[1]);
  });
  add("mvlgamma", [](Operands x) {
    double sum = x[1] * (x[1] - 1) / 4 * std::log(pi);
    for (int64_t i = 0; static_cast<double>(i) < x[1]; ++i)
      sum += LogGamma(x[0] - static_cast<double>(i) / 2);
    return sum;
  });
  add("igamma prims::igamma",
      [](Operands x) { return eigen::igamma(x[0], x[1]); });
  add("igammac prims::igammac",
      [](Operands x) { return eigen::igammac(x[0], x[1]); });
  add("special_zeta", [](Operands x) { return eigen::zeta(x[0], x[1]); });
  add("erfinv", Unary<Erfinv>);
  add("special_erfcx", Unary<Erfcx>);
  add("special_log_ndtr", Unary<LogNdtr>);
  add("special_ndtri", [](Operands x) {
    return x[0] < 0 || x[0] > 1 ? NAN : eigen::ndtri(x[0]);
  });
}

void AddBessel(const DoubleAdder& add) {
  add("special_airy_ai", Unary<Airy>);
  add("special_bessel_j0", [](Operands x) { return eigen::bessel_j0(x[0]); });
  add("special_bessel_j1", [](Operands x) {
    return eigen::bessel_j1(std::abs(x[0])) * (x[0] < 0 ? -1 : 1);
  });
  add("special_bessel_y0",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_y0(x[0]); });
  add("special_bessel_y1",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_y1(x[0]); });
  add("i0 special_modified_bessel_i0",
      [](Operands x) { return eigen::bessel_i0(x[0]); });
  add("special_i1 special_modified_bessel_i1",
      [](Operands x) { return eigen::bessel_i1(x[0]); });
  add("special_i0e", [](Operands x) { return eigen::bessel_i0e(x[0]); });
  add("special_i1e", [](Operands x) { return eigen::bessel_i1e(x[0]); });
  add("special_modified_bessel_k0",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_k0(x[0]); });
  add("special_modified_bessel_k1",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_k1(x[0]); });
  add("special_scaled_modified_bessel_k0",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_k0e(x[0]); });
  add("special_scaled_modified_bessel_k1",
      [](Operands x) { return x[0] < 0 ? NAN : eigen::bessel_k1e(x[0]); });
  add("special_spherical_bessel_j0",
      [](Operands x) { return x[0] == 0 ? 1 : std::sin(x[0]) / x[0]; });
}

void AddPolynomials(const DoubleAdder& add) {
  add("special_chebyshev_polynomial_t", Chebyshev<1, 0, false>);
  add("special_chebyshev_polynomial_u", Chebyshev<2, 0, false>);
  add("special_chebyshev_polynomial_v", Chebyshev<2, -1, false>);
  add("special_chebyshev_polynomial_w", Chebyshev<2, 1, false>);
  add("special_shifted_chebyshev_polynomial_t", Chebyshev<1, 0, true>);
  add("special_shifted_chebyshev_polynomial_u", Chebyshev<2, 0, true>);
  add("special_shifted_chebyshev_polynomial_v", Chebyshev<2, -1, true>);
  add("special_shifted_chebyshev_polynomial_w", Chebyshev<2, 1, true>);
  add("special_hermite_polynomial_h", Hermite<2>);
  add("special_hermite_polynomial_he", Hermite<1>);
  add("special_laguerre_polynomial_l", [](Operands x) {
    return Recurrence(x[1], 1 - x[0], [&](double k, double p, double q) {
      return ((2 * k + 1 - x[0]) * p - k * q) / (k + 1);
    });
  });
  add("special_legendre_polynomial_p", [](Operands x) {
    return Recurrence(x[1], x[0], [&](double k, double p, double q) {
      return ((2 * k + 1) * x[0] * p - k * q) / (k + 1);
    });
  });
}

// For an op whose function depends on whether it is given an `eps`.
Kernel ByEps(double (*without)(Operands), double (*with)(Operands)) {
  return [=](const Call& call) {
    return InDouble(call.node.arg("eps").is_none() ? without : with)(call);
  };
}

double Logit(double x) { return std::log(x / (1 - x)); }

double LargestFinite(DType dtype) {
  if (dtype == DType::kF16) return 65504;
  if (dtype == DType::kBF16) return 0x1.fep127;
  return dtype == DType::kF32 ? std::numeric_limits<float>::max()
                              : std::numeric_limits<double>::max();
}

// Calls `visit(offset in the results, element of self)` for each element.
absl::Status ForEachOfSelf(const Call& call,
                           absl::FunctionRef<void(int64_t, double)> visit) {
  const Tensor self = call.operand("self");
  Runs({self.layout}).ForEachElement([&](const Run& at) {
    visit(at.first, self.At<double>(at.offsets[0]));
  });
  return absl::OkStatus();
}

absl::Status NanToNum(const Call& call) {
  const Tensor& result = call.result();
  CopyInto(result, call.operand("self"));
  auto given = [&](absl::string_view name, double fallback) {
    return call.node.arg(name).is_none() ? fallback
                                         : call.operand(name).At<double>(0);
  };
  const double largest = LargestFinite(result.dtype);
  return ForEachOfSelf(call, [&](int64_t at, double x) {
    if (std::isnan(x)) result.Set(at, given("nan", 0));
    if (std::isinf(x))
      result.Set(at,
                 x > 0 ? given("posinf", largest) : given("neginf", -largest));
  });
}

absl::Status Frexp(const Call& call) {
  return ForEachOfSelf(call, [&](int64_t at, double x) {
    int exponent = 0;
    call.results[0].Set(at, std::frexp(x, &exponent));
    call.results[1].Set<int64_t>(at, exponent);
  });
}

// In a format with `kDigits` binary digits, whose least number is 2^kLeast.
template <DType kDType, int kDigits, int kLeast>
double NextAfter(Operands x) {
  if (std::isnan(x[0]) || std::isnan(x[1]) || x[0] == x[1])
    return (x[0] + x[1]) / 2;
  if (std::isinf(x[0])) return std::copysign(LargestFinite(kDType), x[0]);
  const double beyond = std::nextafter(x[0], x[1]);
  const double step =
      std::ldexp(1.0, std::max(std::ilogb(beyond) - kDigits + 1, kLeast));
  return x[1] > x[0] ? x[0] + step : x[0] - step;
}

absl::Status NextAfter(const Call& call) {
  switch (call.result().dtype) {
    case DType::kF16:
      return InDouble(NextAfter<DType::kF16, 11, -24>)(call);
    case DType::kBF16:
      return InDouble(NextAfter<DType::kBF16, 8, -133>)(call);
    case DType::kF32:
      return InDouble(NextAfter<DType::kF32, 24, -149>)(call);
    default:
      return InDouble([](Operands x) { return std::nextafter(x[0], x[1]); })(
          call);
  }
}

}  // namespace

void AddSpecialKernels(KernelTable& table) {
  for (auto* add : {AddRareElementary, AddRareActivations, AddGammaAndError,
                    AddBessel, AddPolynomials})
    add(DoubleAdder(table));
  table.Add("frexp", Frexp);
  table.Add("nan_to_num", NanToNum);
  table.Add("nextafter prims::nextafter",
            [](const Call& call) { return NextAfter(call); });
  table.Add("gelu_backward", [](const Call& call) {
    if (call.node.arg("approximate").text() == "tanh")
      return InDouble([](Operands x) { return x[0] * TanhGeluSlope(x[1]); })(
          call);
    return InDouble([](Operands x) { return x[0] * GeluSlope(x[1]); })(call);
  });
  table.Add("logit", ByEps(Unary<Logit>, [](Operands x) {
              return Logit(std::min(std::max(x[0], x[1]), 1 - x[1]));
            }));
  table.Add("logit_backward", ByEps(
                                  [](Operands x) {
                                    return x[1] < 0 || x[1] > 1
                                               ? NAN
                                               : x[0] / (x[1] * (1 - x[1]));
                                  },
                                  [](Operands x) {
                                    return x[1] < x[2] || x[1] > 1 - x[2]
                                               ? 0
                                               : x[0] / (x[1] * (1 - x[1]));
                                  }));
}

}  // namespace autochunk
