// What rounding may do, by the narrowest float type that a result was computed
// in. Every comparison of results, also in Python, reads this table.

#ifndef AUTOCHUNK_DIAGNOSE_TOLERANCES_H_
#define AUTOCHUNK_DIAGNOSE_TOLERANCES_H_

#include <array>

#include "graph/graph.h"

namespace autochunk {

struct Tolerance {
  DType dtype;
  double whole;    // The L2 norm of the error, over that of the result.
  double element;  // The error of any one element, over the largest element.
};

// From the finest to the coarsest.
inline constexpr auto kTolerances = std::to_array<Tolerance>({
    {DType::kF64, 1e-9, 1e-9},
    {DType::kF32, 1e-4, 1e-4},
    {DType::kF16, 4e-3, 5e-3},
    {DType::kBF16, 2e-2, 4e-2},
});

inline Tolerance Coarser(const Tolerance& so_far, DType dtype) {
  for (const Tolerance& row : kTolerances) {
    if (row.dtype == dtype && row.whole > so_far.whole) return row;
  }
  return so_far;
}

inline Tolerance ToleranceOf(const Graph& graph) {
  Tolerance tolerance = kTolerances[0];
  for (const Node* node : graph.nodes()) {
    if (const TensorType* type = node->type().leading_tensor())
      tolerance = Coarser(tolerance, type->dtype);
  }
  return tolerance;
}

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_TOLERANCES_H_
