#include "chunker/cost/spills.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "graph/device.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// Inductor's realize_reads_threshold.
constexpr size_t kMostReadsToRepeat = 4;
// With their indices and weights, this many taps of a filter pass its
// realize_cpu_acc_reads_threshold, and so their sum is stored.
constexpr int kTapsPerPart = 4;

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

// `node` or the reshape of it that a convolution in 2 dims reads; else null.
const Node* AsConvolvedPicture(const Node& node) {
  for (const Node* user : node.users()) {
    if (Has(*user, Trait::kConvolves) && node.tensor().rank() == 4 &&
        user->arg("input").node() == &node)
      return &node;
    if (!IsReshape(*user)) continue;
    if (const Node* picture = AsConvolvedPicture(*user)) return picture;
  }
  return nullptr;
}

// The most lookups in one operand that the kernel for `node` does.
int CountOfTaps(const Node& node, const NodeMap<bool>& stored) {
  int most = 0;
  std::map<const Node*, int> taps;
  std::set<const Node*> seen;
  WalkInputs(
      &node,
      [&](const Node* each) {
        if (!seen.insert(each).second || each->type().tensor() == nullptr ||
            each->shape() != node.shape() || (each != &node && stored[each]))
          return false;
        if (HasKind(*each, OpKind::kIndexing) && !each->inputs().empty())
          most = std::max(most, ++taps[each->inputs()[0]]);
        return IsPointwise(*each);
      },
      [](const Node*) {});
  return most;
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

double BytesBeforeLayout(const Node& node, const NodeMap<bool>& stored,
                         const Context& context) {
  const TensorType* type = node.type().tensor();
  if (type == nullptr || !IsCpu(type->device)) return 0;
  const Node* picture = AsConvolvedPicture(node);
  if (picture == nullptr) return 0;
  // Inductor drops a clone, such as the one that a pixel shuffle ends with.
  const Node* computed = &node;
  if (Has(node, Trait::kClones) && IsReshape(*node.inputs()[0]))
    computed = node.inputs()[0]->inputs()[0];
  // What is computed in another shape is stored in that first.
  const bool is_reshaped = computed->shape() != picture->shape() &&
                           IsPointwise(*computed) &&
                           (computed == &node || !stored[computed]);
  const int copies =
      is_reshaped ? 1
                  : std::max(CountOfTaps(node, stored) / kTapsPerPart - 1, 0);
  return copies * static_cast<double>(context.Bytes(&node));
}

}  // namespace autochunk
