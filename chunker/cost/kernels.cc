// The figures were measured with PyTorch 2.14 on a CPU, and 2.11 on an H200.

#include "chunker/cost/kernels.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "chunker/cost/tile_costs.h"
#include "chunker/support/onnx_runtime.h"
#include "graph/attention.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

constexpr double kPassesToRank = 14;
constexpr double kPassesToSort = 75;
// Attention's backward has five products where its forward has two.
constexpr double kAttentionBackward = 2.5;

double CountOf(const SymInt& size, const Sizes& sizes) {
  return static_cast<double>(size.Evaluate(sizes).value_or(0));
}

double AttentionFlops(const AttentionCall& call, const Sizes& sizes) {
  const Shape& keys = call.key->shape();
  const double forward = 4 * CountOf(call.query->tensor().numel(), sizes) *
                         CountOf(keys[keys.size() - 2], sizes);
  // A mask that has been surveyed is mostly causal.
  const bool skips_half =
      call.is_causal || (call.kernel.empty() && call.mask == nullptr);
  return forward * (skips_half ? 0.5 : 1) *
         (call.gradient == nullptr ? 1 : kAttentionBackward);
}

double AttentionWorkspace(const Node& node, const AttentionCall& call,
                          const Context& context) {
  const TensorType& query = call.query->tensor();
  SymInt bytes =
      node.spec().facts == nullptr ? 0 : node.spec().facts->workspace;
  // A mask of booleans becomes one of floats.
  if (call.mask != nullptr && !IsFloat(call.mask->tensor().dtype))
    bytes = bytes + call.mask->tensor().numel() * ItemSize(query.dtype);
  // On a GPU, backward adds up the queries' gradient in float32.
  if (call.gradient != nullptr && !IsCpu(query.device))
    bytes = bytes + query.numel() * ItemSize(DType::kF32);
  return CountOf(bytes, context.sizes);
}

bool IsConvolutionBackward(const Node& node) {
  return node.schema()->Position("grad_output").has_value();
}

const Node* ConvolutionOutput(const Node& node) {
  return IsConvolutionBackward(node) ? node.arg("grad_output").node() : &node;
}

int CountOfConvolutions(const Node& node) {
  if (!IsConvolutionBackward(node)) return 1;
  const Arguments& wanted = node.arg("output_mask").items();
  return (wanted[0].boolean() ? 1 : 0) + (wanted[1].boolean() ? 1 : 0);
}

double ConvolutionFlops(const Node& node, const Sizes& sizes) {
  const TensorType& weight = *node.arg("weight").tensor();
  const Node* side = node.arg("transposed").boolean() ? node.arg("input").node()
                                                      : ConvolutionOutput(node);
  return 2 * CountOf(side->tensor().numel(), sizes) *
         CountOf(Product({weight.shape.data() + 1, weight.shape.size() - 1}),
                 sizes) *
         CountOfConvolutions(node);
}

// On the CPU, PyTorch has oneDNN convolve only what it takes to be large, by
// four of the input's dims. Otherwise it first copies out every window.
double BytesOfColumns(const Node& node, const Context& context) {
  constexpr double kMostWithoutLibrary = 20480;
  const TensorType& input = *node.arg("input").tensor();
  const Shape& weight = node.arg("weight").tensor()->shape;
  auto count = [&](absl::Span<const SymInt> sizes) {
    return CountOf(Product(sizes), context.sizes);
  };
  const double batch = CountOf(input.shape[0], context.sizes);
  const bool is_small =
      batch == 1 && node.arg("groups").integer() == 1 &&
      std::min(count({weight.back()}), count({weight.end()[-2]})) <= 3 &&
      count(absl::MakeSpan(input.shape).subspan(0, 4)) <= kMostWithoutLibrary;
  if (!IsCpu(input.device) || !(is_small || input.dtype == DType::kF64))
    return 0;
  const Shape& side = node.arg("transposed").boolean()
                          ? input.shape
                          : ConvolutionOutput(node)->shape();
  const double window = count(absl::MakeSpan(weight).subspan(2));
  return window == 1 ? 0
                     : window * count({weight[1]}) * batch *
                           count(absl::MakeSpan(side).subspan(2)) *
                           static_cast<double>(ItemSize(input.dtype));
}

// The libraries work with the channels last, and so copy what is otherwise.
// Inductor lays out pictures that way itself.
double ConvolutionWorkspace(const Node& node, const Context& context) {
  const Node* input = node.arg("input").node();
  const TensorType& type = input->tensor();
  if (const double columns = BytesOfColumns(node, context); columns > 0)
    return columns;
  const auto weight =
      static_cast<double>(context.Bytes(node.arg("weight").node()));
  // What a loop is given may lie in any order, and one channel lies in both.
  const Node* base = ViewBase(input);
  const bool is_given =
      base->op() == Op::kPlaceholder && !base->tensor().strides;
  const bool is_laid_out =
      (context.target.fuses && type.rank() == 4 && !is_given) ||
      (type.strides && (*type.strides)[1] == 1);
  // Within a loop, the gradient is a slice of a longer one. Both are copied,
  // and then laid out for the library.
  if (IsConvolutionBackward(node) && IsCpu(type.device) && !type.strides &&
      context.target.fuses)
    return weight +
           2 * static_cast<double>(context.Bytes(input) +
                                   context.Bytes(ConvolutionOutput(node)));
  // Inductor lays a graph's input out by copying it.
  const bool is_copied = base->op() == Op::kPlaceholder &&
                         base->tensor().rank() == 4 && base->tensor().strides &&
                         (*base->tensor().strides)[1] != 1 &&
                         type.shape[1] != 1;
  if (is_laid_out && !(IsCpu(type.device) && type.shape[1] == 1))
    return weight + (is_copied ? static_cast<double>(context.Bytes(input)) : 0);
  // oneDNN takes channels in blocks.
  auto in_blocks = [&](const Node* value) {
    const double channels =
        std::max(CountOf(value->shape()[1], context.sizes), 1.0);
    const double block = IsCpu(type.device) && channels > 1 ? 16 : 1;
    return static_cast<double>(context.Bytes(value)) *
           std::ceil(channels / block) * block / channels;
  };
  const double in = in_blocks(input);
  const double out = in_blocks(ConvolutionOutput(node));
  return weight + (IsConvolutionBackward(node) ? in + out : std::max(in, out));
}

