// How a loop body runs under Inductor: matrix products and other library calls
// alternate with fused segments, and the large values between them live in a
// few buffers that are allocated once and overwritten where they can be.

#ifndef AUTOCHUNK_CHUNKER_COST_FUSION_H_
#define AUTOCHUNK_CHUNKER_COST_FUSION_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "chunker/support/context.h"
#include "graph/graph.h"
#include "graph/loop.h"

namespace autochunk {

// Whether a compiler computes the node within the kernels that use it.
bool IsFusible(const Node& node);

// Whether it is a library call, whose operands and result must be in memory.
bool IsLibraryCall(const Node& node);

// Whether a convolution reads the value. The libraries want its channels last,
// and with margins few such values are of one size, so it gets no buffer.
bool IsConvolved(const Node& node);

struct FusionPlan {
  // For each value that is in memory, when it is made. Even times are fused
  // segments and odd times runs of library calls. Other values are recomputed
  // by each segment that needs them.
  NodeMap<std::optional<int>> time;
  int end_time = 0;
  // By time, those values, in order.
  std::vector<std::vector<const Node*>> due;

  NodeMap<int> last_read;

  // The first value that each buffer holds, and each value's buffer.
  std::vector<const Node*> buffers;
  NodeMap<std::optional<size_t>> buffer;
  std::vector<bool> is_padded;  // By buffer: whether its rows are aligned.

  // For a value that goes straight into a result of the loop, which one.
  NodeMap<std::optional<size_t>> direct;
  std::vector<bool> is_written;  // By result: whether such a value does.
};

// The values that a call can write straight into result `index`: products, or a
// kernel's summary.
std::vector<const Node*> DirectValues(const Loop& loop, size_t index);

// The context's sizes are typical ones, with those of one chunk.
FusionPlan PlanFusion(const Loop& loop, const Context& context);

// What a call copies because it wants rows aligned, or not padded.
double BytesCopiedForRows(const Node& node, const Loop& loop,
                          const FusionPlan& plan, const Context& context);

// What one pass through the body holds in memory, at most.
double WorkspaceBytes(const Loop& loop, const FusionPlan& plan,
                      const Context& context);

// Visits `root` and the values that the segment at `time` computes for it, each
// after its inputs. `seen` keeps it from visiting any twice.
void WalkSegment(const FusionPlan& plan, const Node* root, int time,
                 NodeMap<bool>& seen,
                 absl::FunctionRef<void(const Node*)> visit);

// Whether a segment at `time` reads the value, rather than computing it.
bool IsSegmentInput(const FusionPlan& plan, const Node* node, int time);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_FUSION_H_
