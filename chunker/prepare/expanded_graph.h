// The graph that the pass works on, and the way back from it to the user's.

#ifndef AUTOCHUNK_CHUNKER_PREPARE_EXPANDED_GRAPH_H_
#define AUTOCHUNK_CHUNKER_PREPARE_EXPANDED_GRAPH_H_

#include <deque>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "chunker/report.h"
#include "chunker/support/context.h"
#include "graph/composites/decompose.h"

namespace autochunk {

// Has sizes computed from the inputs, and composite ops and the calls of
// partial_writes.h spelled out. A graph that needs none of that is not copied.
class ExpandedGraph {
 public:
  // Keeps a reference to `original`.
  ExpandedGraph(const Graph& original, const Context& context);

  const Graph& graph() const {
    return editable_ == nullptr ? original_ : *editable_;
  }
  Graph& Editable();

  // Puts the user's ops back into an edited graph(), wherever they fit.
  Graph Restore(Graph edited) &&;

  // The nodes of graph() that spell out one composite op together with `node`.
  std::vector<const Node*> SpelledWith(const Node* node) const;
  // Puts the user's ops back into a graph of copies of graph()'s nodes.
  Graph WithOriginalOps(Graph part) const;

  // Calls each part of a composite op by the name that the user knows.
  void UseOriginalNames(Report& report) const;

 private:
  const Graph& original_;
  std::optional<Graph> clone_;
  std::deque<Decomposition> steps_;  // Each refers to the one before it.
  Graph* editable_ = nullptr;
  // For the name of each part of a composite op, what that op became.
  absl::flat_hash_map<absl::string_view, const Expansion*> composites_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PREPARE_EXPANDED_GRAPH_H_
