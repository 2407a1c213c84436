#include "chunker/cost/spills.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>
#include <vector>

#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// Inductor's realize_reads_threshold.
constexpr size_t kMostReadsToRepeat = 4;

bool IsPointwise(const Node& node) {
  return HasKind(node, OpKind::kPointwise) && IsUnderstood(node) &&
         node.type().tensor() != nullptr;
}

// What a kernel does to compute a value.
struct Expression {
  std::vector<const Node*> reads;  // Only until they are too many.
  bool is_slow = false;
  bool reads_own_size = true;

  bool is_costly() const {
    return is_slow || reads.size() > kMostReadsToRepeat;
  }
};

Expression ExpressionOf(const Node& node, const NodeMap<Expression>& known,
                        const Target& target) {
  if (!IsPointwise(node)) {
    // As in upsampling, a lookup may spread a small value out.
    const bool spreads =
        HasKind(node, OpKind::kIndexing) && !Has(node, Trait::kEmbeds) &&
        node.type().tensor() != nullptr && !node.inputs().empty() &&
        std::ranges::none_of(node.inputs(), [&](const Node* input) {
          return input->type().tensor() != nullptr &&
                 input->tensor().numel() == node.tensor().numel();
        });
    return {.reads = {&node}, .reads_own_size = !spreads};
  }
  Expression own{.is_slow = IsSlowFunction(node) &&
                            target.ProfileOf(node.tensor()).has_slow_functions,
                 .reads_own_size = false};
  for (const Node* input : node.inputs()) {
    const Node* base = ViewBase(input);
    if (base->type().tensor() == nullptr) continue;
    const Expression& operand = known[base];
    own.is_slow |= operand.is_slow;
    own.reads_own_size |= operand.reads_own_size &&
                          base->tensor().numel() == node.tensor().numel();
    for (const Node* read : operand.reads) {
      if (own.reads.size() <= kMostReadsToRepeat &&
          std::ranges::count(own.reads, read) == 0)
        own.reads.push_back(read);
    }
  }
  return own;
}

// The dims that a loop reduces, and its place among loops that wait for one
// another.
using Sweep = std::pair<std::vector<bool>, int>;

// Reductions of the last dim alone share a kernel, which keeps only a row.
Sweep SweepOf(const Node& reduction, int depth) {
  std::vector<bool> dims = ReducedDims(reduction).value();
  const bool is_of_rows = std::ranges::count(dims, true) == 1 && dims.back();
  return {std::move(dims), is_of_rows ? 0 : depth};
}

}  // namespace

NodeMap<bool> Spills(const Graph& graph, const Target& target) {
  NodeMap<Expression> expressions(graph);
  for (const Node* node : graph.nodes())
    expressions[node] = ExpressionOf(*node, expressions, target);
  const NodeMap<bool> is_backward = DependingOnTangents(graph);

  // How many reductions lie before it, one after the other.
  NodeMap<int> depth(graph);
  for (const Node* node : graph.nodes()) {
    for (const Node* input : node->inputs())
      depth[node] = std::max(depth[node], depth[input]);
    depth[node] += HasKind(*node, OpKind::kReduction) ? 1 : 0;
  }

  // The loops that reduce a value, for each pass by itself: the backward one
  // computes anew what it needs of the forward one.
  NodeMap<std::array<std::set<Sweep>, 2>> sweeps(graph);
  NodeMap<bool> spills(graph);
  for (const Node* node : Reversed(graph)) {
    if (!IsPointwise(*node) && !IsReshape(*node)) continue;
    if (expressions[ViewBase(node)].reads_own_size) continue;
    auto& passes = sweeps[node];
    for (const Node* user : node->users()) {
      if (HasKind(*user, OpKind::kReduction) && IsUnderstood(*user)) {
        passes[is_backward[user] ? 1 : 0].insert(SweepOf(*user, depth[user]));
      } else if (IsReshape(*user) ||
                 (IsPointwise(*user) && user->shape() == node->shape() &&
                  !spills[user])) {
        for (const size_t pass : {0, 1})
          passes[pass].insert(sweeps[user][pass].begin(),
                              sweeps[user][pass].end());
      }
    }
    spills[node] = expressions[node].is_costly() &&
                   std::max(passes[0].size(), passes[1].size()) > 1;
  }
  return spills;
}

void StoreLongSums(const Graph& graph, NodeMap<bool>& stored) {
  NodeMap<std::vector<const Node*>> reads(graph);
  for (const Node* node : graph.nodes()) {
    std::vector<const Node*>& own = reads[node];
    for (const Node* input : node->inputs()) {
      const Node* base = ViewBase(input);
      if (!IsPointwise(*node) || base->type().tensor() == nullptr ||
          base->tensor().numel() != node->tensor().numel())
        continue;
      for (const Node* read : reads[base]) {
        if (own.size() <= kMostReadsToRepeat &&
            std::ranges::count(own, read) == 0)
          own.push_back(read);
      }
    }
    stored[node] |= own.size() > kMostReadsToRepeat && node->users().size() > 1;
    if (stored[node] ||
        (!IsPointwise(*node) && !HasKind(*node, OpKind::kIndexing)))
      own = {node};
  }
}

}  // namespace autochunk
