#include "chunker/regions/large_values.h"

#include <algorithm>
#include <tuple>

#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// An operand that is itself this many times what it was made from is part of
// the same problem, as the [B,T,U,H] sum is in front of a transducer's head.
constexpr int64_t kChainedAmplification = 16;
// An amplifier this many times smaller than the largest is not worth a look.
constexpr int64_t kNegligibleInGraph = 256;
constexpr int64_t kFewPictures = 8;

}  // namespace

Amplification::Amplification(const Graph& graph, const Context& context)
    : context_(context), nodes_(graph.nodes()), facts_(graph) {
  for (const Node* node : nodes_) Measure(node);
}

void Amplification::Measure(const Node* node) {
  Facts& facts = facts_[node];
  // An element of a tuple is as opaque as the op that made the tuple.
  facts.has_rule =
      context_.HasRule(node) &&
      (!IsTupleElement(*node) || facts_[node->inputs()[0]].has_rule);
  const int64_t numel = context_.Numel(node);
  int64_t largest = 0;
  bool is_mask = facts.has_rule && !HasKind(*node, OpKind::kMatmul);
  for (const Node* input : node->inputs()) {
    const Facts& operand = facts_[input];
    largest = std::max(largest, operand.stored);
    facts.origin = std::max(facts.origin, operand.origin);
    const bool chained =
        operand.stored / kChainedAmplification >= operand.origin;
    facts.floor =
        std::max(facts.floor, chained ? operand.origin : operand.stored);
    is_mask &= operand.is_mask;
  }
  const TensorType* tensor = node->type().leading_tensor();
  facts.is_mask =
      facts.has_rule ? is_mask : tensor == nullptr || !IsFloat(tensor->dtype);
  const bool is_view = HasKind(*node, OpKind::kView) && ViewBase(node) != node;
  facts.stored = is_view ? std::min(numel, largest) : numel;
  // Large values that are stacked belong with their own amplifiers.
  const bool stacks =
      Has(*node, Trait::kConcatenates) && facts.origin < largest;
  facts.is_amplifier = node->op() == Op::kCallFunction &&
                       !HasKind(*node, OpKind::kView) && !Iterates(*node) &&
                       numel > largest && !stacks;
  // A constant is none, even one whose sizes are inputs.
  const bool is_lookup =
      HasKind(*node, OpKind::kIndexing) && largest > 0 && facts.is_amplifier;
  const bool narrows = HasKind(*node, OpKind::kMatmul) && numel < largest / 2;
  // What follows an embedding is the model itself, however small the table.
  const bool is_still_amplified =
      numel / kChainedAmplification >= facts.origin &&
      !Has(*node, Trait::kEmbeds);
  const bool starts_afresh =
      !facts.has_rule || ((is_lookup || narrows) && !is_still_amplified);
  facts.origin = starts_afresh ? numel : std::min(numel, facts.origin);
  MeasureAgainstWeight(node);
  MeasureScatter(node);
  MeasureConvolution(node);
}

// A block of a network may make nothing larger than the picture that it is
// given, which exists anyway.
void Amplification::MeasureConvolution(const Node* node) {
  Facts& facts = facts_[node];
  if (!ConvolvesFewPictures(*node, context_) || !facts.has_rule ||
      facts.is_amplifier || node->type().tensor() == nullptr)
    return;
  facts.is_last_resort = facts.stored / kChainedAmplification >=
                         context_.Numel(node->arg("weight").node());
}

void Amplification::MeasureScatter(const Node* node) {
  Facts& facts = facts_[node];
  // As an output, that is the gradient of a weight of which a part was used.
  const bool puts_slice =
      Has(*node, Trait::kPutsSlice) &&
      std::ranges::count(node->users(), Op::kOutput, &Node::op) == 0;
  if (!(puts_slice || Has(*node, Trait::kScatters)) || !facts.has_rule ||
      facts.is_amplifier ||
      !Has(*ViewBase(node->arg("self").node()), Trait::kFills))
    return;
  const int64_t scattered =
      context_.Numel(node->arg(puts_slice ? "src" : "index").node());
  facts.is_last_resort =
      scattered > 0 && facts.stored / kChainedAmplification >= scattered;
  if (facts.is_last_resort) facts.floor = scattered;
}

