#include "rules/rule.h"

#include <utility>

#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

using internal::TensorSlots;

bool MayBeContiguous(const TensorType& type) {
  if (!type.strides) return true;
  SymInt expected = 1;
  for (int dim = type.rank() - 1; dim >= 0; --dim) {
    if (type.shape[dim] != 1 && (*type.strides)[dim] != expected) return false;
    expected = expected * type.shape[dim];
  }
  return true;
}

}  // namespace

std::vector<const Argument*> internal::TensorSlots(const Node& node) {
  std::vector<const Argument*> slots;
  node.ForEachSlot([&](const Argument& slot) {
    if (slot.node()->type().leading_tensor() != nullptr) slots.push_back(&slot);
  });
  return slots;
}

Argument& Chunk::arg(absl::string_view name) {
  const size_t position = whole.schema()->Position(name).value();
  if (position < call.args.size()) return call.args[position];
  for (auto& [key, value] : call.kwargs) {
    if (key == name) return value;
  }
  return call.kwargs.emplace_back(name, whole.arg(name)).second;
}

SignatureRule Pointwise() {
  return [](const Node& node) -> std::optional<Signature> {
    for (const Argument* slot : TensorSlots(node)) {
      if (!ExpectBroadcastsTo(slot->node()->shape(), node.shape()).ok())
        return std::nullopt;
    }
    return internal::Aligned(node, std::vector<bool>(node.shape().size()),
                             /*broadcasts=*/true);
  };
}

Signature internal::Aligned(const Node& node, const std::vector<bool>& whole,
                            bool broadcasts) {
  const Shape& shape = node.shape();
  Signature signature;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const int axis = signature.AddAxis({shape[dim]});
    if (whole[dim]) signature.axes[axis].merge.reset();
    signature.result.push_back({axis});
  }
  for (const Argument* slot : TensorSlots(node)) {
    const Shape& own = slot->node()->shape();
    DimMap dims(own.size());
    for (size_t dim = 0, at = shape.size() - own.size(); dim < own.size();
         ++dim, ++at) {
      if (broadcasts && own[dim] == 1) continue;
      if (own[dim] != shape[at]) signature.axes[at].merge.reset();
      dims[dim] = {static_cast<int>(at)};
    }
    signature.operands.push_back({slot, std::move(dims)});
  }
  return signature;
}

std::optional<Signature> internal::AlongDim(const Node& node) {
  const int rank = node.tensor().rank();
  if (rank == 0) return std::nullopt;
  std::vector<bool> whole(rank);
  whole[DimOf(node, rank)] = true;
  return Aligned(node, whole, /*broadcasts=*/false);
}

DimMap internal::AddAxes(Signature& signature, const Shape& shape) {
  DimMap dims;
  for (const SymInt& size : shape) dims.push_back({signature.AddAxis({size})});
  return dims;
}

DimMap internal::BroadcastDims(const Argument& operand, const DimMap& dims) {
  const Shape& shape = operand.tensor()->shape;
  DimMap own(dims.end() - std::ssize(shape), dims.end());
  for (size_t dim = 0; dim < own.size(); ++dim) {
    if (shape[dim] == 1) own[dim].clear();
  }
  return own;
}

Node* internal::EmitWithSelfOnce(Builder& builder, Chunk chunk) {
  if (chunk.is_partial) {
    Node* self = chunk.arg("self").node();
    Node* offset = builder.Full(self->tensor().With(Shape()).With(DType::kI64),
                                builder.Size(chunk.offset));
    chunk.arg("self") =
        builder.Where(builder.Call("aten.eq.Scalar", {offset, 0}), self,
                      builder.Full(self->tensor().With(Shape()), 0));
  }
  return builder.Add(std::move(chunk.call));
}

Node* internal::EmitOnContiguous(Builder& builder, Chunk chunk) {
  const std::vector<const Argument*> originals = TensorSlots(chunk.whole);
  size_t next = 0;
  auto keep = [&](const Argument& slot) -> Argument {
    if (slot.tensor() == nullptr ||
        !MayBeContiguous(*originals[next++]->tensor()))
      return slot;
    return builder.Call("aten.contiguous.default", {slot});
  };
  for (Argument& argument : chunk.call.args) argument = argument.MapSlots(keep);
  for (auto& [name, argument] : chunk.call.kwargs)
    argument = argument.MapSlots(keep);
  return builder.Add(std::move(chunk.call));
}

Node* internal::EmitWithChunkShape(Builder& builder, Chunk chunk) {
  chunk.arg("size") = builder.SizeList(chunk.call.type.tensor()->shape);
  return builder.Add(std::move(chunk.call));
}

}  // namespace autochunk
