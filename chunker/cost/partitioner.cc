// The rules are those of torch/_functorch/partitioners.py, for 2.11 to 2.16.

#include "chunker/cost/partitioner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "chunker/cost/min_cut.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// An op that shrinks its operands more than this is not repeated.
constexpr int64_t kMostShrinking = 4;
// A value weighs this much more for each op between it and backward.
constexpr double kWeightPerStep = 1.1;
constexpr int kMostSteps = 100;

class Partitioner {
 public:
  Partitioner(const JointGraph& joint, const Context& context)
      : joint_(joint),
        context_(context),
        nodes_(joint.graph().nodes()),
        users_(joint.graph()),
        position_(joint.graph()),
        is_cheap_(joint.graph()),
        is_read_whole_(joint.graph()),
        steps_to_backward_(joint.graph()),
        first_barrier_(joint.graph()) {
    std::erase_if(nodes_,
                  [&](const Node* node) { return joint.Same(node) != node; });
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      position_[nodes_[i]] = i;
      is_cheap_[nodes_[i]] = IsCheap(*nodes_[i]);
      for (const Node* input : nodes_[i]->inputs())
        users_[joint.Same(input)].push_back(nodes_[i]);
    }
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) LookAhead(*it);
  }

  NodeMap<Keep> Run() const {
    const Graph& graph = joint_.graph();
    // Cutting the edge from a node's first vertex to its second saves it.
    auto in = [](const Node* node) {
      return 2 * static_cast<size_t>(node->id());
    };
    auto out = [&](const Node* node) { return in(node) + 1; };
    MinCut cut(2 * graph.id_limit());
    for (const Node* node : nodes_) {
      if (node->op() == Op::kOutput) continue;
      if (joint_.is_gradient()[node] || node->tags().recomputed) {
        cut.AddSink(in(node));
        continue;
      }
      if (joint_.IsForward(node) && MustNotRepeat(*node))
        cut.AddSource(in(node));
      cut.AddEdge(in(node), out(node), Weight(*node));
      for (const Node* user : users_[node])
        cut.AddEdge(out(node), in(user), MinCut::kUncuttable);
    }
    const std::vector<bool> is_before = std::move(cut).Solve();
    NodeMap<Keep> keep(graph, Keep::kRecompute);
    for (const Node* node : nodes_) {
      if (is_before[in(node)] && !is_before[out(node)])
        keep[node] = Keep::kSave;
    }
    return keep;
  }

 private:
  static constexpr int kNever = std::numeric_limits<int>::max();

  static bool IsView(const Node& node) { return ViewBase(&node) != &node; }

  static bool IsCheap(const Node& node) {
    if (node.schema() == nullptr) return node.tags().pointwise;
    return node.schema()->kind <= OpKind::kReduction &&
           !Has(node, Trait::kNeverRepeated) && !Has(node, Trait::kScatters);
  }

  bool Fuses(const Node* value, const Node* user) const {
    return Has(*user, Trait::kConcatenates) ||
           (is_cheap_[value] && is_cheap_[user]);
  }

  void LookAhead(const Node* node) {
    int steps = joint_.IsForward(node) ? kMostSteps : 0;
    first_barrier_[node] = kNever;
    for (const Node* user : users_[node]) {
      if (user->op() == Op::kOutput) continue;
      steps = std::min(steps, steps_to_backward_[user] + 1);
      // The front end has what a loop reads in forward saved, too.
      is_read_whole_[node] |= (!joint_.IsForward(user) && !Fuses(node, user)) ||
                              Iterates(*user) ||
                              (IsView(*user) && is_read_whole_[user]);
      if (joint_.IsForward(user)) {
        first_barrier_[node] = std::min(
            first_barrier_[node],
            Fuses(node, user) ? first_barrier_[user] : position_[user]);
      }
    }
    steps_to_backward_[node] = steps;
  }

  // As the sum of a residual connection does: it reads a value that has fed a
  // library call in the meantime.
  bool ReadsFromAfar(const Node& node) const {
    return std::ranges::any_of(node.inputs(), [&](const Node* given) {
      const Node* input = joint_.Same(given);
      return Fuses(input, &node) && first_barrier_[input] < position_[&node];
    });
  }

  bool MustNotRepeat(const Node& node) const {
    if (node.op() != Op::kCallFunction || IsView(node) ||
        node.type().size() != nullptr)
      return false;
    if (node.tags().saved || node.tags().snapshot) return true;
    if (IsTupleElement(node)) return false;
    int64_t read = 0;
    for (const Node* input : node.inputs())
      read += context_.Bytes(input) / kMostShrinking;
    return !is_cheap_[&node] || is_read_whole_[&node] ||
           context_.Bytes(&node) < read || ReadsFromAfar(node);
  }

  double Weight(const Node& node) const {
    if (node.type().tuple() != nullptr || IsView(node))
      return MinCut::kUncuttable;
    const bool is_stored_anyway = std::ranges::any_of(
        users_[&node], [&](const Node* user) { return !Fuses(&node, user); });
    // Whole numbers, so that flows cancel exactly.
    return 1 + std::floor(static_cast<double>(context_.Bytes(&node)) *
                          std::pow(kWeightPerStep,
                                   std::max(steps_to_backward_[&node], 1)) *
                          (is_stored_anyway ? 1 : 2));
  }

  const JointGraph& joint_;
  const Context& context_;
  std::vector<Node*> nodes_;  // Without common subexpressions, as are these:
  NodeMap<std::vector<const Node*>> users_;
  NodeMap<int> position_;
  NodeMap<bool> is_cheap_;
  NodeMap<bool> is_read_whole_;  // By a library call in backward.
  NodeMap<int> steps_to_backward_;
  // The position of the first library call that fused ops lead to from it.
  NodeMap<int> first_barrier_;
};

}  // namespace

NodeMap<Keep> KeptByPartitioner(const JointGraph& joint,
                                const Context& context) {
  return Partitioner(joint, context).Run();
}

}  // namespace autochunk
