// A kernel computes in float32 throughout, and two kernels may differ in the
// last place. This says what a region needs so that it cannot tell.

#ifndef AUTOCHUNK_CHUNKER_TILES_ROUNDING_H_
#define AUTOCHUNK_CHUNKER_TILES_ROUNDING_H_

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "chunker/regions/boundary.h"
#include "graph/graph.h"

namespace autochunk::tiling {

struct Rounding {
  // It compares a large value with something picked from it, which no kernel
  // may then compute.
  const Node* tie = nullptr;
  // The large values that are rounded to half precision after all, because a
  // summary of theirs is, and meets them again. A logit of 10,000 would be 32
  // away from its own maximum.
  absl::flat_hash_set<const Node*> rounded;
  // An element that is looked up must have the bits that it has in the kernel.
  bool needs_exact_lookups = false;
  // Maxima and lookups that must come from one kernel.
  std::vector<const Node*> compared_picks;
};

Rounding RoundingOf(const Graph& form, const NodeMap<bool>& large,
                    const Boundary& boundary);

}  // namespace autochunk::tiling

#endif  // AUTOCHUNK_CHUNKER_TILES_ROUNDING_H_
