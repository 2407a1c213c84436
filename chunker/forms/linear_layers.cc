// A linear layer computes [B*T, V] and views it as [B, T, V]. What follows may
// as well run on the matrix: its rows can then be cut anywhere, and a compiler
// sees the same indices where a buffer is read and where it is overwritten.

#include <algorithm>
#include <vector>

#include "chunker/forms/rewrites.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

bool IsViewOfMatrix(const Node* node) {
  if (!IsReshape(*node) || node->tensor().rank() < 3) return false;
  const Shape& matrix = node->inputs()[0]->shape();
  return matrix.size() == 2 && matrix[1] == node->shape().back();
}

bool WorksAlongLastDim(const Node& node, int rank) {
  if (node.Is("aten.gather")) return DimOf(node, rank) == rank - 1;
  if (!HasKind(node, OpKind::kReduction)) return false;
  const std::vector<bool> reduced = ReducedDims(node).value();
  return reduced.back() && std::ranges::count(reduced, true) == 1;
}

}  // namespace

Node* FlattenRows(Builder& builder, Node& node, const Context& context) {
  const auto view = std::ranges::find_if(node.inputs(), IsViewOfMatrix);
  if (view == node.inputs().end() || node.type().tensor() == nullptr)
    return nullptr;
  // Something later may rely on strides of another order.
  const std::optional<Layout> layout =
      Layout::Declared(node.tensor(), context.sizes);
  if (!layout || !layout->is_contiguous()) return nullptr;
  const Shape rows((*view)->shape().begin(), (*view)->shape().end() - 1);
  const int rank = (*view)->tensor().rank();
  const bool is_pointwise = HasKind(node, OpKind::kPointwise);
  if (is_pointwise ? node.shape() != (*view)->shape()
                   : !WorksAlongLastDim(node, rank))
    return nullptr;

  // Each operand must have all of the rows, or be the same for all.
  auto has_rows = [&](const Shape& shape) {
    return std::ssize(shape) == rank &&
           std::equal(rows.begin(), rows.end(), shape.begin());
  };
  for (const Node* input : node.inputs()) {
    const TensorType* type = input->type().tensor();
    if (type == nullptr || has_rows(type->shape)) continue;
    if (!is_pointwise ||
        (type->rank() > 0 && type->numel() != type->shape.back()))
      return nullptr;
  }
  NodeSpec call = node.MapSlots([&](const Argument& slot) -> Argument {
    const TensorType* type = slot.tensor();
    if (type == nullptr || type->rank() < 2) return slot;
    return builder.Reshape(
        slot.node(),
        {has_rows(type->shape) ? Product(rows) : 1, type->shape.back()});
  });
  call.type = Type();
  if (!is_pointwise) {
    Chunk flat{node, std::move(call)};
    flat.arg("dim") =
        node.arg("dim").is_sequence() ? Argument::List({1}) : Argument(1);
    call = std::move(flat.call);
  }
  return builder.Reshape(builder.Add(std::move(call)), node.shape());
}

// A compiler adds the bias where the product is read, whereas the library would
// first fill the whole result with it.
Node* UnfuseBias(Builder& builder, Node& node, const Context& context) {
  auto is_one = [&](const char* name) {
    return node.arg(name).is_number() && node.arg(name).number() == 1;
  };
  if (!context.target.fuses || !node.Is("aten.addmm") || !is_one("beta") ||
      !is_one("alpha") || Self(node).numel() != node.shape()[1])
    return nullptr;
  // The bias may cancel most of a product, which so should not be rounded to
  // half precision by itself. A tile kernel does not round it.
  if (ItemSize(node.tensor().dtype) == 2 &&
      !context.target.HasKernelsFor(node.tensor()))
    return nullptr;
  Node* product = builder.Call("aten.mm.default", {node.arg(1), node.arg(2)});
  return builder.Call("aten.add.Tensor", {product, node.arg("self")});
}

}  // namespace autochunk
