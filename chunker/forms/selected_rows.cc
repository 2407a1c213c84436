// Rows that are selected only to be added up, as in `loss[mask].sum()`. A
// selection needs all rows at once, so it is moved to where they are small:
//
//   sum(x[rows])                   =  sum(sum(x, -1)[rows])
//   put(zeros, rows, expand(g))    =  expand(put(zeros[..., :1], rows, g))

#include <algorithm>
#include <utility>
#include <vector>

#include "chunker/forms/rewrites.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "propagate/scale_by.h"

namespace autochunk {
namespace {

// A gradient is at most this many pointwise ops away from its `expand`.
constexpr int kMaxEvenDepth = 4;

// How many dims each row has; 0 unless the indices are lists along the leading
// dims.
int RankOfRows(const Node& node) {
  const Arguments& indices = node.arg("indices").items();
  const bool are_lists =
      std::ranges::all_of(indices, [](const Argument& index) {
        return index.tensor() != nullptr && index.tensor()->rank() == 1 &&
               index.tensor()->dtype == DType::kI64;
      });
  return are_lists && !indices.empty()
             ? Self(node).rank() - static_cast<int>(indices.size())
             : 0;
}

Node* ReduceFirst(Builder& builder, Node& node) {
  Node* selection = node.arg("self").node();
  if (!selection->Is("aten.index") || selection->users().size() != 1)
    return nullptr;
  const int row_rank = RankOfRows(*selection);
  const DType dtype = Self(node).dtype;
  const std::vector<bool> reduced = ReducedDims(node).value();
  if (row_rank == 0 || !IsFloat(dtype) || node.tensor().dtype != dtype ||
      std::count(reduced.begin() + 1, reduced.end(), true) != row_rank)
    return nullptr;
  Arguments row_dims;
  for (int dim = -row_rank; dim < 0; ++dim) row_dims.emplace_back(dim);
  const char* reduction =
      node.Is("aten.sum") ? "aten.sum.dim_IntList" : "aten.mean.dim";
  Node* wide = builder.Convert(selection->arg("self").node(),
                               dtype == DType::kF64 ? dtype : DType::kF32);
  Node* totals = builder.Call(
      reduction, {wide, Argument::List(std::move(row_dims)), true});
  Node* result =
      builder.Call("aten.index.Tensor", {totals, selection->arg("indices")});
  if (reduced[0])
    result = builder.Call(reduction, {result, Argument::List({0})});
  return builder.Reshape(builder.Convert(result, dtype), node.shape());
}

// Whether all the elements along the last `row_rank` dims are known to be
// equal.
bool IsEven(const Node& node, int row_rank, int depth) {
  if (node.type().tensor() == nullptr) return true;
  const Shape& shape = node.shape();
  if (std::all_of(shape.end() - std::min<int>(row_rank, node.tensor().rank()),
                  shape.end(), [](const SymInt& size) { return size == 1; }))
    return true;
  return depth > 0 &&
         (node.Is("aten.expand") || HasKind(node, OpKind::kPointwise)) &&
         std::ranges::all_of(node.inputs(), [&](const Node* input) {
           return IsEven(*input, row_rank, depth - 1);
         });
}

// An even value, with the size 1 along those dims.
Node* OnePerRow(Builder& builder, Node* node, int row_rank) {
  if (IsEven(*node, row_rank, /*depth=*/0)) return node;
  if (node->Is("aten.expand"))
    return OnePerRow(builder, node->arg("self").node(), row_rank);
  NodeSpec call = node->MapSlots([&](const Argument& slot) {
    return Argument(OnePerRow(builder, slot.node(), row_rank));
  });
  call.type = Type();
  return builder.Add(std::move(call));
}

Node* ExpandLast(Builder& builder, Node& node) {
  const int row_rank = RankOfRows(node);
  Node* values = node.arg("values").node();
  if (row_rank == 0 || !IsZero(node.arg("self")) ||
      !IsEven(*values, row_rank, kMaxEvenDepth) || IsEven(node, row_rank, 0))
    return nullptr;
  Shape narrow = node.shape();
  std::fill(narrow.end() - row_rank, narrow.end(), 1);
  Node* put = builder.Call(
      "aten.index_put.default",
      {builder.Full(node.tensor().With(narrow), 0), node.arg("indices"),
       OnePerRow(builder, values, row_rank), node.arg("accumulate")});
  return builder.Expand(put, node.shape());
}

}  // namespace

Node* SimplifySelectedRows(Builder& builder, Node& node,
                           const Context& /*context*/) {
  if (node.Is("aten.index_put")) return ExpandLast(builder, node);
  return node.Is("aten.sum") || node.Is("aten.mean")
             ? ReduceFirst(builder, node)
             : nullptr;
}

}  // namespace autochunk
