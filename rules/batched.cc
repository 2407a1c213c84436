// Rules for ops that treat their leading dims as a batch: convolution, pooling,
// resampling, normalisation and distances.

#include <utility>
#include <vector>

#include "graph/ops/windows.h"
#include "graph/schema.h"
#include "rules/families.h"

namespace autochunk {
namespace {

// The first `count` dims are shared by all tensors but a weight and a bias.
// The first `batched` results have them too. Those after them are gradients of
// parameters: sums over the batch.
std::optional<Signature> Leading(const Node& node, int count, size_t batched) {
  const Shape& shape = node.arg(size_t{0}).tensor()->shape;
  Signature signature;
  const DimMap shared =
      internal::AddAxes(signature, {shape.begin(), shape.begin() + count});
  auto padded = [](DimMap dims, const Type& type) {
    dims.resize(type.tensor() == nullptr ? 0 : type.tensor()->rank());
    return dims;
  };
  for (const Parameter& parameter : node.schema()->parameters) {
    const Argument& operand = node.arg(parameter.name);
    if (operand.tensor() != nullptr && parameter.name != "weight" &&
        parameter.name != "bias")
      signature.operands.push_back(
          {&operand, padded(shared, operand.node()->type())});
  }
  const std::vector<Type>* elements = node.type().tuple();
  if (elements == nullptr) {
    signature.result = padded(shared, node.type());
    return signature;
  }
  for (size_t i = 0; i < elements->size(); ++i)
    signature.elements.push_back(
        padded(i < batched ? shared : DimMap(), (*elements)[i]));
  if (batched < elements->size()) {
    for (Axis& axis : signature.axes) axis.merge = Merge::kSum;
  }
  return signature;
}

constexpr size_t kAll = 3;

template <size_t kBatched>
std::optional<Signature> FirstDim(const Node& node) {
  return Leading(node, 1, kBatched);
}

std::optional<Signature> AllButSpatial(const Node& node) {
  return Leading(node, node.tensor().rank() - SpatialRank(node), kAll);
}

template <size_t kBatched>
std::optional<Signature> LayerNorm(const Node& node) {
  const int normalized =
      static_cast<int>(node.arg("normalized_shape").items().size());
  return Leading(node, node.arg("input").tensor()->rank() - normalized,
                 kBatched);
}

// Without groups, the channels of the result can be cut as well.
std::optional<Signature> Convolution(const Node& node) {
  Signature signature = Leading(node, 1, kAll).value();
  if (node.arg("groups").integer() != 1) return signature;
  const Factors channels =
      signature.result[1] = {signature.AddAxis({node.shape()[1]})};
  DimMap weight(node.shape().size());
  weight[node.arg("transposed").boolean() ? 1 : 0] = channels;
  signature.operands.push_back({&node.arg("weight"), std::move(weight)});
  if (!node.arg("bias").is_none())
    signature.operands.push_back({&node.arg("bias"), {channels}});
  return signature;
}

// A group norm is told the size of its batch.
Node* EmitGroupNorm(Builder& builder, Chunk chunk) {
  chunk.arg("N") = builder.Size(chunk.arg("input").node()->shape()[0]);
  return internal::EmitOnContiguous(builder, std::move(chunk));
}

}  // namespace

void AddBatchedRules(RuleRegistry& rules) {
  rules.Add("aten.convolution", {Convolution, {{0, 2}, {1, 2}}});
  rules.Add("aten.convolution_backward", {FirstDim<1>, {{0}}});

  AddAll(
      rules,
      "_adaptive_avg_pool2d _adaptive_avg_pool2d_backward _adaptive_avg_pool3d "
      "adaptive_avg_pool1d avg_pool1d avg_pool2d avg_pool2d_backward "
      "avg_pool3d avg_pool3d_backward max_pool3d_with_indices_backward "
      "max_pool2d_with_indices_backward reflection_pad1d reflection_pad2d "
      "reflection_pad3d "
      "replication_pad1d replication_pad2d replication_pad3d "
      "reflection_pad1d_backward reflection_pad2d_backward "
      "reflection_pad3d_backward "
      "replication_pad1d_backward replication_pad2d_backward "
      "replication_pad3d_backward "
      "upsample_bilinear2d "
      "upsample_bilinear2d.vec upsample_nearest2d upsample_nearest2d.vec",
      {AllButSpatial, {{0}}});
  AddAll(rules,
         "max_pool2d_with_indices max_pool3d_with_indices "
         "prims::_low_memory_max_pool_offsets_to_indices "
         "prims::_low_memory_max_pool_with_offsets",
         {AllButSpatial});
  rules.Add("aten.grid_sampler_2d", {Axes("nc__,nhw_->nchw"), {{0}}});
  rules.Add("aten.grid_sampler_2d_backward",
            {Axes("nchw,nc__,nhw_->nc__,nhw_"), {{0}}});
  rules.Add("aten.grid_sampler_3d", {Axes("nc___,ndhw_->ncdhw"), {{0}}});
  rules.Add("aten.grid_sampler_3d_backward",
            {Axes("ncdhw,nc___,ndhw_->nc___,ndhw_"), {{0}}});

  rules.Add("aten.native_layer_norm", {LayerNorm<kAll>});
  // PyTorch reads the saved statistics as if they were contiguous.
  rules.Add("aten.native_layer_norm_backward",
            {LayerNorm<1>, {{0}}, internal::EmitOnContiguous});
  rules.Add("aten.native_group_norm", {FirstDim<kAll>, {}, EmitGroupNorm});
  rules.Add("aten.native_group_norm_backward",
            {FirstDim<1>, {{0}}, EmitGroupNorm});

  rules.Add("aten._cdist_forward", {Axes("...p_,...r_->...pr")});
  rules.Add("aten._cdist_backward",
            {Axes("...pr,...p_,...r_,...pr->...p_"), {{0}}});
}

}  // namespace autochunk
