#include "chunker/plan/call_budget.h"

#include <algorithm>

#include "base/bytes.h"
#include "chunker/cost/liveness.h"
#include "chunker/plan/size_limits.h"
#include "graph/builder.h"

namespace autochunk {
namespace {

// A graph does not know how many will follow it, so until backward it holds at
// most one part in this many of what is left.
constexpr int64_t kPartsOfWhatIsLeft = 8;
// For the plan that held the least to be found again.
constexpr double kSlackOfHeld = 1.1;
// Inputs may grow, and each new plan takes a compilation. So a plan leaves a
// third of the budget free, if that costs little time.
constexpr double kShareWithRoomToGrow = 2.0 / 3;
constexpr double kSlowdownForRoomToGrow = 1.25;

// `total` at the context's sizes. A loop's chunks do not grow with the input.
SymInt BytesAt(const MemoryProfile& memory, int position, double total,
               const Context& context) {
  SymInt bytes;
  for (const MemoryProfile::Allocation& live : memory.LiveAt(position)) {
    const TensorType* type = live.node->type().tensor();
    if (type == nullptr || !IsComputable(type->numel()) ||
        !type->numel().Evaluate(context.sizes))
      continue;
    bytes = bytes + type->numel() * ItemSize(type->dtype);
  }
  return bytes + SaturatedBytes(total) -
         bytes.Evaluate(context.sizes).value_or(0);
}

}  // namespace

std::optional<int64_t> BytesOfBudget(const Options& options) {
  const int64_t bytes =
      options.memory_budget ? options.memory_budget->Resolve(0) : 0;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

Options ForPartOfCall(Options options, const PartOfCall& part) {
  const int64_t left =
      std::max<int64_t>(BytesOfBudget(options).value() - part.taken, 1);
  options.memory_budget = MemoryBudget::Bytes(left);
  if (part.is_followed && part.trains)
    options.reserve = part.is_frugal ? left : left - left / kPartsOfWhatIsLeft;
  if (part.has_dynamic_sizes && options.reserve == 0) {
    options.preferred_budget = {
        SaturatedBytes(kShareWithRoomToGrow * static_cast<double>(left)),
        kSlowdownForRoomToGrow};
  }
  return options;
}

int64_t ReserveBeside(const Graph& graph, const Options& options,
                      const Target& target) {
  const double held = ProfileMemory(graph, Context::For(options, target)).held;
  return std::clamp<int64_t>(
      BytesOfBudget(options).value() - SaturatedBytes(kSlackOfHeld * held), 0,
      options.reserve);
}

Bill BillFor(const Graph& graph, const Options& options, const Target& target) {
  const Context context = Context::For(options, target);
  const MemoryProfile memory = ProfileMemory(graph, context);
  return {BytesAt(memory, memory.peak_position, memory.peak, context),
          BytesAt(memory, memory.turn_position, memory.held, context),
          SizeLimits(graph, context,
                     static_cast<double>(BytesOfBudget(options).value()))};
}

}  // namespace autochunk
