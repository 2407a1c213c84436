// Pointwise kernels. Each converts runs of its operands to float, double or
// int64_t, applies a plain loop that the compiler vectorises, and converts
// back.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <tuple>
#include <type_traits>
#include <utility>

#include "Eigen/Core"
#include "base/macros.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "runtime/iterate.h"
#include "runtime/kernel.h"

namespace autochunk {
namespace {

template <typename T>
using Block = std::array<T, Run::kMaxCount>;
template <typename T>
using BlockFn = void (*)(const Block<T>* in, Block<T>& out, int64_t count);

// Null for a type in which the op is not defined.
using Function = std::tuple<BlockFn<float>, BlockFn<double>, BlockFn<int64_t>>;

template <typename F, typename T, size_t... kOperands>
constexpr BlockFn<T> Loop(std::index_sequence<kOperands...> /*operands*/) {
  return [](const Block<T>* in, Block<T>& out, int64_t count) {
    for (int64_t i = 0; i < count; ++i)
      out[i] = static_cast<T>(F()(in[kOperands][i]...));
  };
}

// From a generic lambda of `kArity` elements.
template <size_t kArity, typename F>
Function Floats(F /*function*/) {
  constexpr std::make_index_sequence<kArity> kOperands;
  return {Loop<F, float>(kOperands), Loop<F, double>(kOperands), nullptr};
}

template <size_t kArity, typename F>
Function Integers(F /*function*/) {
  return {nullptr, nullptr,
          Loop<F, int64_t>(std::make_index_sequence<kArity>())};
}

template <size_t kArity, typename F>
Function Any(F function) {
  Function all = Floats<kArity>(function);
  std::get<2>(all) = std::get<2>(Integers<kArity>(function));
  return all;
}

template <typename T>
void ForEachBlock(
    absl::FunctionRef<void(const Block<T>*, Block<T>&, int64_t)> function,
    const Tensor& result, const std::vector<Tensor>& operands) {
  std::vector<Layout> layouts = {result.layout};
  for (const Tensor& operand : operands)
    layouts.push_back(operand.layout.BroadcastTo(result.shape()));
  const Runs runs(std::move(layouts));
  runs.ForEachInParallel([&](const Run& run) {
    std::array<Block<T>, Run::kMaxTensors> blocks;
    for (size_t i = 1; i <= operands.size(); ++i)
      operands[i - 1].Load(run.offsets[i], runs.stride(i), run.count,
                           blocks[i].data());
    function(&blocks[1], blocks[0], run.count);
    result.Store(run.offsets[0], runs.stride(0), run.count, blocks[0].data());
  });
}

template <typename T>
bool Apply(BlockFn<T> function, const Tensor& result,
           const std::vector<Tensor>& operands) {
  if (function != nullptr) ForEachBlock<T>(function, result, operands);
  return function != nullptr;
}

absl::Status Apply(const Function& function, DType dtype, const Tensor& result,
                   const std::vector<Tensor>& operands) {
  bool done = false;
  if (!IsFloat(dtype)) {
    done = Apply(std::get<2>(function), result, operands);
  } else if (dtype == DType::kF64) {
    done = Apply(std::get<1>(function), result, operands);
  } else {
    done = Apply(std::get<0>(function), result, operands);
  }
  return done ? absl::OkStatus()
              : Invalid("it is not defined for ", ShortName(dtype));
}

// The node's tensors and numbers, in the order of its schema.
std::vector<Tensor> OperandsOf(const Call& call) {
  std::vector<Tensor> operands;
  for (size_t i = 0; i < call.node.schema()->parameters.size(); ++i) {
    const Argument& argument = call.node.arg(i);
    if (argument.node() != nullptr || argument.is_number())
      operands.push_back(call.operand(argument));
  }
  return operands;
}

absl::Status Apply(const Function& function, const Call& call) {
  const bool compares = call.node.schema()->result_type == ResultType::kBool;
  return Apply(function,
               compares ? PromotedType(call.node) : call.result().dtype,
               call.result(), OperandsOf(call));
}

template <typename T>
bool IsNan(T x) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(x);
  return false;
}

// NaN wins, as in PyTorch.
constexpr auto kMax = [](auto a, auto b) { return a > b || IsNan(a) ? a : b; };
constexpr auto kMin = [](auto a, auto b) { return a < b || IsNan(a) ? a : b; };
constexpr auto kLogAddExp = [](auto a, auto b) {
  return kMax(a, b) + std::log1p(std::exp(a == b ? 0 : -std::abs(a - b)));
};
constexpr auto kSigmoid = [](auto x) { return 1 / (1 + std::exp(-x)); };

// Division of integers by 0 gives 0 here, where PyTorch raises.
template <typename T>
T TruncDiv(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::trunc(a / b);
  } else {
    return b == 0 || b == -1 ? a * b : a / b;
  }
}

