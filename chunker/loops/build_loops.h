// Carries out a finished plan. It decides nothing.

#ifndef AUTOCHUNK_CHUNKER_LOOPS_BUILD_LOOPS_H_
#define AUTOCHUNK_CHUNKER_LOOPS_BUILD_LOOPS_H_

#include <vector>

#include "chunker/regions/boundary.h"
#include "chunker/regions/phases.h"
#include "chunker/stages/search.h"
#include "chunker/support/context.h"

namespace autochunk {

// A graph with an excerpt's inputs and results, whose nodes run phase by phase.
struct Replacement {
  Graph graph;
  NodeMap<int> phase;
  // For each stage its loop, or null if nothing needs what it computes.
  std::vector<const Node*> loops;
};

// One loop for each stage, with everything else computed whole, where it is
// first needed. With no stages, this is the excerpt itself in phase order.
Replacement BuildLoops(const Staging& staging, const std::vector<Stage>& stages,
                       const std::vector<SymInt>& chunk_sizes,
                       const Phases& phases, const Boundary& boundary,
                       const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOOPS_BUILD_LOOPS_H_
