// The gradient of a lookup scatters one value into each row of zeros. As
// `where(iota == index, value, 0)` it can be cut along any dim, fuses with its
// neighbours, and has a row sum that needs no pass over the row.

#include <algorithm>
#include <memory>
#include <optional>

#include "chunker/forms/rewrites.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "propagate/scale_by.h"

namespace autochunk {
namespace {

struct OneHot {
  Node* hit;
  Node* value;
  int dim;
};

bool IsConstantAlong(const Node& operand, int dim, int rank) {
  const TensorType* tensor = operand.type().tensor();
  return tensor == nullptr || dim < rank - tensor->rank() ||
         tensor->shape[dim - (rank - tensor->rank())] == 1;
}

std::optional<OneHot> AsOneHot(const Node* node) {
  if (node == nullptr || !node->Is("aten.where") || !IsZero(node->arg("other")))
    return std::nullopt;
  Node* hit = node->arg("condition").node();
  Node* value = node->arg("self").node();
  const internal::Facts* facts = hit->spec().facts.get();
  if (facts == nullptr || !hit->Is("aten.eq") || value == nullptr ||
      hit->shape() != node->shape())
    return std::nullopt;
  // It hits once in each row if it has all positions. A slice of it may not.
  const Node* counter = ViewBase(hit->inputs()[0]);
  const Shape& positions = hit->inputs()[0]->shape();
  if (!counter->Is("prims.iota") || counter->arg("start").size() != SymInt(0) ||
      facts->index_limit != counter->tensor().numel() ||
      facts->index_limit != Product(positions))
    return std::nullopt;
  const int dim = hit->tensor().rank() - static_cast<int>(positions.size());
  if (!IsConstantAlong(*value, dim, hit->tensor().rank())) return std::nullopt;
  return OneHot{hit, value, dim};
}

Node* Select(Builder& builder, Node* hit, Node* value) {
  return builder.Where(hit, value,
                       builder.Full(value->tensor().With(Shape()), 0));
}

Node* FromScatter(Builder& builder, const Node& node) {
  const TensorType& type = node.tensor();
  Node* index = node.arg("index").node();
  const Argument& source = node.arg("src");
  if (type.rank() == 0) return nullptr;
  const int dim = DimOf(node, type.rank());
  Shape column = type.shape;
  column[dim] = 1;
  Node* self = node.arg("self").node();
  const bool adds = node.Is("aten.scatter_add");
  if (index->shape() != column || (adds && type.dtype == DType::kBool))
    return nullptr;
  if (source.tensor() != nullptr && (source.tensor()->shape != column ||
                                     source.tensor()->dtype != type.dtype))
    return nullptr;
  Shape along(type.rank() - dim, 1);
  along[0] = type.shape[dim];
  Node* positions =
      builder.Reshape(builder.Iota(type.shape[dim], 0, type.device), along);
  // Scatter requires its indices to be in range.
  Node* hit = builder.Add(
      {.target = "aten.eq.Tensor",
       .args = {positions, index},
       .name = "hit",
       .facts = std::make_shared<internal::Facts>(type.shape[dim])});
  Node* value = source.tensor() != nullptr
                    ? source.node()
                    : builder.Full(type.With(Shape()), source);
  if (IsZero(self)) return Select(builder, hit, value);
  if (adds) value = builder.Call("aten.add.Tensor", {self, value});
  return builder.Where(hit, value, self);
}

// f(where(hit, v, 0), c) = where(hit, f(v, c), 0) for linear f.
Node* ApplyToValue(Builder& builder, const Node& node,
                   const RuleRegistry& rules) {
  const auto found = std::ranges::find_if(node.inputs(), [](const Node* input) {
    return AsOneHot(input).has_value();
  });
  if (found == node.inputs().end() || (*found)->shape() != node.shape())
    return nullptr;
  const OneHot one_hot = AsOneHot(*found).value();
  auto is_one_hot = [&](const Argument& slot) { return slot.node() == *found; };
  for (const Node* input : node.inputs()) {
    if (input != *found &&
        !IsConstantAlong(*input, one_hot.dim, node.tensor().rank()))
      return nullptr;
  }
  if (!IsLinearIn(node, rules, is_one_hot)) return nullptr;
  // With its dims, so that it has the same say in the result's dtype.
  Shape column = node.shape();
  column[one_hot.dim] = 1;
  Node* value = builder.Expand(
      builder.Convert(one_hot.value, (*found)->tensor().dtype), column);
  NodeSpec call = node.MapSlots([&](const Argument& slot) {
    return is_one_hot(slot) ? Argument(value) : slot;
  });
  call.type = Type();
  return Select(builder, one_hot.hit, builder.Add(std::move(call)));
}

Node* FoldSum(Builder& builder, const Node& node) {
  const std::optional<OneHot> one_hot = AsOneHot(node.arg("self").node());
  const std::vector<bool> reduced = ReducedDims(node).value();
  if (!one_hot || !reduced[one_hot->dim] ||
      std::ranges::count(reduced, true) != 1)
    return nullptr;
  Shape column = Self(node).shape;
  column[one_hot->dim] = 1;
  Node* value = builder.Convert(
      builder.Convert(one_hot->value, Self(node).dtype), node.tensor().dtype);
  return builder.Reshape(builder.Expand(value, column), node.shape());
}

}  // namespace

Node* SimplifyOneHot(Builder& builder, Node& node, const Context& context) {
  if (Has(node, Trait::kScatters)) return FromScatter(builder, node);
  if (node.Is("aten.sum")) return FoldSum(builder, node);
  return HasKind(node, OpKind::kPointwise) && node.type().tensor() != nullptr
             ? ApplyToValue(builder, node, context.rules)
             : nullptr;
}

}  // namespace autochunk
