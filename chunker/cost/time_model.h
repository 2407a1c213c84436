// A rough time for each node: arithmetic, plus memory traffic, plus a launch.
// It only has to rank plans.

#ifndef AUTOCHUNK_CHUNKER_COST_TIME_MODEL_H_
#define AUTOCHUNK_CHUNKER_COST_TIME_MODEL_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/cost/liveness.h"
#include "chunker/support/context.h"
#include "graph/graph.h"
#include "graph/loop.h"

namespace autochunk {

// The seconds that the graph takes outside its loops.
// Those of the `recomputed` nodes that are tagged so count twice.
double SecondsOutsideLoops(const Graph& graph, const Context& context,
                           const std::vector<const Node*>& recomputed = {});

NodeMap<double> SecondsByNode(const Graph& graph, const Context& context);

// What one chunk of a loop takes. It keeps references to both arguments.
class ChunkTimes {
 public:
  ChunkTimes(const Loop& loop, const Context& context);

  double OnDevice(int64_t size) const;
  // To issue its work, whatever its size. 0 if the host does that work itself.
  double OnHost() const;

 private:
  const Loop& loop_;
  const Context& context_;
  // Where the host issues them. Otherwise each stored node counts as one.
  std::optional<double> launches_;
};

// On the CPU, the allocator hands a large buffer back to the system, and so the
// next one has to fault its pages in. The other estimates leave that out,
// because it does not grow evenly with the size.
struct FreshPages {
  double seconds = 0;  // Outside loops, for a graph that runs op by op.
  double share = 1;    // Of its size, at which no buffer would be that large.
};
FreshPages FreshPagesOf(const MemoryProfile& memory, const Context& context);
FreshPages FreshPagesPerChunk(const Loop& loop, int64_t size,
                              const Context& context);

// Floating-point operations in matrix products, those in loops included.
double MatmulFlops(const Graph& graph, const Sizes& sizes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_TIME_MODEL_H_
