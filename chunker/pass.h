// ChunkGraph, for the binary and the fuzzer.

#ifndef AUTOCHUNK_CHUNKER_PASS_H_
#define AUTOCHUNK_CHUNKER_PASS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "chunker/chunker.h"
#include "chunker/rewrite/region_pair.h"
#include "chunker/support/target.h"

namespace autochunk {

// `graph` must have been verified. Also fills `pairs`, unless that is null.
absl::StatusOr<Report> RunPass(Graph& graph, const Options& options,
                               const Target& target,
                               std::vector<RegionPair>* pairs = nullptr);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PASS_H_
