#include "graph/traits.h"

#include <limits>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

using TraitTable = absl::flat_hash_map<std::string, uint64_t>;

uint64_t Bit(Trait trait) { return uint64_t{1} << static_cast<int>(trait); }

TraitTable MakeTraitTable() {
  using enum Trait;
  TraitTable table;
  auto add = [&](Trait trait, absl::string_view names) {
    AC_CHECK(static_cast<int>(trait) < std::numeric_limits<uint64_t>::digits);
    for (const std::string& name : QualifiedOpNames(names)) {
      AC_CHECK(trait >= kReadsStorage || FindSchema(name) != nullptr);
      table[name] |= Bit(trait);
    }
  };
  add(kSmooth,
      "_to_copy abs add addcmul asinh atan celu clamp clamp_max clamp_min clip "
      "clone copy cos cosh elu erf erfc exp exp2 expm1 fill fmax fmin gelu "
      "gelu_backward hardsigmoid hardswish hardtanh hypot isfinite isinf isnan "
      "isneginf isposinf leaky_relu lerp logaddexp logaddexp2 masked_fill "
      "max.other maximum min.other minimum mish mul nan_to_num "
      "native_dropout_backward neg positive relu relu6 rsub selu sigmoid "
      "sigmoid_backward silu silu_backward sin sinh softplus softshrink square "
      "sub tanh tanh_backward where prims::abs prims::convert_element_type "
      "prims::fma prims::maximum prims::minimum");
  add(kSmoothIfPositive,
      "div log log10 log1p log2 pow reciprocal rsqrt sqrt true_divide xlogy");
  add(kSelects,
      "_to_copy amax amin clone max.default max.dim min.default min.dim sort "
      "topk where prims::convert_element_type");
  add(kCompares, "eq ge gt le lt ne");
  add(kSearches, "bucketize.Tensor");
  add(kDivides, "div true_divide");
  add(kRaisesToPower, "pow");
  add(kAlwaysPositive, "_softmax exp exp2 sigmoid softplus");
  add(kKeepsPositive,
      "_to_copy add amax amin clone cumsum div gather log1p mean mul "
      "reciprocal rsqrt sqrt sum prims::convert_element_type");
  add(kConverts, "_to_copy copy prims::convert_element_type");
  add(kClones, "clone");
  add(kMayChangeNothing,
      "_to_copy add cat clone constant_pad_nd copy div mul pow repeat "
      "slice_scatter "
      "sub prims::convert_element_type");
  add(kBroadcasts, "expand");
  add(kMayCopy, "contiguous reshape");
  add(kFills, "full");
  add(kReadsOnlyType, "full_like");
  add(kConcatenates, "cat");
  add(kAdds, "add");
  add(kPutsSlice, "select_scatter slice_scatter");
  add(kScatters, "scatter.src scatter.value scatter_add");
  add(kUpdates,
      "_unsafe_index_put index_put scatter.src scatter.value scatter_add "
      "scatter_reduce");
  add(kEmbeds, "embedding");
  add(kNeverRepeated,
      "_unsafe_index cat constant_pad_nd embedding flip repeat select_scatter "
      "slice_scatter prims::rev");
  add(kRunsInKernel,
      "_unsafe_masked_index_put_accumulate "
      "prims::_low_memory_max_pool_offsets_to_indices "
      "prims::_low_memory_max_pool_with_offsets");
  add(kConvolves, "convolution convolution_backward");
  add(kMeasuresDistances, "_cdist_backward _cdist_forward");
  add(kSamplesGrid, "grid_sampler_2d_backward");
  add(kRanks, "topk");
  add(kSorts, "sort");
  add(kReadsStorage, "as_strided as_strided.default");
  add(kDrawsInKernel, "rand.default randn.default");
  add(kFindsKth, "kthvalue.default");
  add(kFindsMedian,
      "median.default median.dim nanmedian.default nanmedian.dim");
  add(kMultipliesPacked,
      "onnx::MatMulInteger.default onnx::MatMulNBits.default");
  return table;
}

}  // namespace

bool Has(const Node& node, Trait trait) {
  static const auto* const kTable = new auto(MakeTraitTable());
  const bool by_target = trait >= Trait::kReadsStorage;
  if (!by_target && node.schema() == nullptr) return false;
  const auto found =
      kTable->find(by_target ? node.target() : node.schema()->name);
  return found != kTable->end() && (found->second & Bit(trait)) != 0;
}

bool IsSlowFunction(const Node& node) {
  return HasKind(node, OpKind::kPointwise) &&
         node.schema()->result_type == ResultType::kFloat &&
         !Has(node, Trait::kDivides);
}

ProductOperands OperandsOfProduct(const Node& node) {
  const size_t first = node.schema()->Position("beta") ? 1 : 0;
  return {first == 0 ? nullptr : node.arg(size_t{0}).node(),
          node.arg(first).node(), node.arg(first + 1).node()};
}

}  // namespace autochunk
