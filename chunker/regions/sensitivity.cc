#include "chunker/regions/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// Such as the least float32, which a mask fills in. Only an overflow or that
// very constant gets there, whatever the last place of anything else.
bool IsAsGoodAsInfinite(double threshold, DType dtype) {
  return std::abs(threshold) >= (dtype == DType::kF64 ? 1.7e308 : 3e38);
}

bool HoldsFloats(const Node* node) {
  const TensorType* type = node->type().leading_tensor();
  return type != nullptr && IsFloat(type->dtype);
}

bool PassesBitsOn(const Node* node) {
  return HoldsFloats(node) && !HasKind(*node, OpKind::kMatmul) &&
         !Has(*node, Trait::kConvolves);
}

// Marks what is built from exponentials with no subtraction. It has no digits
// to cancel, so a change in the last place keeps it as far from 0 as it was.
NodeMap<bool> PositiveValues(const Graph& graph) {
  NodeMap<bool> is_positive(graph);
  auto fits = [&](const Argument& operand) {
    if (operand.is_number()) return operand.number() > 0;
    return operand.node() != nullptr &&
           (operand.size() || is_positive[operand.node()]);
  };
  for (const Node* node : graph.nodes()) {
    if (!IsUnderstood(*node)) continue;
    if (Has(*node, Trait::kAlwaysPositive)) {
      is_positive[node] = true;
    } else if (ViewBase(node) != node || Has(*node, Trait::kKeepsPositive)) {
      auto fits_if_given = [&](const char* name) {
        return !node->schema()->Position(name) || fits(node->arg(name));
      };
      is_positive[node] = fits(node->arg(size_t{0})) &&
                          fits_if_given("other") && fits_if_given("alpha");
    }
  }
  return is_positive;
}

// A square or a cube, as opposed to a root or an inverse.
bool IsWholePower(const Node& node) {
  if (!Has(node, Trait::kRaisesToPower) || !node.arg(1).is_number())
    return false;
  const double exponent = node.arg(1).number();
  return exponent >= 0 && exponent == std::floor(exponent);
}

bool CanTell(const Node& node, const Node* operand, bool is_positive) {
  if (node.schema() == nullptr) return node.op() == Op::kCallFunction;
  if (Has(node, Trait::kSearches)) return true;
  if (!HasKind(node, OpKind::kPointwise) || IsWholePower(node)) return false;
  if (Has(node, Trait::kConverts)) return !HoldsFloats(&node);
  if (Has(node, Trait::kDivides) && node.arg("other").node() != operand)
    return false;
  if (Has(node, Trait::kCompares) && node.arg("other").is_number()) {
    const double threshold = node.arg("other").number();
    return !IsAsGoodAsInfinite(threshold, Self(node).dtype) &&
           !(is_positive && threshold <= 0);
  }
  return !Has(node, Trait::kSmooth) &&
         !(is_positive && Has(node, Trait::kSmoothIfPositive));
}

}  // namespace

bool Tell::ReadsAny(const NodeMap<bool>& marked) const {
  return std::ranges::any_of(
      operands, [&](const Node* operand) { return marked[operand]; });
}

std::vector<Tell> FindTells(const Graph& graph,
                            const std::vector<bool>& is_sensitive_result) {
  const NodeMap<bool> is_positive = PositiveValues(graph);
  std::vector<Tell> tells;
  for (const Node* node : graph.nodes()) {
    Tell tell{node};
    for (const Node* input : node->inputs()) {
      if (HoldsFloats(input) && CanTell(*node, input, is_positive[input]))
        tell.operands.push_back(input);
    }
    if (!tell.operands.empty()) tells.push_back(std::move(tell));
  }
  Tell output{graph.output()};
  const Arguments results = graph.results();
  for (size_t i = 0; i < is_sensitive_result.size(); ++i) {
    if (is_sensitive_result[i] && !is_positive[results[i].node()])
      output.operands.push_back(results[i].node());
  }
  if (!output.operands.empty()) tells.push_back(std::move(output));
  return tells;
}

NodeMap<bool> FeedingTells(const Graph& graph, const std::vector<Tell>& tells) {
  NodeMap<bool> feeds(graph);
  for (const Tell& tell : tells) {
    for (const Node* operand : tell.operands) feeds[operand] = true;
  }
  for (const Node* node : Reversed(graph)) {
    if (!feeds[node] || !PassesBitsOn(node)) continue;
    for (const Node* input : node->inputs()) feeds[input] |= HoldsFloats(input);
  }
  return feeds;
}

