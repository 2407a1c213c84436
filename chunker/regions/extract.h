// Copies a region into a graph of its own. All later steps work on that copy,
// so a region that is refused or not worth chunking is never touched.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_EXTRACT_H_
#define AUTOCHUNK_CHUNKER_REGIONS_EXTRACT_H_

#include <optional>
#include <vector>

#include "chunker/regions/find.h"
#include "chunker/support/context.h"
#include "graph/storages.h"
#include "propagate/refusal.h"

namespace autochunk {

struct Excerpt {
  // Besides the region's nodes it has copies of the views, constants, masks and
  // tangent arithmetic that lead up to them. Nodes keep their names.
  Graph graph;
  // What its inputs and results are in the whole graph.
  std::vector<const Node*> inputs;
  std::vector<const Node*> results;
  // The nodes of the whole graph that it has copies of, in order.
  std::vector<const Node*> members;
  // Set if the region cannot stand alone.
  std::optional<Refusal> refusal;
};

std::vector<Excerpt> ExtractRegions(const Graph& graph, const Regions& regions,
                                    const Storages& storages,
                                    const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_EXTRACT_H_
