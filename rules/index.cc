// Rules for lookups, scatters, joins and padding.

#include <algorithm>
#include <utility>

#include "graph/indexing.h"
#include "graph/shapes.h"
#include "rules/families.h"

namespace autochunk {
namespace {

using internal::AddAxes;
using internal::Aligned;
using internal::AlongDim;
using internal::BroadcastDims;

// The index's dims cut freely. The dim that is looked up in is summed over:
// each chunk gives the elements that it has, and zero for the others.
std::optional<Signature> Gather(const Node& node) {
  const TensorType& self = Self(node);
  if (self.rank() == 0 || self.rank() != node.tensor().rank())
    return std::nullopt;
  const int dim = DimOf(node, self.rank());
  Signature signature =
      Aligned(node, std::vector<bool>(self.rank()), /*broadcasts=*/false);
  signature.axes[dim].merge = Merge::kConcat;
  const int looked_up =
      signature.AddAxis({self.shape[dim], Merge::kSum, /*is_positional=*/true});
  std::ranges::find(signature.operands, &node.arg("self"),
                    &Signature::Operand::slot)
      ->dims[dim] = {looked_up};
  return signature;
}

Node* EmitGather(Builder& builder, Chunk chunk) {
  if (!chunk.is_partial) return builder.Add(std::move(chunk.call));
  auto compare = [&](const char* op, Node* x, const SymInt& bound) {
    return builder.Call(op, {x, builder.Size(bound)});
  };
  auto within = [&](Node* x, const SymInt& size) {
    return builder.Call(
        "aten.logical_and.default",
        {compare("aten.ge.Scalar", x, 0), compare("aten.lt.Scalar", x, size)});
  };
  const TensorType& self = Self(chunk.whole);
  Node* index = chunk.arg("index").node();
  Node* local =
      builder.Call("aten.sub.Tensor", {index, builder.Size(chunk.offset)});
  Node* here = within(local, chunk.size);
  // An index that no chunk has stays out of range, so it is still an error.
  Node* elsewhere = builder.Call(
      "aten.logical_xor.default",
      {within(index, self.shape[DimOf(chunk.whole, self.rank())]), here});
  chunk.arg("index") = builder.Where(
      elsewhere, builder.Full(index->tensor().With(Shape()), 0), local);
  Node* zero = builder.Full(self.With(Shape()), 0);
  return builder.Where(here, builder.Add(std::move(chunk.call)), zero);
}

std::optional<Signature> SameRankAlongDim(const Node& node) {
  for (const Node* input : node.inputs()) {
    if (input->type().tensor() != nullptr &&
        input->tensor().rank() != node.tensor().rank())
      return std::nullopt;
  }
  return AlongDim(node);
}

std::optional<Signature> Embedding(const Node& node) {
  Signature signature;
  const DimMap dims = signature.result = AddAxes(signature, node.shape());
  signature.operands = {{&node.arg("weight"), {{}, dims.back()}},
                        {&node.arg("indices"), {dims.begin(), dims.end() - 1}}};
  return signature;
}

std::optional<Signature> IndexSelect(const Node& node) {
  if (node.tensor().rank() == 0 || node.arg("index").tensor()->rank() != 1)
    return std::nullopt;
  Signature signature;
  DimMap self = signature.result = AddAxes(signature, node.shape());
  const DimMap index = {
      std::exchange(self[DimOf(node, node.tensor().rank())], {})};
  signature.operands = {{&node.arg("self"), self}, {&node.arg("index"), index}};
  return signature;
}

// Binds `self` and `indices`, and returns the dims of `self[indices]`.
DimMap BindIndexing(const Node& node, const Indexing& indexing,
                    Signature& signature) {
  DimMap dims = AddAxes(signature, indexing.shape);
  DimMap self(Self(node).shape.size());
  for (size_t dim = 0; dim < dims.size(); ++dim) {
    if (const std::optional<int> source = indexing.sources[dim])
      self[*source] = dims[dim];
  }
  signature.operands = {{&node.arg("self"), self}};
  const DimMap up_to_indices(
      dims.begin(), dims.begin() + indexing.first + indexing.index_rank);
  for (const Argument& index : node.arg("indices").items()) {
    if (!index.is_none())
      signature.operands.push_back(
          {&index, BroadcastDims(index, up_to_indices)});
  }
  return dims;
}

std::optional<Signature> Index(const Node& node) {
  if (HasMaskIndex(node)) return std::nullopt;
  Signature signature;
  signature.result = BindIndexing(node, IndexingOf(node).value(), signature);
  return signature;
}

// The dims that are not indexed cut freely. So do those of the indices if
// values are accumulated: then the chunks' results add up.
std::optional<Signature> IndexPut(const Node& node) {
  if (HasMaskIndex(node)) return std::nullopt;
  const Indexing indexing = IndexingOf(node).value();
  if (node.arg("values").tensor()->shape.size() > indexing.shape.size())
    return std::nullopt;
  const bool masked = node.Is("aten._unsafe_masked_index_put_accumulate");
  Signature signature;
  const DimMap dims = BindIndexing(node, indexing, signature);
  signature.result = signature.operands[0].dims;
  signature.operands.push_back(
      {&node.arg("values"), BroadcastDims(node.arg("values"), dims)});
  if (masked)
    signature.operands.push_back(
        {&node.arg("mask"), BroadcastDims(node.arg("mask"), dims)});
  const bool adds = (masked || node.arg("accumulate").boolean()) &&
                    IsFloat(node.tensor().dtype);
  for (int i = 0; i < indexing.index_rank; ++i) {
    Axis& axis = signature.axes[indexing.first + i];
    axis = {axis.size, adds ? std::optional(Merge::kSum) : std::nullopt,
            /*is_positional=*/true};
  }
  return signature;
}

std::optional<Signature> SelectScatter(const Node& node) {
  Signature signature;
  signature.result = AddAxes(signature, node.shape());
  const int dim = DimOf(node, node.tensor().rank());
  signature.axes[dim].merge.reset();
  DimMap part = signature.result;
  part.erase(part.begin() + dim);
  signature.operands = {
      {&node.arg("self"), signature.result},
      {&node.arg("src"), BroadcastDims(node.arg("src"), part)}};
  return signature;
}

std::optional<Signature> Pad(const Node& node) {
  const Shape pad = node.arg("pad").shape();
  std::vector<bool> whole(node.shape().size());
  for (size_t i = 0; i < pad.size(); ++i) {
    if (pad[i] != 0) whole[whole.size() - 1 - i / 2] = true;
  }
  return Aligned(node, whole, /*broadcasts=*/false);
}

std::optional<Signature> Flip(const Node& node) {
  return Aligned(node, DimMask(node.arg("dims"), node.tensor().rank()).value(),
                 /*broadcasts=*/false);
}

std::optional<Signature> Repeat(const Node& node) {
  std::vector<bool> whole(node.shape().size());
  std::fill_n(whole.begin(), whole.size() - Self(node).shape.size(), true);
  return Aligned(node, whole, /*broadcasts=*/false);
}

}  // namespace

void AddIndexRules(RuleRegistry& rules) {
  rules.Add("aten.gather", {Gather, {{0}}, EmitGather});
  rules.Add("aten.embedding", {Embedding, {{0}}});
  rules.Add("aten.index_select", {IndexSelect, {{0}}});
  AddAll(rules, "_unsafe_index index", {Index, {{0}}});

  AddAll(rules, "scatter.src scatter.value scatter_add",
         {SameRankAlongDim, {{0, 3}}});
  rules.Add("aten.scatter_reduce", {SameRankAlongDim});
  AddAll(rules, "_unsafe_index_put index_put",
         {IndexPut, {{0, 2}}, internal::EmitWithSelfOnce});
  rules.Add("aten._unsafe_masked_index_put_accumulate",
            {IndexPut, {{0, 3}}, internal::EmitWithSelfOnce});
  rules.Add("aten.slice_scatter", {SameRankAlongDim, {{0, 1}}});
  rules.Add("aten.select_scatter", {SelectScatter, {{0, 1}}});

  rules.Add("aten.cat", {SameRankAlongDim, {{0}}});
  rules.Add("aten.constant_pad_nd", {Pad, {{0, 2}}});
  AddAll(rules, "flip prims::rev", {Flip, {{0}}});
  rules.Add("aten.repeat", {Repeat, {{0}}});
}

}  // namespace autochunk
