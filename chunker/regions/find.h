// A region is the connected large values around an amplifier (large_values.h),
// the nodes that reduce them, and the small nodes in between.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_FIND_H_
#define AUTOCHUNK_CHUNKER_REGIONS_FIND_H_

#include <cstdint>
#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

struct Region {
  // In graph order. No node is in two regions.
  std::vector<const Node*> nodes;
  // The amplifier that it was found from, which makes its largest value.
  const Node* seed = nullptr;
  // A value with more elements than this is large: the size of the operands
  // that the region's amplifiers start from.
  int64_t floor = 0;
};

struct Regions {
  static constexpr int kNone = -1;

  std::vector<Region> list;
  NodeMap<int> owner;     // An index into `list`, or kNone.
  NodeMap<int> position;  // Within the graph.
  // Made from integers and constants alone, and cheaply, like a causal mask.
  // Regions copy these, so that sharing one never ties two regions together.
  NodeMap<bool> is_mask;
  // Large values that an op with no rule makes.
  std::vector<const Node*> opaque;
};

Regions FindRegions(const Graph& graph, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_FIND_H_