template <typename T>
T Fmod(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fmod(a, b);
  } else {
    return a - TruncDiv(a, b) * b;
  }
}

template <typename T>
T Remainder(T a, T b) {
  const T rest = Fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <typename T>
T FloorDiv(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    return b == 0 ? a / b : std::round((a - Remainder(a, b)) / b);
  } else {
    return TruncDiv(a - Remainder(a, b), b);
  }
}

template <typename T>
T Power(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return exponent == 2 ? base * base : std::pow(base, exponent);
  } else {
    T result = exponent >= 0 || base == 1 || base == -1 ? 1 : 0;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0;
         bits >>= 1, base *= base)
      result *= (bits & 1) != 0 ? base : 1;
    return result;
  }
}

int64_t Gcd(int64_t a, int64_t b) {
  while (b != 0) a = std::exchange(b, Fmod(a, b));
  return a < 0 ? -a : a;
}

// Eigen's is vectorised, but never quite reaches 0.
void ExpFloat(const Block<float>* in, Block<float>& out, int64_t count) {
  constexpr float kLimit = 87;
  Eigen::Map<Eigen::ArrayXf>(out.data(), count) =
      Eigen::Map<const Eigen::ArrayXf>(in->data(), count).max(-kLimit).exp();
  for (int64_t i = 0; i < count; ++i) {
    if (!(std::abs((*in)[i]) < kLimit)) out[i] = std::exp((*in)[i]);
  }
}

template <typename T>
T Gelu(T x) {
  return x / 2 * std::erfc(-x / std::numbers::sqrt2_v<T>);
}

template <typename T>
T TanhGelu(T x) {
  return x / 2 *
         (1 + std::tanh(std::sqrt(2 / std::numbers::pi_v<T>) *
                        (x + static_cast<T>(0.044715) * x * x * x)));
}

absl::Status Clamp(const Call& call) {
  CopyInto(call.result(), call.operand("self"));
  if (!call.node.arg("min").is_none())
    MergeInto(call.result(), call.operand("min"), Merge::kMax);
  if (!call.node.arg("max").is_none())
    MergeInto(call.result(), call.operand("max"), Merge::kMin);
  return absl::OkStatus();
}

absl::Status RoundingDiv(const Call& call) {
  const Argument& mode = call.node.arg("rounding_mode");
  if (mode.is_none())
    return Apply(Floats<2>([](auto a, auto b) { return a / b; }), call);
  if (mode.ToString() == "'floor'")
    return Apply(Any<2>([](auto a, auto b) { return FloorDiv(a, b); }), call);
  return Apply(Any<2>([](auto a, auto b) { return TruncDiv(a, b); }), call);
}

class Adder {
 public:
  explicit Adder(KernelTable& table) : table_(table) {}
  void operator()(absl::string_view names, const Function& function) const {
    table_.Add(names,
               [function](const Call& call) { return Apply(function, call); });
  }

 private:
  KernelTable& table_;
};

