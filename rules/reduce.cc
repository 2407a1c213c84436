// Rules for reductions, and for ops that work along whole dims.

#include <algorithm>
#include <utility>

#include "graph/shapes.h"
#include "rules/families.h"

namespace autochunk {
namespace {

// dim=1 on a matrix is "ab->a", and chunks of b merge by `merge`.
SignatureRule Reduce(std::optional<Merge> merge) {
  return [merge](const Node& node) -> std::optional<Signature> {
    const Shape& shape = Self(node).shape;
    const std::vector<bool> reduced = ReducedDims(node).value();
    Signature signature;
    DimMap dims;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const int axis = signature.AddAxis(
          {shape[dim], reduced[dim] ? merge : Merge::kConcat});
      dims.push_back({axis});
      if (!reduced[dim]) {
        signature.result.push_back({axis});
      } else if (node.arg("keepdim").boolean()) {
        signature.result.emplace_back();
      }
    }
    signature.operands = {{&node.arg("self"), std::move(dims)}};
    return signature;
  };
}

// An index along one dim is the chunk's own plus its offset. An index into the
// flattened tensor is so only for chunks of the first dim, which is left out.
std::optional<Signature> ArgReduce(const Node& node) {
  const bool along_one_dim =
      std::ranges::count(ReducedDims(node).value(), true) == 1;
  std::optional<Signature> signature =
      Reduce(along_one_dim && !node.arg("dim").is_none()
                 ? std::optional(Merge::kIndexOfPrevious)
                 : std::nullopt)(node);
  for (Axis& axis : signature.value().axes)
    axis.is_positional = axis.merge != Merge::kConcat;
  return signature;
}

Node* EmitArgReduce(Builder& builder, Chunk chunk) {
  Node* index = builder.Add(std::move(chunk.call));
  return chunk.is_partial ? builder.Call("aten.add.Tensor",
                                         {index, builder.Size(chunk.offset)})
                          : index;
}

// A partial result is not rounded to half precision before it is accumulated.
Node* EmitWide(Builder& builder, Chunk chunk) {
  const TensorType& type = *chunk.call.type.tensor();
  if (chunk.is_partial && type.dtype == Self(chunk.whole).dtype &&
      AccumulatorType(type.dtype) != type.dtype) {
    chunk.arg("dtype") = AccumulatorType(type.dtype);
    chunk.call.type = Type();
  }
  return builder.Add(std::move(chunk.call));
}

// mean(cat(a, b)) = sum(a) / n + sum(b) / n, where n counts all elements.
Node* EmitMean(Builder& builder, Chunk chunk) {
  if (!chunk.is_partial) return builder.Add(std::move(chunk.call));
  const std::vector<bool> reduced = ReducedDims(chunk.whole).value();
  SymInt count = 1;
  Arguments dims;
  for (size_t dim = 0; dim < reduced.size(); ++dim) {
    if (!reduced[dim]) continue;
    count = count * Self(chunk.whole).shape[dim];
    dims.emplace_back(dim);
  }
  Node* sum = builder.Call(
      "aten.sum.dim_IntList",
      {chunk.arg("self"), Argument::List(dims), chunk.whole.arg("keepdim")},
      {{"dtype", AccumulatorType(chunk.whole.tensor().dtype)}});
  return builder.Call("aten.div.Tensor", {sum, builder.Size(count)});
}

}  // namespace

void AddReduceRules(RuleRegistry& rules) {
  rules.Add("aten.sum", {Reduce(Merge::kSum), {{0}}, EmitWide});
  rules.Add("aten.mean", {Reduce(Merge::kSum), {{0}}, EmitMean});
  rules.Add("aten.prod", {Reduce(Merge::kProduct), {}, EmitWide});
  AddAll(rules, "amax any max.default", {Reduce(Merge::kMax)});
  AddAll(rules, "all amin min.default", {Reduce(Merge::kMin)});
  rules.Add("aten.argmax", {ArgReduce,
                            {},
                            EmitArgReduce,
                            Ranking{"aten.amax.default", Merge::kMax}});
  rules.Add("aten.argmin", {ArgReduce,
                            {},
                            EmitArgReduce,
                            Ranking{"aten.amin.default", Merge::kMin}});
  // To cut a dim that one of these reduces, canonicalization has to write it
  // out.
  AddAll(rules,
         "logsumexp max.dim min.dim var.correction var.dim var_mean.correction "
         "kthvalue median.dim nanmedian.dim",
         {Reduce(std::nullopt)});

  AddAll(rules,
         "_log_softmax _softmax cummax cummin cumprod logcumsumexp sort topk",
         {internal::AlongDim});
  AddAll(rules, "_log_softmax_backward_data _softmax_backward_data cumsum",
         {internal::AlongDim, {{0}}});
}

}  // namespace autochunk
