#include "graph/ops/indexing.h"

#include <algorithm>

#include "base/macros.h"
#include "graph/shapes.h"

namespace autochunk {

bool HasMaskIndex(const Node& node) {
  return std::ranges::any_of(
      node.arg("indices").items(), [](const Argument& index) {
        return index.tensor() != nullptr && index.tensor()->dtype <= DType::kU8;
      });
}

absl::StatusOr<Indexing> IndexingOf(const Node& node) {
  const TensorType& self = Self(node);
  const Arguments& indices = node.arg("indices").items();
  if (std::ssize(indices) > self.rank())
    return Invalid("too many indices for a tensor of rank ", self.rank());
  Indexing result;
  Shape broadcast;
  std::vector<int> indexed;
  for (int dim = 0; dim < self.rank(); ++dim) {
    if (dim >= std::ssize(indices) || indices[dim].is_none()) {
      result.shape.push_back(self.shape[dim]);
      result.sources.emplace_back(dim);
      continue;
    }
    if (const DType dtype = indices[dim].tensor()->dtype;
        dtype != DType::kI64 && dtype != DType::kI32)
      return Invalid("indices must be i64 or i32, got ", ShortName(dtype));
    AC_ASSIGN_OR_RETURN(broadcast,
                        Broadcast(broadcast, indices[dim].tensor()->shape));
    indexed.push_back(dim);
  }
  if (indexed.empty()) return Invalid("expected at least one index");
  // Adjacent indices leave their dims where they were; others go to the front.
  const bool adjacent =
      indexed.back() - indexed.front() + 1 == std::ssize(indexed);
  result.first = adjacent ? indexed.front() : 0;
  result.index_rank = static_cast<int>(broadcast.size());
  result.shape.insert(result.shape.begin() + result.first, broadcast.begin(),
                      broadcast.end());
  result.sources.insert(result.sources.begin() + result.first, broadcast.size(),
                        std::nullopt);
  return result;
}

}  // namespace autochunk
