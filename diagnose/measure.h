#ifndef AUTOCHUNK_DIAGNOSE_MEASURE_H_
#define AUTOCHUNK_DIAGNOSE_MEASURE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/tensor.h"

namespace autochunk {

struct Measurement {
  std::vector<Tensor> outputs;
  int64_t peak_bytes = 0;  // Beyond the inputs, outputs included.
  double seconds = 0;
};

// Fails, with the figure, if the inputs and the predicted peak together are
// more than the machine has free, or if the executor cannot run the graph.
absl::Status CheckRunnable(const Graph& graph, const Sizes& sizes);

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    const std::vector<Tensor>& inputs);

// On RandomInputs.
absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    uint64_t seed);

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_MEASURE_H_
