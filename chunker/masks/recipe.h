// How a mask is made from small values, and graphs that follow that recipe for
// a part of the mask or for a summary of it.

#ifndef AUTOCHUNK_CHUNKER_MASKS_RECIPE_H_
#define AUTOCHUNK_CHUNKER_MASKS_RECIPE_H_

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

struct MaskRecipe {
  std::vector<const Node*> steps;  // In order. The last is the mask.
  std::vector<Node*> operands;
  std::set<std::string> symbols;
  // Batch, heads, queries and keys, with 1 where the mask is only broadcast.
  Shape shape;
  // The same for recipes that give the same mask.
  std::string identity;
};

class MaskRecipes {
 public:
  MaskRecipes(const Graph& graph, const Context& context);

  // Absent unless the mask varies with both the query and the key, and is made
  // element by element from values that are much smaller.
  std::optional<MaskRecipe> Find(const Node* mask) const;

 private:
  const Context& context_;
  std::map<std::string, Node*> sources_;
  NodeMap<bool> is_generated_;  // From no tensor that is in memory.
};

// Both graphs take an unused size, as a loop's segments take an offset, and
// then their own sizes, the recipe's symbols and its operands.

// Its sizes are 2 more than the start, and the length, for the batch, the
// queries and the keys. It returns that part of the mask, with padded rows
// where kernels want that, to be written to a last input.
Graph TileGraph(const MaskRecipe& recipe);

// For each batch and query, it returns the first key that is not hidden, the
// end of those keys (or any greater number), whether the mask is 0 for all
// between, and whether it is so low for all keys that it swamps their scores.
Graph SpansGraph(const MaskRecipe& recipe);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_MASKS_RECIPE_H_
