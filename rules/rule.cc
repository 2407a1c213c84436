#include "rules/rule.h"

#include <map>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

std::vector<const Argument*> TensorSlots(const Node& node) {
  std::vector<const Argument*> slots;
  node.ForEachSlot([&](const Argument& slot) {
    if (slot.node()->type().leading_tensor() != nullptr) slots.push_back(&slot);
  });
  return slots;
}

std::optional<Signature> FromNotation(const Node& node,
                                      const std::vector<std::string>& operands,
                                      const std::string& result) {
  const std::vector<const Argument*> slots = TensorSlots(node);
  if (slots.size() != operands.size()) return std::nullopt;
  Signature signature;
  std::map<char, int> axes;
  auto bind = [&](const std::string& letters,
                  const Shape& shape) -> std::optional<DimMap> {
    if (letters.size() != shape.size()) return std::nullopt;
    DimMap dims(shape.size());
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      const char letter = letters[dim];
      if (letter == '_' || shape[dim] == 1) continue;
      if (!axes.contains(letter)) {
        const bool is_kept = result.find(letter) != std::string::npos;
        axes[letter] = signature.AddAxis(
            {shape[dim], is_kept ? Merge::kConcat : Merge::kSum});
      }
      Axis& axis = signature.axes[axes[letter]];
      // A diagonal, or a size that does not fit the notation, cannot be cut.
      if (letters.find(letter) != dim || ProvablyDiffer(axis.size, shape[dim]))
        axis.merge.reset();
      dims[dim] = {axes[letter]};
    }
    return dims;
  };
  for (size_t i = 0; i < slots.size(); ++i) {
    std::optional<DimMap> dims = bind(operands[i], slots[i]->node()->shape());
    if (!dims) return std::nullopt;
    signature.operands.push_back({slots[i], *std::move(dims)});
  }
  const size_t shared = signature.axes.size();
  std::optional<DimMap> dims = bind(result, node.shape());
  if (!dims) return std::nullopt;
  signature.result = *std::move(dims);
  // No operand would tell the op how much of such a dim to make.
  for (size_t i = shared; i < signature.axes.size(); ++i)
    signature.axes[i].merge.reset();
  return signature;
}

}  // namespace

Argument& Chunk::arg(absl::string_view name) {
  const size_t position = whole.schema()->Position(name).value();
  if (position < call.args.size()) return call.args[position];
  for (auto& [key, value] : call.kwargs) {
    if (key == name) return value;
  }
  return call.kwargs.emplace_back(name, whole.arg(name)).second;
}

SignatureRule Axes(absl::string_view notation) {
  const std::pair<std::string, std::string> sides =
      absl::StrSplit(absl::StrReplaceAll(notation, {{" ", ""}}), "->");
  const std::vector<std::string> operands = absl::StrSplit(sides.first, ',');
  return [operands, result = sides.second](const Node& node) {
    return FromNotation(node, operands, result);
  };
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

Node* internal::EmitWithChunkShape(Builder& builder, Chunk chunk) {
  chunk.arg("size") = builder.SizeList(chunk.call.type.tensor()->shape);
  return builder.Add(std::move(chunk.call));
}

}  // namespace autochunk
