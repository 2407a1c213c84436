// Do two graphs compute the same?

#ifndef AUTOCHUNK_DIAGNOSE_COMPARE_H_
#define AUTOCHUNK_DIAGNOSE_COMPARE_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/inputs.h"

namespace autochunk {

struct Comparison {
  bool agree = false;
  // The worst relative L2 error of an output.
  double error = 0;
  // "all 3 outputs agree ...", or which one does not and by how much.
  std::string summary;
};

// Runs both on the same random inputs. Integers must be equal; floats must be
// finite in the same places, and close by a tolerance that follows from the
// narrowest float type in `first`. Fails if either cannot be run, or if an
// output has no finite element to compare.
//
// `shared` names inputs of `first` that are not to be random. `own` names
// inputs of `second` for which it has other tensors, such as its own weights.
absl::StatusOr<Comparison> CompareGraphs(const Graph& first,
                                         const Graph& second,
                                         const Sizes& sizes, uint64_t seed = 0,
                                         const GivenInputs& shared = {},
                                         const GivenInputs& own = {});

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_COMPARE_H_
