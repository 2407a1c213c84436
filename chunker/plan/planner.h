// Chooses the plan for a goal. It sees numbers only, never a graph.

#ifndef AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_
#define AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "chunker/options.h"
#include "chunker/plan/frontier.h"

namespace autochunk {

struct Goal {
  // At most one of these.
  std::optional<int64_t> budget;
  std::optional<int64_t> num_chunks;
  std::optional<PreferredBudget> preferred_budget;
  // An output was dropped in order to be chunked, which is worth more time.
  bool is_keen = false;
  // The graph's exact peak as it is.
  double unchunked_peak = 0;
};

// The exact peak of a plan, of which its own is an estimate.
using PeakFn = absl::FunctionRef<absl::StatusOr<double>(const Plan&)>;

// A plan that lowers the exact peak, or else one that leaves all as it is. Only
// a plan for a budget recomputes.
absl::StatusOr<Plan> ChoosePlan(Frontier& frontier, const Goal& goal,
                                PeakFn exact_peak);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_
