// The pass: cuts a graph's peak memory by computing its largest intermediate
// values one chunk at a time.

#ifndef AUTOCHUNK_CHUNKER_CHUNKER_H_
#define AUTOCHUNK_CHUNKER_CHUNKER_H_

#include "absl/status/statusor.h"
#include "chunker/options.h"
#include "chunker/report.h"
#include "graph/graph.h"

namespace autochunk {

// Fails only for an invalid graph or options; what cannot be chunked is a
// remark in the report. Unless something is chunked, dropped or unrolled,
// `graph` is untouched. Otherwise it is replaced, which invalidates pointers to
// its nodes; nodes outside the chunked regions keep their names.
absl::StatusOr<Report> ChunkGraph(Graph& graph, const Options& options);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_CHUNKER_H_