void AddArithmetic(const Adder& add) {
  add("add", Any<3>([](auto a, auto b, auto alpha) { return a + alpha * b; }));
  add("sub", Any<3>([](auto a, auto b, auto alpha) { return a - alpha * b; }));
  add("rsub", Any<3>([](auto a, auto b, auto alpha) { return b - alpha * a; }));
  add("mul", Any<2>([](auto a, auto b) { return a * b; }));
  add("div true_divide", Floats<2>([](auto a, auto b) { return a / b; }));
  add("floor_divide", Any<2>([](auto a, auto b) { return FloorDiv(a, b); }));
  add("fmod", Any<2>([](auto a, auto b) { return Fmod(a, b); }));
  add("remainder", Any<2>([](auto a, auto b) { return Remainder(a, b); }));
  add("pow", Any<2>([](auto a, auto b) { return Power(a, b); }));
  add("neg", Any<1>([](auto x) { return -x; }));
  add("abs prims::abs", Any<1>([](auto x) { return x < 0 ? -x : x; }));
  add("sgn sign prims::sign",
      Any<1>([](auto x) { return (x > 0 ? 1 : 0) - (x < 0 ? 1 : 0); }));
  add("square", Any<1>([](auto x) { return x * x; }));
  add("reciprocal prims::reciprocal", Floats<1>([](auto x) { return 1 / x; }));
  add("prims::fma", Any<3>([](auto a, auto b, auto c) { return a * b + c; }));
  add("addcmul", Any<4>([](auto x, auto a, auto b, auto value) {
        return x + value * a * b;
      }));
  add("addcdiv", Floats<4>([](auto x, auto a, auto b, auto value) {
        return x + value * a / b;
      }));
  add("lerp", Floats<3>([](auto a, auto b, auto weight) {
        return a + weight * (b - a);
      }));
  add("clamp_min max.other maximum prims::maximum", Any<2>(kMax));
  add("clamp_max min.other minimum prims::minimum", Any<2>(kMin));
  add("fmax prims::fmax",
      Any<2>([](auto a, auto b) { return a > b || IsNan(b) ? a : b; }));
  add("fmin prims::fmin",
      Any<2>([](auto a, auto b) { return a < b || IsNan(b) ? a : b; }));
  add("heaviside",
      Any<2>([](auto x, auto at_zero) { return x == 0 ? at_zero : x > 0; }));
  add("gcd", Integers<2>([](int64_t a, int64_t b) { return Gcd(a, b); }));
  add("lcm", Integers<2>([](int64_t a, int64_t b) {
        const int64_t multiple = TruncDiv(a, Gcd(a, b)) * b;
        return multiple < 0 ? -multiple : multiple;
      }));
  add("floor", Any<1>([](auto x) { return std::floor(x); }));
  add("ceil", Any<1>([](auto x) { return std::ceil(x); }));
  add("trunc prims::trunc", Any<1>([](auto x) { return std::trunc(x); }));
  add("round", Any<1>([](auto x) { return std::nearbyint(x); }));
  add("round.decimals", Floats<2>([](auto x, auto places) {
        return std::nearbyint(x * std::pow(10, places)) / std::pow(10, places);
      }));
}