// With fewer tokens than hidden units, logits are smaller than the head's
// weight. That exists anyway, so they amplify the other factor all the same.
void Amplification::MeasureAgainstWeight(const Node* node) {
  Facts& facts = facts_[node];
  const bool is_product = facts.has_rule && HasKind(*node, OpKind::kMatmul);
  for (const Node* input : node->inputs()) {
    const Facts& operand = facts_[input];
    if (operand.weight == 0 || !facts.has_rule) continue;
    if (is_product && facts.stored == operand.weight) {
      facts.is_weight = true;
      facts.is_amplifier = false;
      facts.origin = facts.stored;
      return;
    }
    if (facts.stored > operand.stored / 2) facts.weight = operand.weight;
  }
  if (!is_product || facts.is_amplifier || facts.weight != 0) return;
  const auto [bias, left, right] = OperandsOfProduct(*node);
  const auto [small, weight] = std::ranges::minmax(
      {left, right}, {},
      [&](const Node* factor) { return facts_[factor].stored; });
  // Where the graph says which is the weight, it may be the smaller factor.
  if (ViewBase(small)->op() == Op::kPlaceholder &&
      ViewBase(small)->tags().repeatable)
    return;
  const int64_t rows = facts_[small].stored;
  if (rows == 0 || facts.stored / kChainedAmplification < rows ||
      facts_[weight].origin < facts_[weight].stored)
    return;
  facts_[ViewBase(weight)].is_weight = facts.is_amplifier = true;
  facts_[ViewBase(weight)].is_amplifier = false;
  facts.weight = facts_[weight].stored;
  facts.floor = facts.origin = rows;
}

std::vector<const Node*> Amplification::Seeds() const {
  std::vector<const Node*> seeds;
  int64_t largest = 0;
  for (const Node* node : nodes_) {
    // A constant comes along with whatever uses it.
    const bool is_constant =
        facts_[node].has_rule &&
        !std::ranges::any_of(node->inputs(), [&](const Node* input) {
          return facts_[input].stored > 0;
        });
    if (!(facts_[node].is_amplifier || facts_[node].is_last_resort) ||
        facts_[node].stored < 2 || is_constant)
      continue;
    seeds.push_back(node);
    largest = std::max(largest, facts_[node].stored);
  }
  std::erase_if(seeds, [&](const Node* node) {
    return facts_[node].stored < largest / kNegligibleInGraph;
  });
  std::ranges::stable_sort(seeds, {}, [&](const Node* node) {
    return std::tuple(facts_[node].is_last_resort, facts_[node].is_mask,
                      -facts_[node].stored, !HasKind(*node, OpKind::kMatmul));
  });
  return seeds;
}

bool ConvolvesFewPictures(const Node& node, const Context& context) {
  if (!Has(node, Trait::kConvolves) || !IsUnderstood(node)) return false;
  const SymInt& pictures = node.arg("input").tensor()->shape[0];
  return pictures.Evaluate(context.sizes).value_or(0) <= kFewPictures;
}

const Node* IndexOf(const Node& node) {
  return HasKind(node, OpKind::kView) || node.schema() == nullptr ||
                 !node.schema()->Position("index")
             ? nullptr
             : node.arg("index").node();
}

NodeMap<bool> LargeValues(const Graph& graph, int64_t floor,
                          const Context& context) {
  const Amplification facts(graph, context);
  NodeMap<bool> large(graph);
  // What follows from a weight's gradient alone has its size, and is a sum over
  // chunks rather than a value to cut.
  NodeMap<bool> is_of_weight(graph);
  for (const Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    auto reads = [&](const NodeMap<bool>& marked) {
      return std::ranges::any_of(
          node->inputs(), [&](const Node* input) { return marked[input]; });
    };
    is_of_weight[node] =
        facts[node].is_weight || (reads(is_of_weight) && !reads(large));
    if (is_of_weight[node]) continue;
    // A view stores nothing, but a broadcast is cut like what it stands for.
    const bool is_mere_view =
        HasKind(*node, OpKind::kView) && !reads(large) &&
        (IsTupleElement(*node) ||
         context.Numel(node) <= context.Numel(node->inputs()[0]));
    large[node] = (context.Numel(node) > floor && !is_mere_view) ||
                  (reads(large) && node->type().tuple() != nullptr);
  }
  NodeMap<bool> is_table(graph);
  for (const Node* node : Reversed(graph)) {
    if (const Node* index = IndexOf(*node);
        index && context.Numel(index) > floor)
      is_table[index] = true;
    if (!is_table[node] || !facts[node].is_mask ||
        node->op() != Op::kCallFunction ||
        context.Numel(node) <= floor / kTablesBelowFloor ||
        ViewBase(node)->op() == Op::kPlaceholder)
      continue;
    large[node] = true;
    for (const Node* input : node->inputs())
      is_table[input] |= facts[input].stored == facts[node].stored;
  }
  return large;
}

}  // namespace autochunk
