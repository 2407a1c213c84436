// Chooses which of the values that backward needs are not saved, but computed
// again. It starts from what the partitioner would save, and gives up first
// what frees the most bytes for its time. Values that are alike in both, as
// those of equal layers are, are tried together.

#ifndef AUTOCHUNK_CHUNKER_RECOMPUTE_RECOMPUTER_H_
#define AUTOCHUNK_CHUNKER_RECOMPUTE_RECOMPUTER_H_

#include <vector>

#include "chunker/cost/costs.h"
#include "chunker/cost/joint_graph.h"
#include "chunker/cost/liveness.h"
#include "chunker/support/context.h"

namespace autochunk {

class Recomputer {
 public:
  // Keeps references to both.
  Recomputer(const Graph& graph, const Context& context);

  // Recomputes more until the peak is at most `bytes`, or nothing lowers it.
  // Returns where it began, and each step.
  std::vector<RecomputeStep> Lower(double bytes);

  // The values that the partitioner would have saved, and that are not now.
  std::vector<const Node*> Dropped() const;

  // A copy of the graph, with tags that make the partitioner do as chosen.
  Graph Tagged() const;

 private:
  struct State {
    NodeMap<Keep> keep;
    MemoryProfile memory;
    double peak = 0;
  };

  struct Move {
    double bytes = 0;  // That are saved less.
    double seconds = 0;
  };

  State StateOf(NodeMap<Keep> keep) const;
  State Without(const std::vector<const Node*>& values) const;
  RecomputeStep CurrentStep() const;
  Move Price(const Node* value, const NodeMap<bool>& is_at_hand) const;
  // The saved values that are best to give up next.
  std::vector<const Node*> BestGroup() const;
  // Gives up as few of them as get to `bytes`, earliest first, or else all.
  bool TryDropping(std::vector<const Node*> values, double bytes,
                   bool may_chain);

  const Context& context_;
  JointGraph joint_;
  NodeMap<Keep> least_;
  NodeMap<double> seconds_;
  NodeMap<bool> has_failed_;
  std::vector<const Node*> first_saved_;
  double first_seconds_ = 0;
  State state_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_RECOMPUTE_RECOMPUTER_H_
