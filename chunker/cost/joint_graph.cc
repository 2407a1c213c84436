#include "chunker/cost/joint_graph.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "chunker/support/call_text.h"
#include "graph/effects.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

NodeMap<const Node*> CommonSubexpressions(const Graph& graph,
                                          const NodeMap<bool>& is_gradient) {
  NodeMap<const Node*> same(graph);
  absl::flat_hash_map<std::string, const Node*> first;
  for (const Node* node : graph.nodes()) {
    same[node] = node;
    if (node->op() != Op::kCallFunction || is_gradient[node] ||
        node->tags().snapshot ||
        (MayHaveEffects(*node) && !node->tags().repeatable))
      continue;
    std::string call =
        CallText(*node, [&](const Node* input) { return same[input]->name(); });
    same[node] = first.try_emplace(std::move(call), node).first->second;
  }
  return same;
}

class Splitter {
 public:
  Splitter(const JointGraph& joint, const NodeMap<Keep>& keep)
      : joint_(joint),
        keep_(keep),
        nodes_(joint.graph().nodes()),
        position_(joint.graph()),
        in_backward_(joint.graph()),
        forward_(joint.graph()),
        backward_(joint.graph()) {
    for (size_t i = 0; i < nodes_.size(); ++i) position_[nodes_[i]] = i;
  }

  Schedule Run() && {
    for (const auto& [name, subgraph] : joint_.graph().subgraphs())
      schedule_.graph.AddSubgraph(name, subgraph);
    FindWhatBackwardNeeds();
    AddForward();
    AddBackward();
    schedule_.origin = NodeMap<const Node*>(schedule_.graph);
    schedule_.occasion = schedule_.origin;
    for (const Step& step : steps_) {
      schedule_.origin[step.node] = step.origin;
      schedule_.occasion[step.node] = step.occasion;
    }
    return std::move(schedule_);
  }

 private:
  struct Step {
    const Node* node;
    const Node* origin;
    const Node* occasion;
  };

  bool IsGradient(const Node* node) const { return joint_.is_gradient()[node]; }

  // Sizes cost nothing to save.
  bool IsHandedOver(const Node* node) const {
    return node->op() <= Op::kGetAttr || keep_[node] != Keep::kRecompute ||
           node->type().size() != nullptr;
  }

  void FindWhatBackwardNeeds() {
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) {
      const Node* node = *it;
      if (node->op() == Op::kOutput) continue;
      if (!IsGradient(node)) {
        if (!in_backward_[node]) continue;
        if (IsHandedOver(node)) {
          schedule_.saved.push_back(node);
          continue;
        }
        schedule_.recomputed.push_back(node);
      }
      for (const Node* input : node->inputs())
        in_backward_[joint_.Same(input)] = true;
    }
    std::ranges::reverse(schedule_.saved);
    std::ranges::reverse(schedule_.recomputed);
  }

  Node* Add(NodeSpec spec, const Node* origin, const Node* occasion) {
    Node* node = schedule_.graph.Add(std::move(spec));
    steps_.push_back({node, origin, occasion});
    return node;
  }

  Node* Copy(const Node* node, const NodeMap<Node*>& copies,
             const Node* occasion) {
    return Add(node->MapSlots([&](const Argument& slot) {
      return Argument(copies[joint_.Same(slot.node())]);
    }),
               node, occasion);
  }

  void AddForward() {
    NodeMap<bool> is_needed(joint_.graph());
    for (const Node* node : schedule_.saved) is_needed[node] = true;
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) {
      if (!is_needed[*it] && !joint_.IsForward(*it)) continue;
      is_needed[*it] = true;
      for (const Node* input : (*it)->inputs())
        is_needed[joint_.Same(input)] = true;
    }
    const Node* occasion = nodes_.front();
    for (const Node* node : nodes_) {
      if (node->op() == Op::kPlaceholder) {
        backward_[node] = forward_[node] = Copy(node, forward_, node);
      } else if (is_needed[node]) {
        if (joint_.IsForward(node)) occasion = node;
        forward_[node] = Copy(node, forward_, occasion);
      }
    }
    Arguments saved;
    for (const Node* node : schedule_.saved) {
      Node* value = forward_[node];
      if (keep_[node] == Keep::kSnapshot) {
        value = Add({.target = "autochunk.snapshot",
                     .args = {value},
                     .type = node->tensor().With(node->shape())},
                    node, occasion);
      }
      saved.emplace_back(backward_[node] = value);
    }
    schedule_.turn = Add({.target = "autochunk.turn", .args = std::move(saved)},
                         occasion, occasion);
  }

  void AddBackward() {
    NodeMap<bool> is_entered(joint_.graph());
    std::vector<const Node*> due;
    for (const Node* node : nodes_) {
      if (node->op() == Op::kOutput) {
        Add(node->MapSlots([&](const Argument& slot) {
          const Node* result = joint_.Same(slot.node());
          return Argument(IsGradient(result) ? backward_[result]
                                             : forward_[result]);
        }),
            node, node);
      }
      if (!IsGradient(node) || node->op() == Op::kOutput ||
          node->op() == Op::kPlaceholder)
        continue;
      due = {node};
      for (size_t next = 0; next < due.size(); ++next) {
        for (const Node* given : due[next]->inputs()) {
          const Node* input = joint_.Same(given);
          if (backward_[input] == nullptr &&
              !std::exchange(is_entered[input], true))
            due.push_back(input);
        }
      }
      std::ranges::sort(due, {},
                        [&](const Node* each) { return position_[each]; });
      for (const Node* each : due)
        backward_[each] = Copy(each, backward_, node);
    }
  }

  const JointGraph& joint_;
  const NodeMap<Keep>& keep_;
  std::vector<Node*> nodes_;
  NodeMap<size_t> position_;
  NodeMap<bool> in_backward_;
  NodeMap<Node*> forward_;  // The copies in each pass.
  NodeMap<Node*> backward_;
  std::vector<Step> steps_;
  Schedule schedule_;
};

}  // namespace

JointGraph::JointGraph(const Graph& graph, NodeMap<bool> is_gradient)
    : graph_(graph),
      is_gradient_(std::move(is_gradient)),
      same_(CommonSubexpressions(graph, is_gradient_)),
      is_forward_(graph) {
  for (const Node* node : Reversed(graph)) {
    const bool is_output = node->op() == Op::kOutput;
    if (!is_output && !is_gradient_[node] && same_[node] == node &&
        (node->tags().snapshot ||
         (node->users().empty() && MayHaveEffects(*node))))
      is_forward_[node] = true;
    if (!is_output && !is_forward_[node]) continue;
    for (const Node* input : node->inputs())
      is_forward_[same_[input]] |= !is_gradient_[input];
  }
}

Schedule JointGraph::Split(const NodeMap<Keep>& keep) const {
  return Splitter(*this, keep).Run();
}

}  // namespace autochunk
