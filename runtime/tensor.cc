#include "runtime/tensor.h"

#include <cmath>
#include <type_traits>

#include "Eigen/Core"
#include "base/macros.h"
#include "runtime/iterate.h"

namespace autochunk {
namespace {

template <typename T>
constexpr bool kIsHalf =
    std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

template <typename To, typename From>
To Cast(From value) {
  if constexpr (kIsHalf<From>) {
    return Cast<To>(static_cast<float>(value));
  } else if constexpr (kIsHalf<To>) {
    return To(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_integral_v<To> &&
                       std::is_floating_point_v<From>) {
    // What x86 gives where C++ leaves the result undefined.
    return static_cast<To>(std::abs(value) < 0x1p63
                               ? static_cast<int64_t>(value)
                               : std::numeric_limits<int64_t>::min());
  } else {
    return static_cast<To>(
        value);  // NOLINT(bugprone-signed-char-misuse): a number.
  }
}

template <typename To, typename From>
void Convert(const From* from, int64_t from_stride, To* to, int64_t to_stride,
             int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    for (int64_t i = 0; i < count; ++i) to[i] = Cast<To>(from[i]);
  } else if (from_stride == 0 && to_stride == 1) {
    std::fill_n(to, count, Cast<To>(*from));
  } else {
    for (int64_t i = 0; i < count; ++i)
      to[i * to_stride] = Cast<To>(from[i * from_stride]);
  }
}

template <typename Visit>
void WithElements(const Tensor& tensor, const Visit& visit) {
  void* data = tensor.storage.get();
  switch (tensor.dtype) {
    case DType::kBool:
      return visit(static_cast<bool*>(data));
    case DType::kU8:
      return visit(static_cast<uint8_t*>(data));
    case DType::kU16:
      return visit(static_cast<uint16_t*>(data));
    case DType::kU32:
      return visit(static_cast<uint32_t*>(data));
    case DType::kU64:
      return visit(static_cast<uint64_t*>(data));
    case DType::kI8:
      return visit(static_cast<int8_t*>(data));
    case DType::kI16:
      return visit(static_cast<int16_t*>(data));
    case DType::kI32:
      return visit(static_cast<int32_t*>(data));
    case DType::kI64:
      return visit(static_cast<int64_t*>(data));
    case DType::kF16:
      return visit(static_cast<Eigen::half*>(data));
    case DType::kBF16:
      return visit(static_cast<Eigen::bfloat16*>(data));
    case DType::kF32:
      return visit(static_cast<float*>(data));
    case DType::kF64:
      return visit(static_cast<double*>(data));
    default:
      AC_CHECK(IsArithmetic(tensor.dtype));
  }
}

}  // namespace

template <typename T>
void Tensor::Load(int64_t offset, int64_t stride, int64_t count,
                  T* values) const {
  if (count > 0)
    WithElements(*this, [&](const auto* data) {
      Convert(data + offset, stride, values, 1, count);
    });
}

template <typename T>
void Tensor::Store(int64_t offset, int64_t stride, int64_t count,
                   const T* values) const {
  if (count > 0)
    WithElements(*this, [&](auto* data) {
      Convert(values, 1, data + offset, stride, count);
    });
}

template void Tensor::Load(int64_t, int64_t, int64_t, float*) const;
template void Tensor::Load(int64_t, int64_t, int64_t, double*) const;
template void Tensor::Load(int64_t, int64_t, int64_t, int64_t*) const;
template void Tensor::Store(int64_t, int64_t, int64_t, const float*) const;
template void Tensor::Store(int64_t, int64_t, int64_t, const double*) const;
template void Tensor::Store(int64_t, int64_t, int64_t, const int64_t*) const;

std::vector<double> Tensor::ToVector() const {
  std::vector<double> values(layout.numel());
  const Runs runs({layout});
  runs.ForEach([&](const Run& run) {
    Load(run.offsets[0], runs.stride(0), run.count, &values[run.first]);
  });
  return values;
}

}  // namespace autochunk
