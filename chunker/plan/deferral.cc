#include "chunker/plan/deferral.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "chunker/cost/liveness.h"
#include "chunker/plan/call_budget.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A record costs the host about a millisecond. A value is left alone if the
// device would write it this many times a second.
constexpr double kWritesPerSecond = 64e3;
// Below this, the planner leaves a value alone anyway.
constexpr int64_t kLeastDeferredBytes = 1 << 20;
// With a number of chunks, the planner takes any value.
constexpr int64_t kLeastDeferredBytesOfCount = 1 << 16;
// Op by op, about this many values of one size are live at once.
constexpr int64_t kLiveAtOnce = 4;
constexpr double kSlowdownToFitGradients = 1.5;
// Compiling takes seconds, so fusion alone has to get the peak to this share.
constexpr double kShareWorthCompiling = 0.75;

}  // namespace

DeferralPolicy PolicyFor(const Options& options, const DeviceProfile& device) {
  int64_t least_bytes = std::max(
      kLeastDeferredBytes, SaturatedBytes(device.bandwidth / kWritesPerSecond));
  if (options.num_chunks) least_bytes = kLeastDeferredBytesOfCount;
  if (const int64_t budget = BytesOfBudget(options).value_or(0); budget > 0)
    least_bytes = std::max(kLeastDeferredBytesOfCount, budget / kLiveAtOnce);
  // Chunking an MLP repeats two of its products, which only a budget is worth.
  // A head repeats none, and what tells it from an MLP is its width.
  const bool has_budget = options.memory_budget.has_value();
  return {.least_bytes = least_bytes,
          .amplification = 2,
          .most_weight = 4,
          .narrowest = has_budget ? 0 : 2,
          .amplification_of_activations = has_budget ? 2 : 16,
          .most_rounds = 3,
          .most_repeats = 16,
          .repeats_per_slicing = 4,
          .shrinkage = 4};
}

EagerCost CostOfEager(const Graph& graph, const Context& context) {
  Context op_by_op = context.At(context.sizes);
  op_by_op.target.fuses = false;
  const MemoryProfile profile = ProfileMemory(graph, op_by_op);
  absl::flat_hash_set<const Node*> results;
  for (const Node* result : graph.output()->inputs())
    results.insert(ViewBase(result));
  const NodeMap<bool> is_backward = DependingOnTangents(graph);
  EagerCost cost{.peak = profile.peak};
  for (const MemoryProfile::Allocation& allocation : profile.allocations) {
    const int64_t bytes = SaturatedBytes(allocation.bytes);
    if (results.contains(allocation.node)) {
      cost.results += bytes;
      if (is_backward[allocation.node]) cost.gradients += bytes;
    } else {
      cost.largest = std::max(cost.largest, bytes);
    }
  }
  return cost;
}

Options WithRoomForResults(Options options, const EagerCost& eager) {
  if (const int64_t budget = BytesOfBudget(options).value_or(0); budget > 0) {
    const int64_t with_room = SaturatedBytes(
        static_cast<double>(budget) + static_cast<double>(eager.results));
    options.memory_budget = MemoryBudget::Bytes(with_room);
    options.preferred_budget = {with_room - eager.gradients,
                                kSlowdownToFitGradients};
  }
  return options;
}

bool PaysToCompile(const EagerCost& eager, int64_t compiled_peak,
                   const Options& options) {
  if (!options.memory_budget)
    return static_cast<double>(compiled_peak) <=
           kShareWorthCompiling * eager.peak;
  return eager.peak >
         static_cast<double>(options.memory_budget->Resolve(compiled_peak));
}

bool StoresWhole(const EagerCost& eager, const Report& report) {
  return report.peak_after >= eager.largest &&
         (report.regions.empty() ||
          std::ranges::any_of(report.remarks, [&](const Remark& remark) {
            return remark.value.bytes >= eager.largest / 4;
          }));
}

}  // namespace autochunk
