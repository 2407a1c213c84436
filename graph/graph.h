// The IR: a list of nodes in the order they run, modelled on torch.fx.

#ifndef AUTOCHUNK_GRAPH_GRAPH_H_
#define AUTOCHUNK_GRAPH_GRAPH_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

class Graph {
 public:
  using Subgraphs =
      std::map<std::string, std::shared_ptr<const Graph>, std::less<>>;

  Graph() = default;
  // Nodes move with their graph and keep their addresses.
  Graph(Graph&& other) noexcept { *this = std::move(other); }
  Graph& operator=(Graph&& other) noexcept;

  // The same nodes under the same names, with `sizes` put for their symbols.
  Graph Clone(const Sizes& sizes = {}) const;
  Graph CloneWith(const Bindings& bindings) const;

  // Inserts a node in front of `before`, or at the end.
  Node* Add(NodeSpec spec, Node* before = nullptr);
  Node* AddInput(std::string name, Type type);
  // Ends the graph by returning the tuple `results`.
  Node* AddOutput(Arguments results);

  // For a graph that is built as an edited copy of `other`: from now on, only a
  // node that asks for one of its names gets it. So it is with the names that
  // `other` has reserved, which its own source may have had.
  void ReserveNamesOf(const Graph& other);
  bool IsUsedOrReserved(const std::string& name) const {
    return by_name_.contains(name) || reserved_.contains(name);
  }
  // The names that the graph makes up from now on begin with this.
  void set_name_prefix(std::string prefix) { name_prefix_ = std::move(prefix); }
  // `name` is a wish, as in a NodeSpec.
  void Rename(Node* node, std::string name);

  // Requires that nothing uses `node`.
  void Erase(Node* node);
  // Erases what has neither users nor effects; returns whether there was any.
  bool EliminateDeadCode();

  // A snapshot, so a loop over it may add and erase nodes.
  std::vector<Node*> nodes() const;
  std::vector<Node*> inputs() const;
  // The nodes that were added since id_limit() was `id`, oldest first.
  std::vector<Node*> NodesSince(size_t id) const;
  // Null while the graph is incomplete.
  Node* output() const;
  // What the graph returns, with nested containers flattened.
  Arguments results() const;
  Node* Find(absl::string_view name) const;

  size_t size() const { return by_name_.size(); }
  // Greater than the id of any node.
  size_t id_limit() const { return nodes_.size(); }

  // Nested graphs are immutable. A get_attr node names one as its target.
  const Subgraphs& subgraphs() const { return subgraphs_; }
  const Graph* FindSubgraph(absl::string_view name) const;
  // Returns the name it was given, which is `name` unless that is taken.
  std::string AddSubgraph(const std::string& name,
                          std::shared_ptr<const Graph> subgraph);

 private:
  std::string UniqueName(const NodeSpec& spec);

  std::vector<std::unique_ptr<Node>> nodes_;  // By id; null once erased.
  Node* first_ = nullptr;
  Node* last_ = nullptr;
  absl::flat_hash_map<absl::string_view, Node*> by_name_;
  absl::flat_hash_map<std::string, int> last_suffix_;
  absl::flat_hash_set<std::string> reserved_;
  std::string name_prefix_;
  Subgraphs subgraphs_;
};

// A value for each node that a graph has when the map is made.
template <typename T>
class NodeMap {
 public:
  NodeMap() = default;
  explicit NodeMap(const Graph& graph, const T& initial = T())
      : cells_(graph.id_limit(), Cell{initial}) {}

  T& operator[](const Node* node) { return cells_[node->id()].value; }
  const T& operator[](const Node* node) const { return at(node); }
  const T& at(const Node* node) const { return cells_[node->id()].value; }

 private:
  struct Cell {  // Keeps std::vector<bool> away.
    T value;
  };
  std::vector<Cell> cells_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_GRAPH_H_
