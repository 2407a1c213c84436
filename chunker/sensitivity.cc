#include "chunker/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "chunker/spills.h"
#include "graph/ops/table.h"
#include "graph/schema.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// Some known ops, named as in SchemaTable::Add.
class OpSet {
 public:
  explicit OpSet(absl::string_view names) {
    for (std::string& name : QualifiedOpNames(names))
      names_.insert(std::move(name));
  }

  bool Has(const Node& node) const {
    return node.schema() != nullptr && names_.contains(node.schema()->name);
  }

 private:
  absl::flat_hash_set<std::string> names_;
};

struct OpClasses {
  // Pointwise, and continuous with a bounded slope.
  OpSet smooth{
      "_to_copy abs add addcmul asinh atan celu clamp clamp_max clamp_min clip "
      "clone copy cos cosh elu erf erfc exp exp2 expm1 fill fmax fmin gelu "
      "gelu_backward hardsigmoid hardswish hardtanh hypot isfinite isinf isnan "
      "isneginf isposinf leaky_relu lerp logaddexp logaddexp2 masked_fill "
      "max.other maximum min.other minimum mish mul nan_to_num "
      "native_dropout_backward neg positive relu relu6 rsub selu sigmoid "
      "sigmoid_backward silu silu_backward sin sinh softplus softshrink square "
      "sub tanh tanh_backward where prims::abs prims::convert_element_type "
      "prims::fma prims::maximum prims::minimum"};
  OpSet conversions{"_to_copy copy prims::convert_element_type"};
  OpSet divisions{"div true_divide"};
  // Smooth wherever the operands are positive.
  OpSet smooth_if_positive{
      "div log log10 log1p log2 pow reciprocal rsqrt sqrt true_divide xlogy"};
  OpSet always_positive{"_softmax exp exp2 sigmoid softplus"};
  OpSet keeping_positive{
      "_to_copy amax amin clone cumsum div gather log1p mean mul reciprocal "
      "rsqrt sqrt sum prims::convert_element_type"};
  OpSet comparisons{"eq ge gt le lt ne"};
  // Each element of the result is one of an operand's.
  OpSet selections{
      "_to_copy amax amin clone max.default max.dim min.default min.dim sort "
      "topk where prims::convert_element_type"};
};

const OpClasses& Ops() {
  static const auto* const kOps = new OpClasses;
  return *kOps;
}

bool HoldsFloats(const Node* node) {
  const TensorType* type = node->type().leading_tensor();
  return type != nullptr && IsFloat(type->dtype);
}

bool PassesBitsOn(const Node* node) {
  return HoldsFloats(node) && !HasKind(*node, OpKind::kMatmul);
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
    if (Ops().always_positive.Has(*node)) {
      is_positive[node] = true;
    } else if (node->Is("aten.add")) {
      is_positive[node] = fits(node->arg("self")) && fits(node->arg("other")) &&
                          fits(node->arg("alpha"));
    } else if (ViewBase(node) != node || Ops().keeping_positive.Has(*node)) {
      is_positive[node] =
          fits(node->arg(size_t{0})) &&
          (!node->schema()->Position("other") || fits(node->arg("other")));
    }
  }
  return is_positive;
}

// A square or a cube, as opposed to a root or an inverse.
bool IsWholePower(const Node& node) {
  if (!node.Is("aten.pow") || !node.arg(1).is_number()) return false;
  const double exponent = node.arg(1).number();
  return exponent >= 0 && exponent == std::floor(exponent);
}

bool CanTell(const Node& node, const Node* operand, bool is_positive) {
  if (node.schema() == nullptr) return node.op() == Op::kCallFunction;
  if (node.Is("aten.bucketize.Tensor")) return true;
  if (!HasKind(node, OpKind::kPointwise) || IsWholePower(node)) return false;
  if (Ops().conversions.Has(node)) return !HoldsFloats(&node);
  if (Ops().divisions.Has(node) && node.arg("other").node() != operand)
    return false;
  if (Ops().comparisons.Has(node) && node.arg("other").is_number()) {
    const double threshold = node.arg("other").number();
    return std::isfinite(threshold) && !(is_positive && threshold <= 0);
  }
  return !Ops().smooth.Has(node) &&
         !(is_positive && Ops().smooth_if_positive.Has(node));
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
        (ViewBase(node) != node || Ops().conversions.Has(*node) ||
         node->Is("aten.clone"));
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
         !HasKind(node, OpKind::kView) && !Ops().selections.Has(node) &&
         !HasKind(node, OpKind::kIndexing);
}

bool IsComparison(const Node& node) { return Ops().comparisons.Has(node); }

}  // namespace autochunk
