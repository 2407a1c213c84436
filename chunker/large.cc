#include "chunker/large.h"

#include <algorithm>

#include "graph/schema.h"

namespace autochunk {

NodeMap<bool> LargeValues(const Graph& graph, int64_t floor,
                          const Context& context) {
  NodeMap<bool> large(graph);
  for (const Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    const bool reads_large = std::ranges::any_of(
        node->inputs(), [&](const Node* input) { return large[input]; });
    const int64_t numel = context.Numel(node);
    const bool is_mere_view = HasKind(*node, OpKind::kView) && !reads_large &&
                              numel <= context.Numel(node->inputs()[0]);
    large[node] = (numel > floor && !is_mere_view) ||
                  (reads_large && node->type().tuple() != nullptr);
  }
  return large;
}

}  // namespace autochunk
