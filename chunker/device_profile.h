// What the time model and the lowering assume about a device.

#ifndef AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_
#define AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace autochunk {

struct DeviceProfile {
  double flops;        // Matrix products in float32, per second.
  double half_flops;   // The same in bfloat16 or float16.
  double bandwidth;    // Bytes per second.
  double element_ops;  // Pointwise operations per second within a fused kernel.
  double launch;       // Seconds for each kernel.
  // Seconds that the host takes for each call in a loop, while the device works
  // on earlier ones.
  double host_call;
  // The bytes that rows of a matrix must be apart, as a multiple, for the
  // fastest kernels; 1 if it does not matter.
  int64_t row_alignment;
  // Whether a half-precision product can add straight into float32.
  bool widens_products;
  // Whether a tanh or the like costs more than a pass over memory.
  bool has_slow_functions;
  // Whether Inductor can be trusted to overwrite several buffers in one kernel.
  // On the CPU, PyTorch 2.11 gives wrong results for that.
  bool fuses_writes;
};

// For "cpu", "cuda:0" and the like. An unknown accelerator counts as a GPU.
const DeviceProfile& ProfileFor(absl::string_view device);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_
