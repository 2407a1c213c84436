// The geometry of convolution and pooling, shared by inference and executor.

#ifndef AUTOCHUNK_GRAPH_OPS_WINDOWS_H_
#define AUTOCHUNK_GRAPH_OPS_WINDOWS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

// A window that slides along one dim.
struct Window {
  SymInt size;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  // From its first element to its last.
  SymInt span() const { return (size - 1) * dilation + 1; }
  // Where its element `tap` lies at step `step`, which may be in the padding.
  int64_t At(int64_t step, int64_t tap) const {
    return step * stride - padding + tap * dilation;
  }
};

// How many trailing dims a call works on: 2 for aten.avg_pool2d. If its op's
// name does not say, its `kernel_size` does.
int SpatialRank(const Node& node);

// An argument that has one value for each of `rank` dims, or one for all.
absl::StatusOr<std::vector<int64_t>> PerDim(const Node& node,
                                            absl::string_view name, int rank,
                                            int64_t least);

// One for each spatial dim of a pooling op or a convolution, or their backward.
absl::StatusOr<std::vector<Window>> WindowsOf(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_OPS_WINDOWS_H_
