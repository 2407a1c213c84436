// Graph walks. None recurses, so depth is no limit.

#ifndef AUTOCHUNK_GRAPH_WALK_H_
#define AUTOCHUNK_GRAPH_WALK_H_

#include <cstddef>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace autochunk {

// Visits `root` and what it depends on, each after its dependencies.
// `enter(item)` says whether to go into an item and must say so only once;
// `dependencies(item)` lists what it needs.
template <typename Item, typename Enter, typename Dependencies, typename Visit>
void PostOrder(Item root, const Enter& enter, const Dependencies& dependencies,
               const Visit& visit) {
  if (!enter(root)) return;
  std::vector<std::pair<Item, size_t>> stack = {{root, 0}};
  while (!stack.empty()) {
    auto& [item, next] = stack.back();
    const auto& needed = dependencies(item);
    if (next == needed.size()) {
      visit(item);
      stack.pop_back();
    } else if (const Item dependency = needed[next++]; enter(dependency)) {
      stack.emplace_back(dependency, 0);
    }
  }
}

// PostOrder over the inputs of nodes.
template <typename Enter, typename Visit>
void WalkInputs(const Node* root, const Enter& enter, const Visit& visit) {
  PostOrder(
      root, enter,
      [](const Node* node) -> const std::vector<Node*>& {
        return node->inputs();
      },
      visit);
}

// Marks the nodes for which `is_source` holds, and all that depend on them.
template <typename IsSource>
NodeMap<bool> Downstream(const Graph& graph, const IsSource& is_source) {
  NodeMap<bool> marked(graph);
  for (const Node* node : graph.nodes()) {
    marked[node] = is_source(*node);
    for (const Node* input : node->inputs())
      marked[node] = marked[node] || marked[input];
  }
  return marked;
}

// Marks a joint graph's backward part.
inline NodeMap<bool> DependingOnTangents(const Graph& graph) {
  return Downstream(graph, [](const Node& node) { return node.is_tangent(); });
}

// The graph's nodes, last first.
inline std::vector<Node*> Reversed(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  return {nodes.rbegin(), nodes.rend()};
}

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_WALK_H_
