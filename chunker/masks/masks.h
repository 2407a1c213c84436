// Attention's mask is a large value that is made from small ones, and that only
// a kernel reads. So the kernel's calls are given its recipe instead:
//
//   survey = autochunk.survey_mask(spans_graph, sizes, operands, ...)
//   out, lse = autochunk.attention(tile_graph, sizes, survey, [q, k, v], ...)
//
// The survey runs once for all layers, and finds the keys that each query may
// see. Attention then runs piece by piece: a causal triangle or a full
// rectangle with no mask, and anything else with one tile of it at a time.

#ifndef AUTOCHUNK_CHUNKER_MASKS_MASKS_H_
#define AUTOCHUNK_CHUNKER_MASKS_MASKS_H_

#include <vector>

#include "chunker/report.h"
#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

inline constexpr absl::string_view kSurveyTarget =
    "autochunk.survey_mask.default";

// Whether RemoveMasks has anything to look at.
bool HasMasks(const Graph& graph, const Context& context);

// Returns the masks that no call reads any more.
std::vector<CountedValue> RemoveMasks(Graph& graph, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_MASKS_MASKS_H_
