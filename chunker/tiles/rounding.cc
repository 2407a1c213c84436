#include "chunker/tiles/rounding.h"

#include <algorithm>

#include "chunker/regions/sensitivity.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/walk.h"

namespace autochunk::tiling {

Rounding RoundingOf(const Graph& form, const NodeMap<bool>& large,
                    const Boundary& boundary) {
  auto is_exit = [&](const Node* node) {
    return !large[node] && node->op() == Op::kCallFunction &&
           std::ranges::any_of(node->inputs(),
                               [&](const Node* input) { return large[input]; });
  };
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
  NodeMap<bool> feeds_pick(form);
  bool comes_back = false;
  bool is_stored = false;
  for (const Node* node : Reversed(form)) {
    for (const Node* input : node->inputs()) {
      feeds_large[input] |= large[node] || feeds_large[node];
      feeds_pick[input] |=
          large[node] ? feeds_pick[node]
                      : is_pick(node) && HasKind(*node, OpKind::kReduction);
    }
    const TensorType* type = node->type().leading_tensor();
    if (type == nullptr || !IsFloat(type->dtype)) continue;
    const bool is_half = ItemSize(type->dtype) == 2;
    if (is_pick(node) && feeds_tell[node])
      rounding.compared_picks.push_back(node);
    const bool is_in_kernel = HasKind(*node, OpKind::kMatmul) ||
                              HasKind(*node, OpKind::kReduction) ||
                              node->Is("aten.gather");
    // Rounding what follows from a summary takes another pass, but so does its
    // maximum.
    if (is_half && large[node] &&
        (RoundsByShape(*node) || Has(*node, Trait::kConverts)) &&
        (!summarised[node] || feeds_pick[node]))
      rounding.rounded.insert(node);
    comes_back |=
        is_half && summarised[node] && !large[node] && feeds_large[node];
    is_stored |= is_half && is_exit(node) && !is_in_kernel;
    // In float32, the error of another order of summing is the program's own.
    rounding.needs_exact_lookups |=
        large[node] && HasKind(*node, OpKind::kMatmul) && !is_half;
  }
  // For an op that reads stored tiles, a product is as a library's would be.
  absl::erase_if(rounding.rounded, [&](const Node* node) {
    return !comes_back && !(is_stored && HasKind(*node, OpKind::kMatmul));
  });
  rounding.needs_exact_lookups |=
      comes_back || is_stored || !rounding.compared_picks.empty();
  return rounding;
}

}  // namespace autochunk::tiling