NodeMap<bool> CarryingBitsOf(const Graph& graph,
                             absl::FunctionRef<bool(const Node*)> is_source,
                             absl::FunctionRef<bool(const Node*)> stops) {
  NodeMap<bool> carries(graph);
  for (const Node* node : graph.nodes()) {
    const bool inherits = PassesBitsOn(node) &&
                          std::ranges::any_of(node->inputs(),
                                              [&](const Node* input) {
                                                return carries[input];
                                              }) &&
                          !stops(node);
    carries[node] = inherits || (HoldsFloats(node) && is_source(node));
  }
  return carries;
}

bool WouldMeetItself(const Node* value, const NodeMap<bool>& large,
                     const std::vector<Tell>& tells,
                     absl::FunctionRef<bool(const Node*)> is_harmless) {
  const Graph& graph = value->graph();
  NodeMap<bool> is_repeated(graph);
  WalkInputs(
      value,
      [&](const Node* node) {
        return (node == value || large[node]) &&
               !std::exchange(is_repeated[node], true);
      },
      [](const Node*) {});
  const NodeMap<bool> second = CarryingBitsOf(
      graph, [&](const Node* node) { return node == value; }, is_harmless);
  auto reads_first = [&](const Node* node) {
    return !is_repeated[node] && !is_harmless(node) &&
           std::ranges::any_of(node->inputs(), [&](const Node* input) {
             return is_repeated[input] && input != value;
           });
  };
  // These may come back, as a row's maximum does, into what is repeated.
  const NodeMap<bool> first = CarryingBitsOf(
      graph,
      [&](const Node* node) { return PassesBitsOn(node) && reads_first(node); },
      is_harmless);
  return std::ranges::any_of(tells, [&](const Tell& tell) {
    return (tell.ReadsAny(first) || reads_first(tell.node)) &&
           (tell.ReadsAny(second) || is_repeated[tell.node]);
  });
}

void PinValuesThatMeetThemselves(Graph& graph, const NodeMap<bool>& large,
                                 const std::vector<Tell>& tells) {
  std::vector<Tell> of_large = tells;
  std::erase_if(of_large,
                [&](const Tell& tell) { return !tell.ReadsAny(large); });
  const NodeMap<bool> feeds = FeedingTells(graph, tells);
  const NodeMap<bool> feeds_large = FeedingTells(graph, of_large);
  NodeMap<bool> is_tell(graph);
  for (const Tell& tell : tells) is_tell[tell.node] = true;

  // For a large value, the one that it only rearranges or converts.
  NodeMap<Node*> source(graph);
  NodeMap<bool> is_slow(graph);
  NodeMap<int> readers(graph);
  NodeMap<bool> is_at_risk(graph);
  for (Node* node : graph.nodes()) {
    const bool only_moves =
        !node->inputs().empty() && large[node->inputs()[0]] &&
        (ViewBase(node) != node || Has(*node, Trait::kConverts) ||
         Has(*node, Trait::kClones));
    source[node] = only_moves && large[node] ? source[node->inputs()[0]] : node;
    const bool picks = !large[node] && feeds[node] && !RoundsByShape(*node);
    is_slow[node] = IsSlowFunction(*node);
    for (const Node* input : node->inputs()) {
      if (!large[input]) continue;
      is_slow[node] |=
          is_slow[input] && (only_moves || HasKind(*node, OpKind::kPointwise));
      if (source[node] == node && (feeds[node] || is_tell[node]))
        ++readers[source[input]];
      is_at_risk[source[input]] |=
          picks && (feeds_large[node] || is_slow[input] ||
                    ItemSize(node->tensor().dtype) == 2);
    }
  }
  const NodeMap<bool> follows_large =
      Downstream(graph, [&](const Node& node) { return large[&node]; });
  NodeMap<bool> is_ingredient(graph);
  for (Node* node : Reversed(graph)) {
    const bool meets = is_at_risk[node] && readers[node] > 1;
    const bool is_shared =
        is_ingredient[node] && !large[node] && follows_large[node];
    if ((meets || is_shared) && HoldsFloats(node) &&
        HasKind(*node, OpKind::kPointwise))
      node->set_facts({.is_pinned = true});
    if (!meets &&
        !(is_ingredient[node] && (large[node] || ViewBase(node) != node)))
      continue;
    for (const Node* input : node->inputs()) is_ingredient[input] = true;
  }
}

bool IsPinned(const Node& node) {
  return node.spec().facts != nullptr && node.spec().facts->is_pinned;
}

bool RoundsByShape(const Node& node) {
  return node.op() == Op::kCallFunction && HoldsFloats(&node) &&
         !HasKind(node, OpKind::kView) && !Has(node, Trait::kSelects) &&
         !HasKind(node, OpKind::kIndexing);
}

}  // namespace autochunk
