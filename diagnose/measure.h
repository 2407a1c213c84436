#ifndef AUTOCHUNK_DIAGNOSE_MEASURE_H_
#define AUTOCHUNK_DIAGNOSE_MEASURE_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/inputs.h"
#include "runtime/tensor.h"

namespace autochunk {

struct Measurement {
  std::vector<Tensor> outputs;
  int64_t peak_bytes = 0;  // Beyond the inputs, outputs included.
  double seconds = 0;
};

// The graph as the executor takes it: composite ops are spelled out, and each
// tensor attribute is an input, "self.NAME", after the others. The functions
// below do this themselves.
Graph Runnable(const Graph& graph);

// Fails, with the figure, if the inputs and the predicted peak together are
// more than the machine has free, or if the executor cannot run the graph.
absl::Status CheckRunnable(const Graph& graph, const Sizes& sizes);

absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    const std::vector<Tensor>& inputs);

// On RandomInputs.
absl::StatusOr<Measurement> Measure(const Graph& graph, const Sizes& sizes,
                                    uint64_t seed,
                                    const GivenInputs& given = {});

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_MEASURE_H_
