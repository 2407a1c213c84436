// Rules for ops that treat their leading dims as a batch: convolution, pooling,
// resampling and normalisation. They have no schema, so their arguments are
// read by position and their types are taken as declared.

#include <algorithm>
#include <vector>

#include "rules/families.h"

namespace autochunk {
namespace {

// The first `count` dims are shared by the result and the first `operands`
// arguments, or those of them that are tensors.
std::optional<Signature> Leading(const Node& node, int64_t count,
                                 size_t operands) {
  if (count < 1 || count > node.tensor().rank() || node.args().empty() ||
      node.args()[0].tensor() == nullptr)
    return std::nullopt;
  const Shape batch(node.shape().begin(), node.shape().begin() + count);
  Signature signature;
  const DimMap shared = internal::AddAxes(signature, batch);
  auto padded = [&](const TensorType& type) {
    DimMap dims = shared;
    dims.resize(type.rank());
    return dims;
  };
  signature.result = padded(node.tensor());
  for (size_t i = 0; i < std::min(operands, node.args().size()); ++i) {
    const TensorType* type = node.args()[i].tensor();
    if (type == nullptr) continue;
    if (type->rank() < count ||
        !std::equal(batch.begin(), batch.end(), type->shape.begin()))
      return std::nullopt;
    signature.operands.push_back({&node.args()[i], padded(*type)});
  }
  return signature;
}

SignatureRule AllButLast(int spatial) {
  return [spatial](const Node& node) -> std::optional<Signature> {
    for (const auto& [name, argument] : node.kwargs()) {
      if (argument.tensor() != nullptr) return std::nullopt;
    }
    return Leading(node, node.tensor().rank() - spatial, node.args().size());
  };
}

std::optional<Signature> LayerNorm(const Node& node) {
  if (node.args().size() < 2 || !node.args()[1].is_sequence())
    return std::nullopt;
  return Leading(node,
                 node.tensor().rank() - std::ssize(node.args()[1].items()), 1);
}

std::optional<Signature> Distances(const Node& node) {
  static const auto* const kByRank =
      new std::vector<SignatureRule>{Axes("p_,r_->pr"), Axes("bp_,br_->bpr")};
  const size_t index = node.shape().size() - 2;
  return index < kByRank->size() ? (*kByRank)[index](node) : std::nullopt;
}

}  // namespace

void AddBatchedRules(RuleRegistry& rules) {
  rules.Add("aten.convolution",
            {[](const Node& node) { return Leading(node, 1, 1); }, {{0, 2}}});
  rules.Add("aten.grid_sampler_2d", {[](const Node& node) {
              return node.args().size() < 2 ? std::nullopt
                                            : Leading(node, 1, 2);
            }});
  rules.Add("aten.native_layer_norm", {LayerNorm});
  rules.Add("aten._cdist_forward", {Distances});
  AddAll(rules,
         "adaptive_avg_pool1d avg_pool1d reflection_pad1d replication_pad1d",
         {AllButLast(1), {{0}}});
  AddAll(rules,
         "_adaptive_avg_pool2d _adaptive_avg_pool2d_backward avg_pool2d "
         "avg_pool2d_backward "
         "max_pool2d_with_indices_backward reflection_pad2d replication_pad2d "
         "upsample_bilinear2d upsample_nearest2d",
         {AllButLast(2), {{0}}});
  AddAll(rules,
         "_adaptive_avg_pool3d avg_pool3d reflection_pad3d replication_pad3d",
         {AllButLast(3), {{0}}});
  rules.Add("aten.max_pool2d_with_indices", {AllButLast(2)});
  rules.Add("aten.max_pool3d_with_indices", {AllButLast(3)});
}

}  // namespace autochunk
