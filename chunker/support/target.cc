// Only the ratios matter, and they differ little within a kind of device.

#include "chunker/support/target.h"

#include <algorithm>

namespace autochunk {
namespace {

// Two x86-64 cores with AVX2.
constexpr DeviceProfile kCpu{.flops = 100e9,
                             .half_flops = 50e9,
                             .bandwidth = 20e9,
                             .element_ops = 8e9,
                             .launch = 15e-6,
                             .host_call = 0,
                             .row_alignment = 1,
                             .widens_products = false,
                             .has_slow_functions = true,
                             .fuses_writes = false};

// An H200.
constexpr DeviceProfile kGpu{.flops = 50e12,
                             .half_flops = 700e12,
                             .bandwidth = 4.3e12,
                             .element_ops = 20e12,
                             .launch = 10e-6,
                             .host_call = 105e-6,
                             .row_alignment = 128,
                             .widens_products = true,
                             .has_slow_functions = false,
                             .fuses_writes = true};

}  // namespace

const DeviceProfile& ProfileFor(absl::string_view device) {
  return device.empty() || device == "cpu" ? kCpu : kGpu;
}

Target Target::For(const Graph& graph, const Options& options) {
  return {.fuses = options.memory_model == MemoryModel::kFused,
          .unrolls = options.unroll,
          .is_differentiable =
              options.unroll &&
              std::ranges::none_of(graph.inputs(), &Node::is_tangent)};
}

}  // namespace autochunk
