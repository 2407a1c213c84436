#include "chunker/large.h"

#include <algorithm>

#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {

NodeMap<bool> LargeValues(const Graph& graph, int64_t floor,
                          const Context& context) {
  NodeMap<bool> large(graph);
  // A weight may be larger than the logits that it makes. Then so is its
  // gradient, which is a sum over their chunks and not a value to cut.
  int64_t weight = 0;
  NodeMap<bool> is_of_weight(graph);
  for (const Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    const bool reads_large = std::ranges::any_of(
        node->inputs(), [&](const Node* input) { return large[input]; });
    const int64_t numel = context.Numel(node);
    const bool is_mere_view =
        HasKind(*node, OpKind::kView) && !reads_large &&
        (IsTupleElement(*node) || numel <= context.Numel(node->inputs()[0]));
    const bool is_product = HasKind(*node, OpKind::kMatmul);
    for (const Node* input : node->inputs()) {
      if (is_product && !reads_large && numel > floor &&
          context.Numel(ViewBase(input)) >= numel)
        weight = context.Numel(input);
      is_of_weight[node] |= is_of_weight[input] && !reads_large;
    }
    is_of_weight[node] |= is_product && reads_large && numel == weight;
    large[node] = (numel > floor && !is_mere_view && !is_of_weight[node]) ||
                  (reads_large && node->type().tuple() != nullptr);
  }
  return large;
}

}  // namespace autochunk
