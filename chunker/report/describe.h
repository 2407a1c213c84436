// Puts the pass's decisions into words.

#ifndef AUTOCHUNK_CHUNKER_REPORT_DESCRIBE_H_
#define AUTOCHUNK_CHUNKER_REPORT_DESCRIBE_H_

#include <vector>

#include "chunker/plan/planner.h"
#include "chunker/report.h"
#include "chunker/report/dynamic_sizes.h"
#include "chunker/rewrite/rewriter.h"

namespace autochunk {

// Fills in all of `report` but what it says of the graph before the pass.
void DescribeOutcome(const Analysis& analysis,
                     const std::vector<Candidates>& candidates,
                     Frontier& frontier, const Goal& goal,
                     const Outcome& outcome, PeakIfFixed peak_if_fixed,
                     const Options& options, const Context& context,
                     Report& report);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_DESCRIBE_H_
