#include "chunker/cost/time_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/bytes.h"
#include "chunker/cost/fusion.h"
#include "chunker/cost/kernels.h"
#include "chunker/cost/liveness.h"
#include "chunker/cost/tile_costs.h"
#include "chunker/support/onnx_runtime.h"
#include "chunker/tiles/updates.h"
#include "graph/device.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// What an element of index_put costs on the CPU, beyond Inductor's own form.
constexpr double kOpsToPut = 24;
// glibc's largest M_MMAP_THRESHOLD.
constexpr double kMostRecycledBytes = 32 << 20;
// Faulting a buffer in takes as long as this many passes over it.
constexpr double kPassesToFaultIn = 8;

bool CountsFreshPages(const Target& target) {
  return !target.fuses && !target.is_onnx_runtime;
}

// Whether it runs as an aligned product and a tail.
bool IsSplitProduct(const Node& node, const Context& context) {
  auto is_unaligned = [&](const Node* operand) {
    const TensorType* type = operand->type().tensor();
    if (type == nullptr || type->rank() < 2 ||
        !type->shape.back().is_constant())
      return false;
    const int64_t bytes = type->shape.back().value() * ItemSize(type->dtype);
    return bytes % 16 != 0 &&
           bytes >= 4 * context.target.ProfileOf(node.tensor()).row_alignment;
  };
  return HasKind(node, OpKind::kMatmul) &&
         (is_unaligned(&node) ||
          std::ranges::any_of(node.inputs(), [&](const Node* input) {
            return is_unaligned(ViewBase(input));
          }));
}

// Whether it merges dims of a chunk that lies in several pieces, and so copies.
bool GathersInput(const Node& node, const Loop& loop) {
  if (!IsReshape(node) || node.inputs()[0]->op() != Op::kPlaceholder)
    return false;
  const Node* input = node.inputs()[0];
  const std::vector<Node*> parameters = loop.body->inputs();
  const std::optional<int> dim =
      loop.slices[std::ranges::find(parameters, input) - parameters.begin() -
                  Loop::kLeadingInputs];
  return dim && node.tensor().rank() < input->tensor().rank() &&
         Product(absl::MakeSpan(input->shape()).first(*dim)) != 1;
}

double NodeSeconds(const Node& node, bool is_stored, const Context& context) {
  const TensorType* type = node.type().leading_tensor();
  if (node.op() != Op::kCallFunction || type == nullptr ||
      (HasKind(node, OpKind::kView) &&
       !(context.target.is_onnx_runtime && is_stored)) ||
      IsLoop(node))
    return 0;
  if (IsTiles(node)) return SecondsOfTiles(node, context);
  const DeviceProfile& device = context.target.ProfileOf(*type);
  if (UpdatedTiles(node) != nullptr) return device.launch;
  const double arithmetic =
      static_cast<double>(context.Numel(&node)) / device.element_ops;
  if (!is_stored) return arithmetic;
  const bool is_fused = context.target.fuses && IsFusible(node);
  double traffic =
      static_cast<double>(context.Bytes(&node)) * (is_fused ? 2 : 1);
  for (const Node* input : node.inputs()) {
    if (!is_fused && !Has(*input, Trait::kBroadcasts))
      traffic += static_cast<double>(
          context.Bytes(HasKind(node, OpKind::kView) ? &node : input));
  }
  if (const double passes = KernelPasses(node); passes > 0)
    traffic += passes * static_cast<double>(context.Bytes(node.inputs()[0]));
  const double flops = KernelFlops(node, context.sizes);
  if (flops == 0)
    return device.launch + arithmetic + traffic / device.bandwidth;
  return device.launch + flops / device.FlopsIn(type->dtype) +
         traffic / device.bandwidth;
}

// A product's result is not stored if its kernel goes on, but costs as much.
NodeMap<double> SecondsInOnnxRuntime(const Graph& graph,
                                     const Context& context) {
  const NodeMap<OrtStorage> storage = OrtStorages(graph);
  NodeMap<double> seconds(graph);
  for (const Node* node : graph.nodes()) {
    if (storage[node] == OrtStorage::kFolded) continue;
    const bool is_stored = storage[node] != OrtStorage::kNone ||
                           KernelFlops(*node, context.sizes) > 0;
    seconds[node] = NodeSeconds(*node, is_stored, context);
  }
  return seconds;
}

