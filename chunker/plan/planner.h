// Chooses, for each region, a way to run it and its chunk sizes. It sees
// numbers only, never a graph.
//
// The objective is the least time at a peak that is low enough. A budget says
// what is low enough. Without one, the peak is lowered for as long as the
// memory that this saves is worth the time that it adds, by the rates in
// planner.cc.

#ifndef AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_
#define AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "chunker/plan/ledger.h"

namespace autochunk {

struct Goal {
  // At most one of these.
  std::optional<int64_t> budget;
  std::optional<int64_t> num_chunks;
  // Below the budget.
  std::optional<int64_t> preferred_budget;
  // An output was dropped in order to be chunked, which is worth more time.
  bool is_keen = false;
  // The graph's exact peak as it is.
  double unchunked_peak = 0;
};

// The exact peak of a plan, of which its own is an estimate.
using PeakFn = absl::FunctionRef<absl::StatusOr<double>(const Plan&)>;

// A plan that lowers the exact peak, or else one that leaves all as it is.
absl::StatusOr<Plan> ChoosePlan(const Costs& costs, const Goal& goal,
                                PeakFn exact_peak);

// The fastest plan that stays within `bytes`, or else the smallest.
Plan PlanForBudget(const Costs& costs, double bytes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_PLANNER_H_