void AddLogic(const Adder& add) {
  add("eq", Any<2>([](auto a, auto b) { return a == b; }));
  add("ne", Any<2>([](auto a, auto b) { return a != b; }));
  add("lt", Any<2>([](auto a, auto b) { return a < b; }));
  add("le", Any<2>([](auto a, auto b) { return a <= b; }));
  add("gt", Any<2>([](auto a, auto b) { return a > b; }));
  add("ge", Any<2>([](auto a, auto b) { return a >= b; }));
  add("isnan", Any<1>([](auto x) { return std::isnan(x); }));
  add("isinf", Any<1>([](auto x) { return std::isinf(x); }));
  add("isfinite", Any<1>([](auto x) { return std::isfinite(x); }));
  add("isposinf", Any<1>([](auto x) { return std::isinf(x) && x > 0; }));
  add("isneginf", Any<1>([](auto x) { return std::isinf(x) && x < 0; }));
  add("signbit prims::signbit", Any<1>([](auto x) { return std::signbit(x); }));
  add("logical_not", Any<1>([](auto x) { return x == 0; }));
  add("logical_and", Any<2>([](auto a, auto b) { return a != 0 && b != 0; }));
  add("logical_or", Any<2>([](auto a, auto b) { return a != 0 || b != 0; }));
  add("logical_xor",
      Any<2>([](auto a, auto b) { return (a != 0) != (b != 0); }));
  add("__and__ bitwise_and",
      Integers<2>([](int64_t a, int64_t b) { return a & b; }));
  add("__or__ bitwise_or",
      Integers<2>([](int64_t a, int64_t b) { return a | b; }));
  add("__xor__ bitwise_xor",
      Integers<2>([](int64_t a, int64_t b) { return a ^ b; }));
  // A shift by too much, or by less than nothing, shifts everything out.
  add("__lshift__ bitwise_left_shift", Integers<2>([](int64_t a, int64_t b) {
        return b < 0 || b > 63 ? 0 : a << b;
      }));
  add("__rshift__ bitwise_right_shift", Integers<2>([](int64_t a, int64_t b) {
        return a >> (b < 0 || b > 63 ? 63 : b);
      }));
  add("where", Any<3>([](auto condition, auto a, auto b) {
        return condition != 0 ? a : b;
      }));
  add("masked_fill", Any<3>([](auto x, auto mask, auto value) {
        return mask != 0 ? value : x;
      }));
}

void AddElementary(const Adder& add) {
  Function exp = Floats<1>([](auto x) { return std::exp(x); });
  std::get<0>(exp) = ExpFloat;
  add("exp", exp);
  add("exp2 prims::exp2", Floats<1>([](auto x) { return std::exp2(x); }));
  add("expm1", Floats<1>([](auto x) { return std::expm1(x); }));
  add("log", Floats<1>([](auto x) { return std::log(x); }));
  add("log2 prims::log2", Floats<1>([](auto x) { return std::log2(x); }));
  add("log10", Floats<1>([](auto x) { return std::log10(x); }));
  add("log1p", Floats<1>([](auto x) { return std::log1p(x); }));
  add("sqrt", Floats<1>([](auto x) { return std::sqrt(x); }));
  add("rsqrt prims::rsqrt", Floats<1>([](auto x) { return 1 / std::sqrt(x); }));
  add("sin", Floats<1>([](auto x) { return std::sin(x); }));
  add("cos", Floats<1>([](auto x) { return std::cos(x); }));
  add("tan", Floats<1>([](auto x) { return std::tan(x); }));
  add("asin", Floats<1>([](auto x) { return std::asin(x); }));
  add("acos", Floats<1>([](auto x) { return std::acos(x); }));
  add("atan", Floats<1>([](auto x) { return std::atan(x); }));
  add("sinh", Floats<1>([](auto x) { return std::sinh(x); }));
  add("cosh", Floats<1>([](auto x) { return std::cosh(x); }));
  add("tanh", Floats<1>([](auto x) { return std::tanh(x); }));
  add("asinh", Floats<1>([](auto x) { return std::asinh(x); }));
  add("acosh", Floats<1>([](auto x) { return std::acosh(x); }));
  add("atanh", Floats<1>([](auto x) { return std::atanh(x); }));
  add("erf", Floats<1>([](auto x) { return std::erf(x); }));
  add("erfc", Floats<1>([](auto x) { return std::erfc(x); }));
  add("atan2", Floats<2>([](auto a, auto b) { return std::atan2(a, b); }));
  add("hypot prims::hypot",
      Floats<2>([](auto a, auto b) { return std::hypot(a, b); }));
  add("copysign",
      Floats<2>([](auto a, auto b) { return std::copysign(a, b); }));
  add("xlogy", Floats<2>([](auto a, auto b) {
        return a == 0 && !IsNan(b) ? 0 : a * std::log(b);
      }));
  add("logaddexp", Floats<2>(kLogAddExp));
}

