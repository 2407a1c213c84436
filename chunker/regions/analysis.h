#ifndef AUTOCHUNK_CHUNKER_REGIONS_ANALYSIS_H_
#define AUTOCHUNK_CHUNKER_REGIONS_ANALYSIS_H_

#include <vector>

#include "chunker/regions/boundary.h"
#include "chunker/regions/extract.h"
#include "chunker/regions/find.h"
#include "chunker/regions/ordering.h"
#include "chunker/regions/phases.h"
#include "chunker/support/context.h"
#include "graph/storages.h"
#include "graph/walk.h"

namespace autochunk {

// All that is known about a graph's regions before any is rewritten.
struct Analysis {
  Analysis(const Graph& analysed, const Context& context)
      : graph(analysed),
        is_gradient(DependingOnTangents(graph)),
        storages(context.StoragesOf(graph)),
        regions(FindRegions(graph, context)),
        excerpts(ExtractRegions(graph, regions, storages, context)),
        ordering(FindOrdering(graph, regions, excerpts, storages, context)),
        phases(AssignPhases(graph, regions, excerpts, ordering)),
        boundaries(FindBoundaries(graph, is_gradient, storages, excerpts,
                                  phases, context.target)) {}

  // Whether the region has results, and may be computed in another order.
  bool IsMovable(int region) const {
    return !excerpts[region].refusal &&
           ordering.disturbed_by[region] == nullptr && phases[region].count > 0;
  }

  const Graph& graph;
  NodeMap<bool> is_gradient;
  Storages storages;
  Regions regions;
  std::vector<Excerpt> excerpts;
  Ordering ordering;
  std::vector<Phases> phases;
  std::vector<Boundary> boundaries;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_ANALYSIS_H_
