// Puts the pass's decisions into words.

#ifndef AUTOCHUNK_CHUNKER_REMARKS_H_
#define AUTOCHUNK_CHUNKER_REMARKS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/candidates.h"
#include "chunker/context.h"
#include "chunker/memory.h"
#include "chunker/planner.h"
#include "chunker/report.h"
#include "chunker/survey.h"

namespace autochunk {

RegionReport DescribeRegion(const Survey& survey, int region, const Way& way,
                            const Choice& choice, const Context& context);

// One for each large value that stays whole, the largest first.
std::vector<Remark> RemarksOnWholeValues(
    const Survey& survey, const std::vector<Candidates>& candidates,
    const Plan& plan, bool has_budget, const Context& context);

// If the graph has tensors whose sizes are symbols without a value.
std::optional<Remark> RemarkOnUnknownSizes(const Graph& graph,
                                           const Context& context);

// If an op that we know reads a value whose type the graph does not give.
std::optional<Remark> RemarkOnUnknownTypes(const Graph& graph);

Remark RemarkOnUnmetBudget(int64_t budget, const MemoryProfile& smallest);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REMARKS_H_
