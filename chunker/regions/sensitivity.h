// Two computations of one value may differ in the last place. Most ops pass
// such a difference on, as small as it was. A few can tell: `x == amax(x)`
// holds nowhere, and `sqrt(x - amin(x))` is NaN, unless both saw the same bits
// of x.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_SENSITIVITY_H_
#define AUTOCHUNK_CHUNKER_REGIONS_SENSITIVITY_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/graph.h"

namespace autochunk {

// A node that has a jump or a pole, and the floats that it has it in. Any op
// that is not known to be smooth counts.
struct Tell {
  const Node* node;
  std::vector<const Node*> operands;

  bool ReadsAny(const NodeMap<bool>& marked) const;
};

// The output is one too, in the results that `is_sensitive_result` marks.
std::vector<Tell> FindTells(const Graph& graph,
                            const std::vector<bool>& is_sensitive_result = {});

// Marks the floats whose last place may reach a tell. A matrix product mixes
// too many for any one to be found again.
NodeMap<bool> FeedingTells(const Graph& graph, const std::vector<Tell>& tells);

// Marks the sources, and the floats that their last place may reach other than
// through a node that `stops` it.
NodeMap<bool> CarryingBitsOf(
    const Graph& graph, absl::FunctionRef<bool(const Node*)> is_source,
    absl::FunctionRef<bool(const Node*)> stops = [](const Node*) {
      return false;
    });

// Whether computing `value` and the large values behind it a second time could
// make the two computations meet in a tell. What passes through a node that is
// `harmless` does not count.
bool WouldMeetItself(const Node* value, const NodeMap<bool>& large,
                     const std::vector<Tell>& tells,
                     absl::FunctionRef<bool(const Node*)> is_harmless);

// Pins each large value that meets something picked from it in a tell, if two
// fused kernels could compute it differently. They can: a lookup calls the
// scalar form of a function and a pass over a row the vector form, a product
// fuses with the subtraction after it, and half precision is only rounded when
// it is stored. So are the small values that it is made from, such as a row's
// norm, which a loop that computes them has to hand on to the later ones.
void PinValuesThatMeetThemselves(Graph& graph, const NodeMap<bool>& large,
                                 const std::vector<Tell>& tells);
bool IsPinned(const Node& node);

// Whether the node's bits may depend on the shapes that it is computed in: on
// the order of a sum, or on whether an element is in a vector or in the tail.
bool RoundsByShape(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_SENSITIVITY_H_
