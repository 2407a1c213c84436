// What the rest of the program can observe of a region, besides the values of
// its results.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_BOUNDARY_H_
#define AUTOCHUNK_CHUNKER_REGIONS_BOUNDARY_H_

#include <vector>

#include "chunker/regions/extract.h"
#include "chunker/regions/phases.h"
#include "graph/storages.h"

namespace autochunk {

// A value is volatile if the caller can write to it between forward and
// backward without harm to the original: it is an input or an output that the
// original's backward does not read, such as a teacher's weight. A backward
// that recomputes has to read a snapshot of it.
struct Boundary {
  struct Result {
    int storage = 0;  // The same for results that are views of one value.
    bool is_view = false;
    bool is_volatile = false;
    // Something writes to it while the region may yet compute from it.
    bool is_overwritten = false;
  };

  std::vector<bool> is_volatile_input;
  std::vector<Result> results;
  // For each result, whether what reads it can tell its last place; see
  // sensitivity.h.
  std::vector<bool> is_sensitive_result;
  // The first phase that reads a gradient; past the last if none does.
  int backward_phase = 0;
};

NodeMap<bool> VolatileValues(const Graph& graph,
                             const NodeMap<bool>& is_gradient,
                             const Storages& storages, const Target& target);

std::vector<Boundary> FindBoundaries(const Graph& graph,
                                     const NodeMap<bool>& is_gradient,
                                     const Storages& storages,
                                     const std::vector<Excerpt>& excerpts,
                                     const std::vector<Phases>& phases,
                                     const Target& target);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_BOUNDARY_H_
