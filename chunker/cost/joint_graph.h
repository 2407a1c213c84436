// PyTorch's partitioner splits a joint graph into a forward and a backward one.
// Backward gets each forward value that it needs by having it saved, or by
// computing it again, just before its first use. What is in memory follows from
// that split, and not from the joint graph's own order.

#ifndef AUTOCHUNK_CHUNKER_COST_JOINT_GRAPH_H_
#define AUTOCHUNK_CHUNKER_COST_JOINT_GRAPH_H_

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace autochunk {

// How backward gets a value, if it needs it.
enum class Keep : uint8_t {
  kRecompute,
  kSave,
  kSnapshot,  // A copy of it is saved.
};

// What runs, in order.
struct Schedule {
  Graph graph;
  // For each of its nodes, the joint graph's node that it computes, and the one
  // in whose time it runs.
  NodeMap<const Node*> origin;
  NodeMap<const Node*> occasion;
  // It stands between forward and backward, and reads all that is saved.
  Node* turn = nullptr;
  // Of the joint graph, in order: what backward reads of forward, and what it
  // computes although that depends on no gradient.
  std::vector<const Node*> saved;
  std::vector<const Node*> recomputed;
};

class JointGraph {
 public:
  // `is_gradient` marks all that depends on a tangent. Keeps a reference to
  // `graph`.
  JointGraph(const Graph& graph, NodeMap<bool> is_gradient);

  const Graph& graph() const { return graph_; }
  const NodeMap<bool>& is_gradient() const { return is_gradient_; }

  // The first node that computes the same. The partitioner keeps only that one.
  const Node* Same(const Node* node) const { return same_[node]; }

  // Whether a result of forward, or an effect in it, needs the node.
  bool IsForward(const Node* node) const { return is_forward_[node]; }

  Schedule Split(const NodeMap<Keep>& keep) const;

 private:
  const Graph& graph_;
  NodeMap<bool> is_gradient_;
  NodeMap<const Node*> same_;
  NodeMap<bool> is_forward_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_JOINT_GRAPH_H_
