// Finds where a convolutional network would be cut but for a size that is not
// fixed. The PyTorch front then compiles it for each size.

#ifndef AUTOCHUNK_CHUNKER_REPORT_DYNAMIC_SIZES_H_
#define AUTOCHUNK_CHUNKER_REPORT_DYNAMIC_SIZES_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "chunker/report.h"
#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

// The peak that the pass would reach with each size fixed at its typical value.
using PeakIfFixed = absl::FunctionRef<std::optional<int64_t>()>;

// `peak` is what it has reached on `graph` as it is.
std::optional<Remark> RemarkOnDynamicSizes(const Graph& graph, double peak,
                                           std::optional<int64_t> budget,
                                           PeakIfFixed peak_if_fixed,
                                           const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_DYNAMIC_SIZES_H_
