#include "chunker/plan/frontier.h"

#include <algorithm>
#include <cmath>

#include "chunker/plan/chunk_plans.h"

namespace autochunk {
namespace {

// Inductor orders a backward with recomputation in it as it sees fit, so such a
// plan stays this far within its budget.
constexpr double kShareIfRecomputing = 0.96;

// `plan`, recomputing as little as gets it to `bytes`, or as near as it gets.
Plan Recomputing(Plan plan, const std::vector<RecomputeStep>& steps,
                 double bytes) {
  plan.peak = steps[0].peak;
  if (plan.peak <= bytes || steps.size() == 1) return plan;
  plan.peak = std::max(kShareIfRecomputing * bytes, steps.back().peak);
  const auto to = std::ranges::find_if(
      steps, [&](const RecomputeStep& step) { return step.peak <= plan.peak; });
  const auto from = to - 1;
  const double share = (from->peak - plan.peak) / (from->peak - to->peak);
  plan.seconds += std::lerp(from->seconds, to->seconds, share);
  plan.recomputed_bytes = std::lerp(from->bytes, to->bytes, share);
  plan.recomputes_to = plan.peak;
  return plan;
}

bool IsBetter(const Plan& plan, const Plan& other, double bytes) {
  if (plan.peak <= bytes || other.peak <= bytes) {
    return plan.peak <= bytes &&
           (other.peak > bytes || plan.seconds * kTimeTie < other.seconds);
  }
  return plan.peak * kPeakTie < other.peak;
}

}  // namespace

Plan Frontier::Within(double bytes) {
  Plan best = PlanForBudget(costs_, bytes);
  if (steps_of_ == nullptr) return best;
  if (bases_.empty()) {
    for (Plan& plan : PlansToBuildOn(costs_))
      bases_.push_back({std::move(plan)});
  }
  for (Base& base : bases_) {
    // Recomputing only adds time.
    if (best.peak <= bytes && base.plan.seconds * kTimeTie >= best.seconds)
      continue;
    if (!base.steps) base.steps = steps_of_(base.plan);
    if (base.steps->empty()) continue;
    Plan plan = Recomputing(base.plan, *base.steps, bytes);
    if (IsBetter(plan, best, bytes)) best = std::move(plan);
  }
  return best;
}

}  // namespace autochunk
