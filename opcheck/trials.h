// What a rule claims about one call, as pairs of graphs that must agree. The
// chunked ones come from the rewriter that the pass uses.

#ifndef AUTOCHUNK_OPCHECK_TRIALS_H_
#define AUTOCHUNK_OPCHECK_TRIALS_H_

#include <memory>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "rules/registry.h"

namespace autochunk::opcheck {

// Both take the call's tensors, each narrowed from its start to the shape that
// it has under `sizes`, and then one input for each symbol.
struct Trial {
  std::string claim;  // "dim 0 of `x` in chunks of 2"
  std::shared_ptr<const Graph> expected;
  std::shared_ptr<const Graph> actual;
  Sizes sizes;
  // With less than all of its tensors, the call itself may be invalid.
  bool is_narrowed = false;
};

// `call` is a graph as Typed gives it.
struct Claims {
  const Graph& call;
  const RuleRegistry& rules;
  bool with_loops = false;  // Besides what they unroll to.

  // Chunked equals whole, on each axis that may be cut.
  std::vector<Trial> Chunking() const;
  // The same with that axis' size a symbol, at two values of it.
  std::vector<Trial> DynamicChunking() const;
  // f(s * x) = s * f(x) and f(x + y) = f(x) + f(y), for each linear set. They
  // need hold only where `expected` is finite.
  std::vector<Trial> Linearity() const;
};

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_TRIALS_H_
