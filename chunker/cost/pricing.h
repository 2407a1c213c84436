#ifndef AUTOCHUNK_CHUNKER_COST_PRICING_H_
#define AUTOCHUNK_CHUNKER_COST_PRICING_H_

#include <vector>

#include "chunker/cost/costs.h"
#include "chunker/stages/candidates.h"

namespace autochunk {

// Builds each way's loops for a trial, and estimates their memory and time. One
// RegionCost for each region, without ways if it cannot be chunked.
Costs EstimateCosts(const Analysis& analysis,
                    const std::vector<Candidates>& candidates,
                    const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_PRICING_H_
