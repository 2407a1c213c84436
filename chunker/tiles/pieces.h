// A kernel's tile cannot straddle the seam of a concatenation. But
//
//   f(cat(a, b))   = cat(f(a), f(b))
//   sum(cat(a, b)) = sum(a) + sum(b)
//
// so what follows from one can be computed piece by piece. That covers a
// softmax over a positive and many negatives, or over scores and a sink.

#ifndef AUTOCHUNK_CHUNKER_TILES_PIECES_H_
#define AUTOCHUNK_CHUNKER_TILES_PIECES_H_

#include <cstdint>
#include <optional>

#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk::tiling {

// A copy of `form` in which the values of more than `floor` elements that are
// joined or padded stay in pieces. None if it has no such value, or if an op
// cannot be cut at a seam.
std::optional<Graph> InPieces(const Graph& form, int64_t floor,
                              const Context& context);

}  // namespace autochunk::tiling

#endif  // AUTOCHUNK_CHUNKER_TILES_PIECES_H_