void AddActivations(const Adder& add) {
  add("relu", Any<1>([](auto x) { return x < 0 ? 0 : x; }));
  add("relu6", Any<1>([](auto x) { return x < 0 ? 0 : (x > 6 ? 6 : x); }));
  add("threshold", Any<3>([](auto x, auto limit, auto value) {
        return x <= limit ? value : x;
      }));
  add("leaky_relu",
      Floats<2>([](auto x, auto slope) { return x > 0 ? x : x * slope; }));
  add("hardtanh", Any<3>([](auto x, auto low, auto high) {
        return kMin(kMax(x, low), high);
      }));
  add("elu", Floats<4>([](auto x, auto alpha, auto scale, auto inner) {
        return scale * (x > 0 ? x : alpha * std::expm1(x * inner));
      }));
  add("sigmoid", Floats<1>(kSigmoid));
  add("silu", Floats<1>([](auto x) { return x * kSigmoid(x); }));
  add("softplus", Floats<3>([](auto x, auto beta, auto limit) {
        return x * beta > limit ? x : std::log1p(std::exp(x * beta)) / beta;
      }));
  add("sigmoid_backward",
      Floats<2>([](auto grad, auto y) { return grad * y * (1 - y); }));
  add("tanh_backward",
      Floats<2>([](auto grad, auto y) { return grad * (1 - y * y); }));
  add("threshold_backward", Any<3>([](auto grad, auto x, auto limit) {
        return x <= limit ? 0 : grad;
      }));
}

}  // namespace

Kernel InDouble(double (*function)(const double* operands)) {
  return [function](const Call& call) {
    const std::vector<Tensor> operands = OperandsOf(call);
    ForEachBlock<double>(
        [&](const Block<double>* in, Block<double>& out, int64_t count) {
          std::array<double, Run::kMaxTensors> element{};
          for (int64_t i = 0; i < count; ++i) {
            for (size_t k = 0; k < operands.size(); ++k) element[k] = in[k][i];
            out[i] = function(element.data());
          }
        },
        call.result(), operands);
    return absl::OkStatus();
  };
}

double LogAddExp(double a, double b) { return kLogAddExp(a, b); }

void MergeInto(const Tensor& accumulator, const Tensor& part, Merge merge) {
  AC_CHECK(merge >= Merge::kSum && merge <= Merge::kMin);
  Function function = merge == Merge::kMax ? Any<2>(kMax) : Any<2>(kMin);
  if (merge == Merge::kSum)
    function = Any<2>([](auto a, auto b) { return a + b; });
  if (merge == Merge::kProduct)
    function = Any<2>([](auto a, auto b) { return a * b; });
  AC_CHECK(Apply(function, accumulator.dtype, accumulator, {accumulator, part})
               .ok());
}

void AddPointwiseKernels(KernelTable& table) {
  for (auto* add : {AddArithmetic, AddLogic, AddElementary, AddActivations})
    add(Adder(table));
  table.Add("clamp clip", Clamp);
  table.Add("div.Scalar_mode div.Tensor_mode", RoundingDiv);
  table.Add("bitwise_not prims::bitwise_not", [](const Call& call) {
    const bool is_bool = call.result().dtype == DType::kBool;
    return Apply(is_bool ? Integers<1>([](int64_t x) { return x == 0; })
                         : Integers<1>([](int64_t x) { return ~x; }),
                 call);
  });
  table.Add("gelu", [](const Call& call) {
    const bool by_tanh = call.node.arg("approximate").ToString() == "'tanh'";
    return Apply(by_tanh ? Floats<1>([](auto x) { return TanhGelu(x); })
                         : Floats<1>([](auto x) { return Gelu(x); }),
                 call);
  });
  for (const size_t source : {0, 1}) {
    table.Add(source == 0 ? "_conj_physical _to_copy clone conj_physical "
                            "positive prims::convert_element_type"
                          : "copy fill",
              [source](const Call& call) {
                CopyInto(call.result(), call.operand(call.node.arg(source)));
                return absl::OkStatus();
              });
  }
}

}  // namespace autochunk
