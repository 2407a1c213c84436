// Kernels that make a tensor from scalars.

#include "runtime/kernel.h"

namespace autochunk {

void AddCreateKernels(KernelTable& table) {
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
