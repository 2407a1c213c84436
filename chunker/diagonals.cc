#include "chunker/diagonals.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "graph/builder.h"
#include "graph/effects.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

struct Diagonal {
  Node* matrix;
  Node* source;    // For a scatter; else null.
  int64_t offset;  // Above the main one.
};

// Whether a Builder can compute the sizes, and they have a row and a column.
bool IsMatrix(const TensorType* type, const Graph& graph) {
  if (type == nullptr || type->rank() < 2 || !IsArithmetic(type->dtype) ||
      type->numel() == 0)
    return false;
  std::set<std::string> symbols;
  Type(*type).CollectSymbols(symbols);
  if (symbols.empty()) return true;
  const std::map<std::string, Node*> sources = SymbolSources(graph);
  return std::ranges::all_of(type->shape, IsComputable) &&
         std::ranges::all_of(symbols, [&](const std::string& name) {
           return sources.contains(name);
         });
}

// A caller may rebuild a returned view from its strides and offset, and a later
// `view` may rely on the order of a scatter's dims in memory.
bool MindsLayout(const Node& node, bool scatters) {
  if (scatters) {
    const std::optional<Shape>& strides = node.tensor().strides;
    return strides &&
           (strides->back() != 1 || strides->end()[-2] != node.shape().back());
  }
  std::vector<const Node*> views = {&node};
  while (!views.empty()) {
    const Node* view = views.back();
    views.pop_back();
    for (const Node* user : view->users()) {
      if (user->op() == Op::kOutput) return true;
      if (HasKind(*user, OpKind::kView)) views.push_back(user);
    }
  }
  return false;
}

std::optional<Diagonal> AsDiagonal(const Node& node) {
  const bool scatters = node.target() == "aten.diagonal_scatter.default";
  if (!scatters && node.target() != "aten.diagonal.default")
    return std::nullopt;
  const Arguments& args = node.args();
  const size_t tensors = scatters ? 2 : 1;
  std::array<int64_t, 3> numbers = {0, 0, 1};  // The offset and the two dims.
  if (node.tags().opaque || !node.kwargs().empty() ||
      node.type().tensor() == nullptr || args.size() < tensors ||
      args.size() > tensors + numbers.size() ||
      !IsMatrix(args[0].tensor(), node.graph()))
    return std::nullopt;
  for (size_t i = tensors; i < args.size(); ++i) {
    if (!args[i].is_int()) return std::nullopt;
    numbers[i - tensors] = args[i].integer();
  }
  const TensorType& type = *args[0].tensor();
  const int first = WrapDim(numbers[1], type.rank()).value_or(-1);
  const int second = WrapDim(numbers[2], type.rank()).value_or(-1);
  if (std::min(first, second) != type.rank() - 2 || first == second ||
      ViewBase(args[0].node())->op() == Op::kPlaceholder)
    return std::nullopt;
  // It must be as long as it says it is, and not empty.
  const TensorType* line = scatters ? args[1].tensor() : node.type().tensor();
  const SymInt offset = SymInt(numbers[0]) * (first < second ? 1 : -1);
  if (line == nullptr || line->dtype != type.dtype || !offset.is_constant())
    return std::nullopt;
  const int64_t k = offset.value();
  Shape expected(type.shape.begin(), type.shape.end() - 2);
  const SymInt rows = type.shape.end()[-2] + std::min<int64_t>(k, 0);
  const SymInt columns = type.shape.back() - std::max<int64_t>(k, 0);
  expected.push_back(rows == columns ? rows
                                     : SymInt::Call("Min", {rows, columns}));
  if (line->shape != expected || line->numel() == 0 ||
      (scatters && node.shape() != type.shape) ||
      node.tensor().dtype != type.dtype || MindsLayout(node, scatters))
    return std::nullopt;
  return Diagonal{args[0].node(), scatters ? args[1].node() : nullptr, k};
}

Node* SpellOut(Builder& builder, const Diagonal& diagonal, const Node& node) {
  const TensorType& type = diagonal.matrix->tensor();
  const SymInt& rows = type.shape.end()[-2];
  const int64_t first_row = std::max<int64_t>(-diagonal.offset, 0);
  Shape one_each = type.shape;
  one_each.back() = 1;
  Node* columns = builder.Reshape(
      builder.Iota(rows, diagonal.offset, type.device), {rows, 1});
  if (diagonal.source == nullptr) {
    // Rows that the diagonal misses look anywhere, and are then dropped.
    Node* index = builder.Call("aten.remainder.Scalar",
                               {columns, builder.Size(type.shape.back())});
    Node* picked =
        builder.Call("aten.gather.default",
                     {diagonal.matrix, -1, builder.Expand(index, one_each)});
    return builder.Reshape(
        builder.Narrow(picked, type.rank() - 2, first_row, node.shape().back()),
        node.shape());
  }
  Node* values = diagonal.source;
  if (const SymInt missing = rows - values->shape().back(); missing != 0)
    values = builder.Call(
        "aten.constant_pad_nd.default",
        {values, builder.SizeList({first_row, missing - first_row}), 0});
  Node* hit =
      builder.Call("aten.eq.Tensor",
                   {builder.Iota(type.shape.back(), 0, type.device), columns});
  return builder.Where(hit, builder.Reshape(values, one_each), diagonal.matrix);
}

}  // namespace

bool HasDiagonals(const Graph& graph) {
  const std::vector<Node*> nodes = graph.nodes();
  auto minds_views = [](const Node* node) {
    return node->target().starts_with("aten.as_strided") ||
           std::ranges::any_of(WrittenInputs(*node), [](const Node* written) {
             return written->op() != Op::kPlaceholder;
           });
  };
  return std::ranges::any_of(
             nodes,
             [](const Node* node) { return AsDiagonal(*node).has_value(); }) &&
         std::ranges::none_of(nodes, minds_views);
}

void SpellOutDiagonals(Graph& graph) {
  Builder builder(graph);
  std::vector<Node*> replaced;
  for (Node* node : graph.nodes()) {
    const std::optional<Diagonal> diagonal = AsDiagonal(*node);
    if (!diagonal) continue;
    builder.set_before(node);
    builder.set_location(node->location());
    node->ReplaceAllUsesWith(SpellOut(builder, *diagonal, *node));
    replaced.push_back(node);
  }
  // Only now, so that no new node takes an old one's name.
  for (Node* node : replaced) graph.Erase(node);
}

}  // namespace autochunk
