// The pass: cuts a graph's peak memory by computing its largest intermediate
// values one chunk at a time.

#ifndef AUTOCHUNK_CHUNKER_CHUNKER_H_
#define AUTOCHUNK_CHUNKER_CHUNKER_H_

#include <string>
#include <vector>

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

namespace internal {

// A chunked region as two graphs of their own, with the same inputs and
// results.
struct RegionPair {
  std::string name;
  Graph before;
  Graph after;
};

// ChunkGraph, which also fills `pairs` unless that is null.
absl::StatusOr<Report> ChunkGraph(Graph& graph, const Options& options,
                                  std::vector<RegionPair>* pairs);

// The same for a graph from a file: it is not verified again, and its composite
// ops are spelled out under either memory model.
absl::StatusOr<Report> ChunkVerifiedGraph(Graph& graph, const Options& options,
                                          std::vector<RegionPair>* pairs);

}  // namespace internal

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_CHUNKER_H_
