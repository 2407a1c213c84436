#include "chunker/ordering.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

// For each node, the first that may share storage with it. An unknown op may
// return a view of its first argument.
NodeMap<const Node*> Storages(const Graph& graph, const Context& context) {
  NodeMap<const Node*> storage(graph);
  for (const Node* node : graph.nodes()) {
    const bool may_alias =
        HasKind(*node, OpKind::kView) || context.HasEffects(node);
    storage[node] = may_alias && !node->inputs().empty()
                        ? storage[node->inputs()[0]]
                        : node;
  }
  return storage;
}

}  // namespace

Ordering FindOrdering(const Graph& graph, const Regions& regions,
                      const std::vector<Excerpt>& excerpts,
                      const Context& context) {
  Ordering ordering{NodeMap<std::vector<const Node*>>(graph),
                    std::vector<const Node*>(excerpts.size())};
  const NodeMap<const Node*> storage = Storages(graph, context);
  const std::vector<Node*> nodes = graph.nodes();

  absl::flat_hash_map<const Node*, std::vector<const Node*>>
      writers;  // By storage.
  const Node* last_effect = nullptr;
  for (const Node* node : nodes) {
    if (!context.HasEffects(node)) continue;
    if (last_effect != nullptr) ordering.after[node].push_back(last_effect);
    last_effect = node;
    for (const Node* written : WrittenInputs(*node)) {
      std::vector<const Node*>& list = writers[storage[written]];
      if (list.empty() || list.back() != node) list.push_back(node);
    }
  }
  if (writers.empty()) return ordering;

  absl::flat_hash_map<const Node*, size_t>
      passed;  // Writers so far, by storage.
  for (const Node* node : nodes) {
    for (const Node* input : node->inputs()) {
      const auto found = writers.find(storage[input]);
      if (found == writers.end()) continue;
      const std::vector<const Node*>& list = found->second;
      size_t& next = passed[found->first];
      while (next < list.size() &&
             regions.position[list[next]] < regions.position[node])
        ++next;
      if (next > 0) ordering.after[node].push_back(list[next - 1]);
      if (next < list.size() && list[next] != node)
        ordering.after[list[next]].push_back(node);
    }
  }

  // A region reads its inputs again for as long as it has results to give.
  for (size_t index = 0; index < excerpts.size(); ++index) {
    const Excerpt& excerpt = excerpts[index];
    const std::vector<const Node*>& own = regions.list[index].nodes;
    for (const auto* touched : {&excerpt.inputs, &own}) {
      for (const Node* node : *touched) {
        const auto found = writers.find(storage[node]);
        if (found == writers.end()) continue;
        const Node* first = found->second.front();
        if (regions.position[first] < regions.position[own.back()]) {
          ordering.disturbed_by[index] = first;
        } else {
          ordering.after[first].insert(ordering.after[first].end(),
                                       excerpt.results.begin(),
                                       excerpt.results.end());
        }
      }
    }
  }
  return ordering;
}

}  // namespace autochunk
