// The order that a rewritten graph must keep, beyond that of its data.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_ORDERING_H_
#define AUTOCHUNK_CHUNKER_REGIONS_ORDERING_H_

#include <vector>

#include "chunker/regions/extract.h"
#include "chunker/regions/find.h"
#include "chunker/support/context.h"
#include "graph/storages.h"

namespace autochunk {

struct Ordering {
  // For each node, the other nodes that must run before it: effects stay in
  // sequence, and a write stays between the reads before and after it.
  NodeMap<std::vector<const Node*>> after;
  // For each region, a node that writes to its memory while it is under way.
  // Recomputing a value would then give another result.
  std::vector<const Node*> disturbed_by;
  // For each input of each region, the last write that the region must see, or
  // null.
  std::vector<std::vector<const Node*>> awaited;
};

Ordering FindOrdering(const Graph& graph, const Regions& regions,
                      const std::vector<Excerpt>& excerpts,
                      const Storages& storages, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_ORDERING_H_
