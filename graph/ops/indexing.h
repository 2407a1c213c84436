// NumPy-style indexing by tensors: `self[indices]`.

#ifndef AUTOCHUNK_GRAPH_OPS_INDEXING_H_
#define AUTOCHUNK_GRAPH_OPS_INDEXING_H_

#include "absl/status/statusor.h"
#include "graph/node.h"
#include "graph/views.h"

namespace autochunk {

struct Indexing {
  Shape shape;  // Of `self[indices]`.
  // For each of its dims, the dim of `self` that it is; none for the dims that
  // the indices broadcast to, which are `index_rank` dims from `first`.
  DimSources sources;
  int first = 0;
  int index_rank = 0;
};

// Whether an index is a boolean mask, which makes the shape depend on data.
bool HasMaskIndex(const Node& node);

// For a node with the arguments `self` and `indices`, none of them a mask.
absl::StatusOr<Indexing> IndexingOf(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_OPS_INDEXING_H_
