// Whether two runs gave the same, element by element.

#ifndef AUTOCHUNK_OPCHECK_AGREEMENT_H_
#define AUTOCHUNK_OPCHECK_AGREEMENT_H_

#include <optional>
#include <string>
#include <vector>

#include "diagnose/tolerances.h"
#include "graph/graph.h"
#include "runtime/tensor.h"

namespace autochunk::opcheck {

// What rounding may do, by the narrowest float type among the graph's values.
inline double ToleranceFor(const Graph& graph) {
  return ToleranceOf(graph).element;
}
double ToleranceFor(const std::vector<Tensor>& tensors);

// "f32[2, 3]"
std::string TypeOf(const Tensor& tensor);

// The first difference in number, dtype, shape or value. Integers must be
// equal. Floats must be within `tolerance` of the largest expected element, or
// of 1, so that a sum that cancels is no false alarm. Where `expected` is not
// finite they must be equal too, unless `only_finite`.
std::optional<std::string> Disagreement(const std::vector<Tensor>& expected,
                                        const std::vector<Tensor>& actual,
                                        double tolerance,
                                        bool only_finite = false);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_AGREEMENT_H_
