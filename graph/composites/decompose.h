// torch.export leaves ops such as `linear`, `einsum` and `cross_entropy_loss`
// whole. Each is a short formula in ops that have a schema, a rule and a
// kernel, so the pass and the executor work on a copy that spells them out.

#ifndef AUTOCHUNK_GRAPH_COMPOSITES_DECOMPOSE_H_
#define AUTOCHUNK_GRAPH_COMPOSITES_DECOMPOSE_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace autochunk {

// What became of one call.
struct Expansion {
  struct Piece {
    std::string name;
    std::string target;
    // The nodes of the source that its tensor arguments are, in order; null for
    // one that is no operand of the call.
    std::vector<const Node*> operands;
  };

  const Node* call = nullptr;
  std::vector<Piece> pieces;  // In the order they run.
  // The call, or the elements taken from its tuple, each with its piece.
  std::vector<std::pair<const Node*, size_t>> results;
  // It writes to its first argument, as the pieces do not.
  bool is_in_place = false;
};

// Refers to its source, which must outlive it. A result has the name of the
// value that it stands for, as have all nodes that were copied as they are.
struct Decomposition {
  Graph graph;
  std::vector<Expansion> expansions;
};

// What to spell out. Each may uncover more of those after it.
enum class Depth : uint8_t {
  kScopes,      // Blocks under torch.no_grad(), which export makes subgraphs.
  kComposites,  // And in-place ops whose write nothing can observe.
  kKernels,     // Fused kernels, which are only ever spelled out to run them.
};

// None if there is nothing to spell out. Calls for which `keeps` holds stay.
std::optional<Decomposition> Decompose(
    const Graph& source, Depth depth,
    const std::function<bool(const Node&)>& keeps = nullptr);

// `rewritten` is an edited copy of a decomposition's graph. Puts back each call
// whose pieces the edit has left alone.
Graph Recompose(const Graph& rewritten,
                const std::vector<Expansion>& expansions);

// As far down as it goes, loop bodies included.
Graph DecomposeFully(const Graph& graph);

// Has each loss and norm in half precision as what it means: computed in
// float32 and rounded once. That checks our formula for it, where running the
// formula on both sides would only repeat it.
Graph WithExactComposites(const Graph& graph);

// The type of a composite's result; unknown for any other node.
Type CompositeType(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_COMPOSITES_DECOMPOSE_H_