NodeMap<double> SecondsButForLoops(const Graph& graph, const Context& context) {
  if (context.target.is_onnx_runtime)
    return SecondsInOnnxRuntime(graph, context);
  const bool is_eager = !context.target.fuses;
  const NodeMap<bool> stored =
      is_eager ? NodeMap<bool>() : StoredDespiteFusion(graph, context.target);
  NodeMap<double> seconds(graph);
  for (const Node* node : graph.nodes())
    seconds[node] = NodeSeconds(
        *node, is_eager || !IsFusible(*node) || stored[node], context);
  return seconds;
}

// A loop's library calls run as they are, where Inductor would have fitted them
// to their operands. Copying unaligned rows takes twice as long as others.
double SecondsOfCopies(const Loop& loop, const Context& context) {
  if (!context.target.fuses) return 0;
  const FusionPlan plan = PlanFusion(loop, context);
  double seconds = 0;
  for (const Node* node : loop.body->nodes()) {
    if (!IsLibraryCall(*node) || node->type().leading_tensor() == nullptr)
      continue;
    double traffic = 4 * BytesCopiedForRows(*node, loop, plan, context);
    if (Has(*node, Trait::kUpdates) && IsFusible(*node->inputs()[0]))
      traffic += 2 * static_cast<double>(context.Bytes(node));
    const DeviceProfile& device = context.target.ProfileOf(node->tensor());
    if (IsCpu(node->tensor().device) && Has(*node, Trait::kConvolves))
      traffic +=
          2 * KernelWorkspace(*node, context, [](const Node*) { return true; });
    if (IsCpu(node->tensor().device) && Has(*node, Trait::kUpdates) &&
        node->schema()->Position("values"))
      seconds +=
          kOpsToPut *
          static_cast<double>(context.Numel(node->arg("values").node())) /
          device.element_ops;
    seconds += traffic / device.bandwidth;
  }
  return seconds;
}

// Of one chunk, with those of its merges.
double SecondsOfNodes(const Loop& loop, int64_t size, const Context& context) {
  const Sizes sizes = loop.SizesOfChunk(context.sizes, 0, size);
  const Context inner = context.At(sizes);
  double seconds =
      SecondsOutsideLoops(*loop.body, inner) + SecondsOfCopies(loop, inner);
  const Arguments results = loop.body->results();
  const Type merged = loop.ResultType();
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* result = results[i].node();
    const DType dtype = result->tensor().dtype;
    const bool accumulates = loop.results[i].merge != Merge::kConcat;
    const int64_t products = std::ssize(
        context.target.fuses ? DirectValues(loop, i) : loop.DirectProducts(i));
    // Read and written once more, less the write that a direct product saves.
    const int64_t item_bytes =
        (2 * ItemSize((*merged.tuple())[i].tensor()->dtype) -
         (products == 0 ? 0 : ItemSize(dtype) * (accumulates ? 1 : 2))) *
        std::max<int64_t>(products, 1);
    const DeviceProfile& device = context.target.ProfileOf(result->tensor());
    seconds += device.launch + static_cast<double>(inner.Numel(result)) *
                                   static_cast<double>(item_bytes) /
                                   device.bandwidth;
  }
  return seconds;
}

const DeviceProfile& DeviceOf(const Loop& loop, const Context& context) {
  return context.target.ProfileOf(loop.values[0]->tensor());
}

// Whether it is compiled, for a device that runs behind the host.
bool IsIssuedByHost(const Loop& loop, const Context& context) {
  return context.target.fuses && DeviceOf(loop, context).host_call > 0;
}

double LaunchesPerChunk(const Loop& loop, const Context& context) {
  const Sizes sizes = loop.SizesOfChunk(
      context.sizes, 0, loop.extent.Evaluate(context.sizes).value());
  const Context inner = context.At(sizes);
  const FusionPlan plan = PlanFusion(loop, inner);
  size_t calls = std::ranges::count(plan.is_written, false);
  // A segment has about one kernel for each size among its results.
  std::set<std::pair<int, int64_t>> kernels;
  for (const Node* node : loop.body->nodes()) {
    if (IsLibraryCall(*node)) ++calls;
    if (IsSplitProduct(*node, context)) ++calls;
    if (GathersInput(*node, loop)) ++calls;
    // A second kernel merges the summaries of a row's parts.
    if (IsTiles(*node) && !Tiles::Of(*node).value().identities.empty()) ++calls;
    if (const int time = plan.time[node].value_or(1); time % 2 == 0)
      kernels.emplace(time, inner.Numel(node));
  }
  return static_cast<double>(calls + kernels.size());
}

}  // namespace

