#ifndef AUTOCHUNK_CHUNKER_FACTOR_TANGENT_H_
#define AUTOCHUNK_CHUNKER_FACTOR_TANGENT_H_

#include <optional>

#include "chunker/context.h"
#include "chunker/phases.h"
#include "graph/graph.h"

namespace autochunk {

// If the excerpt waits for one scalar tangent and its results are linear in
// it, returns a copy that computes them with 1 in its place and multiplies them
// afterwards. Its gradients can then share a loop with its forward pass.
//
// Never in float16: a loss scale that prevents underflow comes with the
// tangent.
std::optional<Graph> FactorOutTangent(const Graph& graph, const Phases& phases,
                                      int64_t floor, const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_FACTOR_TANGENT_H_
