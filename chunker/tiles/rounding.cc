#include "chunker/tiles/rounding.h"

#include <algorithm>

#include "chunker/regions/sensitivity.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/walk.h"

namespace autochunk::tiling {
namespace {

bool IsExit(const Node* node, const NodeMap<bool>& large) {
  return !large[node] && node->op() == Op::kCallFunction &&
         std::ranges::any_of(node->inputs(),
                             [&](const Node* input) { return large[input]; });
}

// The large values that eager mode rounds to half precision, but not those that
// wait for more summaries than any maximum does. Their sums could not be taken
// in the pass that finds it, if they were rounded.
std::vector<const Node*> HalvesBeforeLastMaximum(const Graph& form,
                                                 const NodeMap<bool>& large) {
  // How many summaries it waits for, one after another, since the last product.
  NodeMap<int> depth(form);
  int deepest = 0;
  std::vector<const Node*> halves;
  for (const Node* node : form.nodes()) {
    if (!HasKind(*node, OpKind::kMatmul)) {
      for (const Node* input : node->inputs())
        depth[node] = std::max(depth[node], depth[input]);
      if (IsExit(node, large)) {
        if (HasKind(*node, OpKind::kReduction) && Has(*node, Trait::kSelects))
          deepest = std::max(deepest, depth[node]);
        ++depth[node];
      }
    }
    const TensorType* type = node->type().tensor();
    if (large[node] && type != nullptr && IsFloat(type->dtype) &&
        ItemSize(type->dtype) == 2 &&
        (RoundsByShape(*node) || Has(*node, Trait::kConverts)))
      halves.push_back(node);
  }
  std::erase_if(halves,
                [&](const Node* node) { return depth[node] > deepest; });
  return halves;
}

}  // namespace

Rounding RoundingOf(const Graph& form, const NodeMap<bool>& large,
                    const Boundary& boundary) {
  auto is_exit = [&](const Node* node) { return IsExit(node, large); };
  auto is_pick = [&](const Node* node) {
    return is_exit(node) && !RoundsByShape(*node);
  };
  const std::vector<Tell> tells = FindTells(form, boundary.is_sensitive_result);
  const NodeMap<bool> carries = CarryingBitsOf(
      form, is_pick,
      [&](const Node* node) { return is_exit(node) && !is_pick(node); });
  for (const Tell& tell : tells) {
    if (tell.ReadsAny(carries) && tell.ReadsAny(large))
      return {.tie = tell.node};
  }

  Rounding rounding;
  const NodeMap<bool> feeds_tell = FeedingTells(form, tells);
  // What a row's summary reaches without passing through a product.
  const NodeMap<bool> summarised = CarryingBitsOf(form, [&](const Node* node) {
    return is_exit(node) && !HasKind(*node, OpKind::kMatmul);
  });
  NodeMap<bool> feeds_large(form);
  bool comes_back = false;
  bool is_stored = false;
  for (const Node* node : Reversed(form)) {
    for (const Node* input : node->inputs())
      feeds_large[input] |= large[node] || feeds_large[node];
    const TensorType* type = node->type().leading_tensor();
    if (type == nullptr || !IsFloat(type->dtype)) continue;
    const bool is_half = ItemSize(type->dtype) == 2;
    if (is_pick(node) && feeds_tell[node])
      rounding.compared_picks.push_back(node);
    const bool is_in_kernel = HasKind(*node, OpKind::kMatmul) ||
                              HasKind(*node, OpKind::kReduction) ||
                              node->Is("aten.gather");
    comes_back |=
        is_half && summarised[node] && !large[node] && feeds_large[node];
    is_stored |= is_half && is_exit(node) && !is_in_kernel;
    // In float32, the error of another order of summing is the program's own.
    rounding.needs_exact_lookups |=
        large[node] && HasKind(*node, OpKind::kMatmul) && !is_half;
  }
  rounding.needs_exact_lookups |=
      comes_back || is_stored || !rounding.compared_picks.empty();
  if (!comes_back && !is_stored) return rounding;
  // An op that reads stored tiles gets a product as a library's would be.
  for (const Node* node : HalvesBeforeLastMaximum(form, large)) {
    if (comes_back || HasKind(*node, OpKind::kMatmul))
      rounding.rounded.insert(node);
  }
  return rounding;
}

}  // namespace autochunk::tiling