double SecondsOutsideLoops(const Graph& graph, const Context& context,
                           const std::vector<const Node*>& recomputed) {
  const NodeMap<double> each = SecondsButForLoops(graph, context);
  double seconds = 0;
  for (const Node* node : graph.nodes()) seconds += each[node];
  // The partitioner's own repeats are fused, and next to free.
  for (const Node* node : recomputed)
    seconds += node->tags().recomputed ? each[node] : 0;
  return seconds;
}

NodeMap<double> SecondsByNode(const Graph& graph, const Context& context) {
  NodeMap<double> seconds = SecondsButForLoops(graph, context);
  for (const Node* node : graph.nodes()) {
    if (!IsLoop(*node)) continue;
    const Loop loop = Loop::Of(*node).value();
    const int64_t extent = loop.extent.Evaluate(context.sizes).value_or(1);
    const int64_t size =
        std::clamp<int64_t>(loop.chunk_size.Evaluate(context.sizes).value_or(1),
                            1, std::max<int64_t>(extent, 1));
    seconds[node] = static_cast<double>(CeilDiv(extent, size)) *
                    ChunkTimes(loop, context).OnDevice(size);
  }
  return seconds;
}

ChunkTimes::ChunkTimes(const Loop& loop, const Context& context)
    : loop_(loop), context_(context) {
  if (IsIssuedByHost(loop, context))
    launches_ = LaunchesPerChunk(loop, context);
}

double ChunkTimes::OnDevice(int64_t size) const {
  if (!launches_) return SecondsOfNodes(loop_, size, context_);
  // A segment's values share kernels, which a node by itself does not show.
  DeviceProfile device = DeviceOf(loop_, context_);
  const double launch = std::exchange(device.launch, 0);
  Context without_launches = context_;
  without_launches.target.device = &device;
  return SecondsOfNodes(loop_, size, without_launches) + launch * *launches_;
}

double ChunkTimes::OnHost() const {
  return DeviceOf(loop_, context_).host_call * launches_.value_or(0);
}

FreshPages FreshPagesOf(const MemoryProfile& memory, const Context& context) {
  FreshPages pages;
  if (!CountsFreshPages(context.target)) return pages;
  for (const MemoryProfile::Allocation& buffer : memory.allocations) {
    const TensorType* type = buffer.node->type().leading_tensor();
    if (buffer.bytes <= kMostRecycledBytes || type == nullptr ||
        !IsCpu(type->device))
      continue;
    pages.seconds += kPassesToFaultIn * buffer.bytes /
                     context.target.ProfileOf(*type).bandwidth;
    pages.share = std::min(pages.share, kMostRecycledBytes / buffer.bytes);
  }
  return pages;
}

FreshPages FreshPagesPerChunk(const Loop& loop, int64_t size,
                              const Context& context) {
  if (!CountsFreshPages(context.target)) return {};
  const Sizes sizes = loop.SizesOfChunk(context.sizes, 0, size);
  const Context inner = context.At(sizes);
  return FreshPagesOf(ProfileMemory(*loop.body, inner), inner);
}

double MatmulFlops(const Graph& graph, const Sizes& sizes) {
  double flops = 0;
  for (const Node* node : graph.nodes()) {
    if (HasKind(*node, OpKind::kMatmul)) flops += KernelFlops(*node, sizes);
    if (IsTiles(*node)) flops += FlopsOfTiles(*node, sizes);
    if (!IsLoop(*node)) continue;
    const Loop loop = Loop::Of(*node).value();
    flops += MatmulFlops(
        *loop.body,
        loop.SizesOfChunk(sizes, 0, loop.extent.Evaluate(sizes).value_or(0)));
  }
  return flops;
}

}  // namespace autochunk
