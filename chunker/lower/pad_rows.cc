#include "chunker/lower/pad_rows.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "chunker/support/recompute_range.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// Whether the op can be given garbage. An index or an integer divisor cannot.
bool IsHarmless(const Node& node) {
  if (HasKind(node, OpKind::kPointwise))
    return IsFloat(node.tensor().dtype) || node.tensor().dtype == DType::kBool;
  return IsReshape(node) || IsRearrangement(node) || node.Is("aten.expand") ||
         node.Is("prims.iota") || node.Is("aten.full");
}

// The element that changes nothing in a reduction of floats.
std::optional<double> Identity(const Node& node) {
  if (node.Is("aten.sum")) return 0;
  // Padding comes last, and a tie goes to the first.
  const bool is_along_dim = node.arg(size_t{0}).tensor() != nullptr &&
                            node.schema()->Position("dim") &&
                            !node.arg("dim").is_none();
  if (node.Is("aten.amax") || (node.Is("aten.argmax") && is_along_dim))
    return -HUGE_VAL;
  if (node.Is("aten.amin") || (node.Is("aten.argmin") && is_along_dim))
    return HUGE_VAL;
  return std::nullopt;
}

}  // namespace

Node* RowPadder::Unpadded(Node* buffer, const SymInt& length) {
  if (buffer->shape().back() == length) return buffer;
  return views_.emplace_back(
      builder_.Narrow(buffer, buffer->tensor().rank() - 1, 0, length));
}

Node* RowPadder::Padded(Node* value, const SymInt& length) {
  if (value->shape().back() == length) return value;
  return Extend(value, value->tensor().rank() - 1, length).value;
}

RowPadder::Extension RowPadder::Extend(Node* value, int dim,
                                       const SymInt& length) {
  bool reads_padding = false;
  auto take = [&](Node* operand, const Cut& cut) {
    const int rank = operand->tensor().rank();
    if (std::ranges::count(views_, operand) > 0 && cut == Cut{rank - 1} &&
        operand->inputs()[0]->shape().back() == length) {
      reads_padding = true;
      return operand->inputs()[0];
    }
    const SymInt extent = ExtentOf(*operand, cut);
    const auto [isolated, own] = Isolate(builder_, operand, cut, extent);
    Shape amounts(2 * static_cast<size_t>(isolated->tensor().rank() - own));
    amounts.back() = length - extent;
    return builder_.Reshape(
        builder_.Call("aten.constant_pad_nd.default",
                      {isolated, builder_.SizeList(amounts), 0}),
        ChunkType(operand->type(), cut, length).tensor()->shape);
  };
  Node* extended = RecomputeRange(builder_, value, {dim}, {0, length}, rules_,
                                  IsHarmless, take);
  if (extended == nullptr) extended = take(value, {dim});
  return {extended, reads_padding};
}

Node* RowPadder::PadReduction(Node& node, int dim, const SymInt& length) {
  const TensorType& type = Self(node);
  auto [operand, reads_padding] = Extend(node.inputs()[0], dim, length);
  if (!reads_padding) return nullptr;
  const std::vector<bool> reduced = ReducedDims(node).value();
  if (reduced[dim]) {
    Shape along(type.rank() - dim, 1);
    along[0] = length;
    Node* positions =
        builder_.Reshape(builder_.Iota(length, 0, type.device), along);
    operand = builder_.Where(
        builder_.Call("aten.lt.Scalar",
                      {positions, builder_.Size(type.shape[dim])}),
        operand, builder_.Full(type.With(Shape()), Identity(node).value()));
  }
  if (reduced[dim] && std::ranges::count(reduced, true) > 1) {
    // Row by row first, since a kernel over all elements divides to find each.
    operand = builder_.Call(
        node.Is("aten.sum") ? "aten.sum.dim_IntList" : node.target(),
        {builder_.Convert(operand, AccumulatorType(type.dtype)),
         Argument::List({dim}), true});
  }
  NodeSpec call = node.MapSlots([&](const Argument&) { return operand; });
  call.type = Type();
  Node* result =
      builder_.Convert(builder_.Add(std::move(call)), node.tensor().dtype);
  if (reduced[dim]) return result;
  const bool keeps_dims = node.tensor().rank() == type.rank();
  const auto gone = std::count(reduced.begin(), reduced.begin() + dim, true);
  return builder_.Narrow(result,
                         keeps_dims ? dim : dim - static_cast<int>(gone), 0,
                         type.shape[dim]);
}

void RowPadder::PadReductions() {
  for (Node* node : builder_.graph().nodes()) {
    if (!HasKind(*node, OpKind::kReduction) || !IsFloat(Self(*node).dtype) ||
        node->inputs().size() != 1 || !Identity(*node))
      continue;
    builder_.set_before(node);
    Node* replacement = nullptr;
    for (const Node* view : views_) {
      for (int dim = 0; dim < Self(*node).rank(); ++dim) {
        if (replacement == nullptr &&
            Self(*node).shape[dim] == view->shape().back())
          replacement =
              PadReduction(*node, dim, view->inputs()[0]->shape().back());
      }
    }
    if (replacement != nullptr) node->ReplaceAllUsesWith(replacement);
  }
  builder_.set_before(nullptr);
}

}  // namespace autochunk
