// Which values of a graph may share memory, and which nodes may write to it.

#ifndef AUTOCHUNK_GRAPH_STORAGES_H_
#define AUTOCHUNK_GRAPH_STORAGES_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace autochunk {

// Values fall into classes, and two that may overlap are in the same one. So
// are all inputs, since a caller may pass views of one tensor.
class Storages {
 public:
  // `has_effects` may know better than MayHaveEffects that an op has none.
  Storages(const Graph& graph,
           absl::FunctionRef<bool(const Node*)> has_effects);

  int ClassOf(const Node* value) const { return classes_[value]; }
  // Whether the memory may be an input's.
  bool IsExternal(const Node* value) const {
    return ClassOf(value) == kExternal;
  }

  // The nodes that may write to the value's class, in order.
  const std::vector<const Node*>& WritersOf(const Node* value) const;
  // Barriers count as writing to everything, but are listed only here.
  const std::vector<const Node*>& barriers() const { return barriers_; }

  // The nearest writer or barrier on that side of `place`, or null.
  const Node* WriterBefore(const Node* value, const Node* place) const;
  const Node* WriterAfter(const Node* value, const Node* place) const;
  // The first one after `from` if that comes before `to`, or null.
  const Node* WriterBetween(const Node* value, const Node* from,
                            const Node* to) const;

 private:
  static constexpr int kExternal = 0;

  NodeMap<int> classes_;
  NodeMap<int> positions_;
  absl::flat_hash_map<int, std::vector<const Node*>> writers_;  // By class.
  std::vector<const Node*> barriers_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_STORAGES_H_
