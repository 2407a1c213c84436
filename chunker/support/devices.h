// What the time model and the lowering assume about a device.

#ifndef AUTOCHUNK_CHUNKER_SUPPORT_DEVICES_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_DEVICES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/dtype.h"

namespace autochunk {

struct DeviceProfile {
  // Of matrix products, per second.
  double flops;  // In float32.
  double half_flops;
  double bfloat_flops;
  double double_flops;
  double bandwidth;    // Bytes per second.
  double element_ops;  // Pointwise operations per second within a fused kernel.
  double launch;       // Seconds for each kernel.
  // Seconds that the host takes for each call in a loop, while the device works
  // on earlier ones.
  double host_call;
  // Loops take up to this many times their estimate. On a CPU they gain from
  // the cache instead.
  double doubt;
  // The most columns of a product that a tile kernel can keep in registers.
  double widest_product;
  // The bytes that rows of a matrix must be apart, as a multiple, for the
  // fastest kernels; 1 if it does not matter.
  int64_t row_alignment;
  // The longer side of the tiles that its fastest products work in.
  int64_t tile_side;
  // Whether a half-precision product can add straight into float32.
  bool widens_products;
  // Whether a tile kernel makes a float32 product of six in bfloat16.
  bool splits_float32;
  // Whether a tanh or the like costs more than a pass over memory.
  bool has_slow_functions;
  // Whether Inductor can be trusted to overwrite several buffers in one kernel.
  // On the CPU, PyTorch 2.11 gives wrong results for that.
  bool fuses_writes;

  double FlopsIn(DType dtype) const;
};

// Empty where the graph names no device.
inline bool IsCpu(absl::string_view device) {
  return device.empty() || device == "cpu";
}

struct Devices {
  DeviceProfile cpu;
  DeviceProfile accelerator;

  // Two cores and an H200.
  static const Devices& Default();

  // Reads "threads=16,bandwidth=2e11". Rates are derived from the properties
  // that are given, unless they are given too. The last of a name counts.
  static absl::StatusOr<Devices> Parse(absl::string_view text);

  // For "cpu", "cuda:0" and the like.
  const DeviceProfile& For(absl::string_view device) const {
    return IsCpu(device) ? cpu : accelerator;
  }
};

inline const DeviceProfile& ProfileFor(absl::string_view device) {
  return Devices::Default().For(device);
}

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_DEVICES_H_