double BytesOfWidenedIndices(const Node& node, const Context& context) {
  double bytes = 0;
  for (const Node* input : node.inputs()) {
    const TensorType* type = input->type().tensor();
    if (type != nullptr && type->dtype == DType::kI32 &&
        input != node.inputs()[0])
      bytes += 2 * static_cast<double>(context.Bytes(input));
  }
  return bytes;
}

double DistanceWorkspace(const Node& node, const Context& context,
                         absl::FunctionRef<bool(const Node*)> is_dense) {
  double bytes = 0;
  for (const Node* input : node.inputs()) {
    if (input->type().tensor() != nullptr && !is_dense(input))
      bytes += static_cast<double>(context.Bytes(input));
  }
  // On a GPU, the backward stores each pair's gradient before it sums them.
  if (node.schema()->Position("cdist") && !IsCpu(node.tensor().device)) {
    bytes += static_cast<double>(context.Bytes(node.arg("cdist").node())) *
             CountOf(node.shape().back(), context.sizes);
  }
  return bytes;
}

// Whether a median is taken along a dim whose elements are adjacent.
bool IsAlongDenseDim(const Node& node, const TensorType& input) {
  if (node.args().size() < 2 || !node.args()[1].is_int()) return false;
  const absl::StatusOr<int> dim =
      WrapDim(node.args()[1].integer(), input.rank());
  if (!dim.ok() || input.rank() == 0) return false;
  return input.strides ? (*input.strides)[*dim] == 1 : *dim == input.rank() - 1;
}

// On the CPU, kthvalue reorders a copy of its operand, and indices with it.
double SelectionWorkspace(const Node& node, const Context& context) {
  const Node* input = node.inputs().empty() ? nullptr : node.inputs()[0];
  if (input == nullptr || input->type().tensor() == nullptr) return 0;
  const auto bytes = static_cast<double>(context.Bytes(input));
  if (Has(node, Trait::kFindsMedian))
    return IsAlongDenseDim(node, input->tensor()) ? 0 : bytes;
  if (!IsCpu(input->tensor().device)) return 0;
  return bytes + static_cast<double>(context.Numel(input)) *
                     static_cast<double>(ItemSize(DType::kI64));
}

}  // namespace

double KernelFlops(const Node& node, const Sizes& sizes) {
  if (const std::optional<AttentionCall> call = AsAttention(node))
    return AttentionFlops(*call, sizes);
  auto of_product = [&](const Node* left) {
    return 2 * static_cast<double>(node.type().Numel(sizes).value_or(0)) *
           CountOf(left->shape().back(), sizes);
  };
  if (Has(node, Trait::kMultipliesPacked) && !node.tags().opaque)
    return of_product(node.inputs()[0]);
  if (!IsUnderstood(node)) return 0;
  if (Has(node, Trait::kConvolves)) return ConvolutionFlops(node, sizes);
  return HasKind(node, OpKind::kMatmul)
             ? of_product(OperandsOfProduct(node).left)
             : 0;
}

double KernelPasses(const Node& node) {
  if (Has(node, Trait::kSorts)) return kPassesToSort;
  const bool selects = Has(node, Trait::kRanks) ||
                       Has(node, Trait::kFindsKth) ||
                       Has(node, Trait::kFindsMedian);
  return selects ? kPassesToRank : 0;
}

double KernelWorkspace(const Node& node, const Context& context,
                       absl::FunctionRef<bool(const Node*)> is_dense) {
  if (context.target.is_onnx_runtime) {
    const std::vector<int64_t> buffers = OrtTemporaries(node, context.sizes);
    return std::accumulate(buffers.begin(), buffers.end(), 0.0);
  }
  if (!context.target.has_workspaces) return 0;
  if (Has(node, Trait::kUpdates)) return BytesOfWidenedIndices(node, context);
  if (Has(node, Trait::kFindsKth) || Has(node, Trait::kFindsMedian))
    return SelectionWorkspace(node, context);
  if (node.schema() != nullptr && node.schema()->kind != OpKind::kKernel)
    return 0;
  if (const std::optional<AttentionCall> call = AsAttention(node))
    return AttentionWorkspace(node, *call, context);
  if (IsTiles(node)) return WorkspaceOfTiles(node, context);
  if (!IsUnderstood(node)) return 0;
  if (Has(node, Trait::kConvolves)) return ConvolutionWorkspace(node, context);
  if (Has(node, Trait::kSamplesGrid) && IsCpu(node.tensor().device)) {
    // It copies a gradient that has its channels last.
    const Node* gradient = node.arg("grad_output").node();
    const bool is_copied =
        !is_dense(gradient) ||
        (context.target.fuses && Has(*ViewBase(gradient), Trait::kConvolves));
    return is_copied ? static_cast<double>(context.Bytes(gradient)) : 0;
  }
  return Has(node, Trait::kMeasuresDistances)
             ? DistanceWorkspace(node, context, is_dense)
             : 0;
}

}  // namespace autochunk
