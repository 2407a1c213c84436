// Puts rewritten regions in the place of the originals.

#ifndef AUTOCHUNK_CHUNKER_LOOPS_SPLICE_H_
#define AUTOCHUNK_CHUNKER_LOOPS_SPLICE_H_

#include <vector>

#include "chunker/loops/build_loops.h"
#include "chunker/regions/analysis.h"
#include "chunker/support/context.h"

namespace autochunk {

struct Spliced {
  Graph graph;
  // For each rewritten region, the first new node of each phase, or null.
  std::vector<std::vector<const Node*>> phase_starts;
  // And all of its new nodes.
  std::vector<std::vector<const Node*>> added;
  // For each old node, the one that has its value, or null.
  NodeMap<Node*> copies;
};

// `replacements` has an entry for each region; null leaves it as it is. Other
// nodes keep their names and, unless a phase needs them sooner, their order.
// Those that only the replaced nodes used are dropped.
Spliced Splice(const Analysis& analysis,
               const std::vector<const Replacement*>& replacements,
               const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOOPS_SPLICE_H_
