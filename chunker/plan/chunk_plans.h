// Plans that only chunk: for each region, a way to run it and its chunk sizes.
//
// The objective is the least time at a peak that is low enough. A budget says
// what is low enough. Without one, the peak is lowered for as long as the
// memory that this saves is worth the time that it adds, by the rates in
// chunk_plans.cc.

#ifndef AUTOCHUNK_CHUNKER_PLAN_CHUNK_PLANS_H_
#define AUTOCHUNK_CHUNKER_PLAN_CHUNK_PLANS_H_

#include <cstdint>
#include <vector>

#include "chunker/plan/ledger.h"

namespace autochunk {

// Peaks within this ratio are a tie, which goes to speed.
inline constexpr double kPeakTie = 1.03;
// Times within this ratio are a tie, which goes to the smaller plan.
inline constexpr double kTimeTie = 1.01;

// The fastest plan that stays within `bytes`, or else the smallest.
Plan PlanForBudget(const Costs& costs, double bytes);

Plan PlanForCount(const Costs& costs, int64_t count);

Plan PlanByDefault(const Costs& costs);

// A few that chunk more and more of the regions, whether or not that lowers the
// peak yet. The fastest is first.
std::vector<Plan> PlansToBuildOn(const Costs& costs);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_CHUNK_PLANS_H_
