#ifndef AUTOCHUNK_PROPAGATE_CHUNKING_META_H_
#define AUTOCHUNK_PROPAGATE_CHUNKING_META_H_

#include <optional>

#include "graph/graph.h"
#include "graph/loop.h"
#include "rules/signature.h"

namespace autochunk {

// How a value relates to what one loop computes in its place. An empty meta
// says that the loop sees the value whole; a node outside the loop has none.
struct ChunkingMeta {
  // The value is the concatenation of its chunks along this cut.
  std::optional<Cut> chunk_dim;
  // The value is its chunks merged this way, so it exists only after the loop.
  std::optional<Merge> merge;
  // The value must still be multiplied by this scalar.
  const Node* scale_by = nullptr;

  // The axis of the node's signature that is cut, and the neighbour whose cut
  // led to it (null at the seed).
  std::optional<AxisCut> axis;
  const Node* source = nullptr;
};

// Kept beside the graph, so that trying an axis changes nothing.
using MetaTable = NodeMap<std::optional<ChunkingMeta>>;

}  // namespace autochunk

#endif  // AUTOCHUNK_PROPAGATE_CHUNKING_META_H_
