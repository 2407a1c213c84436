// The speeds that the time model assumes, as data.

#ifndef AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_
#define AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_

#include <cstdint>

#include "absl/strings/string_view.h"

namespace autochunk {

struct DeviceProfile {
  absl::string_view device;
  double flops;        // Matrix products in float32, per second.
  double half_flops;   // The same in bfloat16 or float16.
  double bandwidth;    // Bytes per second.
  double element_ops;  // Pointwise operations per second within a fused kernel.
  double launch;       // Seconds for each kernel.
  // The bytes that rows of a matrix must be apart, as a multiple, for the
  // fastest matrix products; 1 if it does not matter.
  int64_t row_alignment;
  // Whether a half-precision product can add straight into float32.
  bool widens_products;
  // Whether a tanh or the like costs more than a pass over memory.
  bool has_slow_functions;
};

// For "cpu", "cuda:0" and the like. An unknown accelerator counts as a GPU.
inline const DeviceProfile& ProfileFor(absl::string_view device) {
  // Two x86-64 cores with AVX2, and an H200.
  static constexpr DeviceProfile kCpu{"cpu", 100e9, 50e9,  20e9, 8e9,
                                      15e-6, 1,     false, true};
  static constexpr DeviceProfile kGpu{"cuda", 50e12, 650e12, 4e12, 20e12,
                                      10e-6,  128,   true,   false};
  return device.empty() || device == "cpu" ? kCpu : kGpu;
}

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_DEVICE_PROFILE_H_
