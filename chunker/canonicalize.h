// Rewrites an excerpt into the forms that are easiest to cut. Its inputs and
// results keep their order, shapes and dtypes.

#ifndef AUTOCHUNK_CHUNKER_CANONICALIZE_H_
#define AUTOCHUNK_CHUNKER_CANONICALIZE_H_

#include <cstdint>

#include "chunker/boundary.h"
#include "chunker/context.h"
#include "graph/graph.h"

namespace autochunk {

// Removes no-op views and common subexpressions, writes out reductions that
// cannot merge, turns one-hot scatters into comparisons, and computes on
// matrices where it can.
void Canonicalize(Graph& graph, int64_t floor, const Context& context);

// The steps of Canonicalize. Each returns a replacement for `node`, built in
// front of it, or null.
Node* SimplifyView(Builder& builder, Node& node);
Node* SimplifyOverwrite(Builder& builder, Node& node);
Node* DecomposeReduction(Builder& builder, Node& node, const Context& context);
Node* WidenScan(Builder& builder, Node& node);
Node* FlattenRows(Builder& builder, Node& node);
Node* SimplifyRowLookup(Builder& builder, Node& node);
Node* SimplifyOneHot(Builder& builder, Node& node, const RuleRegistry& rules);

// Moves slices off large values onto the small ones that they are made from,
// and the zero padding that is a slice's gradient past the ops that use it:
//
//   (h @ w)[:-1]   =  h[:-1] @ w
//   pad(g) @ w     =  pad(g @ w)
//   pad(g).T @ h   =  g.T @ h[:-1]
//
// Returns whether there was any to move.
bool MoveSlices(Graph& graph, int64_t floor, const Boundary& boundary,
                const Context& context);

// Computes the large values behind a transposed operand a second time, so that
// `x + x.T` can be cut. Canonicalize would merge them again. Returns whether
// there was any.
bool SeparateTransposes(Graph& graph, int64_t floor, const Boundary& boundary,
                        const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_CANONICALIZE_H_
