#include "chunker/support/target.h"

#include <algorithm>

namespace autochunk {

Target Target::For(const Graph& graph, const Options& options) {
  const bool fuses = options.memory_model == MemoryModel::kFused;
  return {.fuses = fuses,
          .has_workspaces = fuses,
          .unrolls = options.unroll,
          .is_differentiable =
              options.unroll &&
              std::ranges::none_of(graph.inputs(), &Node::is_tangent)};
}

}  // namespace autochunk
