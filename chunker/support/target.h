// How the chunked graph will be run. Whatever the pass does differently for one
// runner or device, it learns here.

#ifndef AUTOCHUNK_CHUNKER_SUPPORT_TARGET_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_TARGET_H_

#include <cstdint>

#include "absl/strings/string_view.h"
#include "chunker/options.h"
#include "graph/graph.h"

namespace autochunk {

// What the time model and the lowering assume about a device.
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

// By default, the executor runs the graph op by op, loops and all.
struct Target {
  // Inductor compiles it, so that pointwise values are mostly not stored.
  bool fuses = false;
  // It comes from Inductor, which has decomposed it as far as it wants.
  bool is_decomposed = false;
  // Its runner has no loop op, as for an archive.
  bool unrolls = false;
  // Autograd may yet run over it, so gradients must be kept too.
  bool is_differentiable = false;
  // If set, this stands for the device of every tensor.
  const DeviceProfile* device = nullptr;

  // For a graph from a file or from C++.
  static Target For(const Graph& graph, const Options& options);
  // For the graph that torch.compile hands to the pass.
  static Target Inductor(const DeviceProfile* device = nullptr) {
    return {.fuses = true, .is_decomposed = true, .device = device};
  }

  const DeviceProfile& ProfileOf(const TensorType& type) const {
    return device == nullptr ? ProfileFor(type.device) : *device;
  }
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_TARGET_H_
