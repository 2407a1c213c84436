// Chooses, for each region, a way to run it and its chunk sizes, so that all of
// them together stay under one peak. It sees numbers only, never a graph.

#ifndef AUTOCHUNK_CHUNKER_PLANNER_H_
#define AUTOCHUNK_CHUNKER_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <vector>

#include "chunker/costs.h"

namespace autochunk {

struct Choice {
  size_t way = 0;                    // 0 leaves the region alone.
  std::vector<int64_t> chunk_sizes;  // For each of its loops.
};

struct Plan {
  std::vector<Choice> choices;  // By region.
  double peak = 0;
  double seconds = 0;
};

Plan PlanUnchunked(const Costs& costs);

// The fastest plan that stays within `bytes`, or else the smallest.
Plan PlanForBudget(const Costs& costs, double bytes);

// Every loop has `count` chunks, in the regions that matter to the peak.
Plan PlanForCount(const Costs& costs, int64_t count);

// The smallest peak that costs next to no time over the fastest chunked plan,
// in the regions whose share of the peak clearly outweighs the time they add.
Plan PlanAtKnee(const Costs& costs);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLANNER_H_
