// Finds the ways in which each region can run, and what each would cost.

#ifndef AUTOCHUNK_CHUNKER_CANDIDATES_H_
#define AUTOCHUNK_CHUNKER_CANDIDATES_H_

#include <memory>
#include <vector>

#include "chunker/context.h"
#include "chunker/costs.h"
#include "chunker/stages.h"
#include "chunker/survey.h"

namespace autochunk {

struct Way {
  const Staging* staging;
  std::vector<Stage> stages;
  bool factors_tangent = false;
};

struct Candidates {
  std::vector<std::unique_ptr<Staging>> forms;
  // The first has no stages. Empty for a region that is not considered at all.
  std::vector<Way> ways;
};

Candidates FindCandidates(const Survey& survey, int region,
                          const Context& context);

// One RegionCost for each region, without ways if it has no candidates.
Costs EstimateCosts(const Survey& survey,
                    const std::vector<Candidates>& candidates,
                    const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_CANDIDATES_H_
