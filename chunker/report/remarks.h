#ifndef AUTOCHUNK_CHUNKER_REPORT_REMARKS_H_
#define AUTOCHUNK_CHUNKER_REPORT_REMARKS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/report.h"
#include "chunker/report/dynamic_sizes.h"
#include "chunker/rewrite/rewriter.h"

namespace autochunk {

// Why the outcome is no better. A warning comes first.
std::vector<Remark> RemarksOn(const Analysis& analysis,
                              const std::vector<Candidates>& candidates,
                              const Outcome& outcome,
                              std::optional<int64_t> budget,
                              PeakIfFixed peak_if_fixed, const Options& options,
                              const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_REMARKS_H_
