// Peak memory, by a liveness walk. Inputs are not counted; results are. Views
// share their base's storage, unless a reshape has to copy.

#ifndef AUTOCHUNK_CHUNKER_COST_LIVENESS_H_
#define AUTOCHUNK_CHUNKER_COST_LIVENESS_H_

#include <cstdint>
#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

struct MemoryProfile {
  struct Allocation {
    const Node* node;
    double bytes;
    int first;  // Positions in the graph, both included.
    int last;
  };

  // The bytes that are live while each node runs, and once it is done.
  NodeMap<double> during;
  NodeMap<double> after;
  double peak = 0;
  int peak_position = 0;
  std::vector<Allocation> allocations;

  // Largest first.
  std::vector<Allocation> LiveAtPeak() const;
};

// The chunk size to assume for each loop.
enum class Chunks : uint8_t { kAsGiven, kOneStep, kWholeExtent };

MemoryProfile ProfileMemory(const Graph& graph, const Context& context,
                            Chunks chunks = Chunks::kAsGiven);

// Marks the fusible values that are in memory all the same, because they spill,
// or a library call, a loop or the caller reads them.
NodeMap<bool> StoredDespiteFusion(const Graph& graph, const Target& target);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_LIVENESS_H_
