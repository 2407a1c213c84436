// Kernels that make a tensor from scalars.

#include <cmath>
#include <numbers>

#include "runtime/kernel.h"

namespace autochunk {

namespace {

// In (0, 1), by SplitMix64.
double Uniform(uint64_t& state) {
  uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return (static_cast<double>((bits ^ (bits >> 31)) >> 12) + 0.5) * 0x1p-52;
}

double Normal(uint64_t& state) {
  const double radius = std::sqrt(-2 * std::log(Uniform(state)));
  return radius * std::cos(2 * std::numbers::pi * Uniform(state));
}

// Each run draws the same stream, which is not PyTorch's. So two graphs agree
// if they draw as many numbers, in the same order.
template <double (*kDraw)(uint64_t&)>
absl::Status Random(const Call& call) {
  for (int64_t i = 0; i < call.result().layout.numel(); ++i)
    call.result().Set(i, kDraw(*call.random_state));
  return absl::OkStatus();
}

}  // namespace

void AddCreateKernels(KernelTable& table) {
  table.Add("rand.default rand_like.default", Random<Uniform>);
  table.Add("randn.default randn_like.default", Random<Normal>);
  table.Add("full full_like scalar_tensor", [](const Call& call) {
    CopyInto(call.result(), call.operand("fill_value"));
    return absl::OkStatus();
  });
  table.Add("prims::iota", [](const Call& call) {
    const auto start = call.operand("start").At<int64_t>(0);
    const auto step = call.operand("step").At<int64_t>(0);
    for (int64_t i = 0; i < call.result().shape()[0]; ++i)
      call.result().Set(i, start + i * step);
    return absl::OkStatus();
  });
}

}  // namespace autochunk
