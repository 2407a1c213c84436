#ifndef AUTOCHUNK_CHUNKER_LARGE_H_
#define AUTOCHUNK_CHUNKER_LARGE_H_

#include <cstdint>

#include "chunker/context.h"
#include "graph/graph.h"

namespace autochunk {

// Marks the values of an excerpt that should exist only in chunks: those above
// `floor` that are neither an input nor a mere view of one, and tuples made
// from them.
NodeMap<bool> LargeValues(const Graph& graph, int64_t floor,
                          const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LARGE_H_
