#include "chunker/tiles/layouts.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "graph/views.h"

namespace autochunk::tiling {
namespace {

using AxesOfDims = std::vector<std::optional<TileAxis>>;

// A last dim without an axis is spelled out.
TileLayout LayoutWith(const Shape& shape, AxesOfDims axes, int column) {
  axes[column] = kColumns;
  TileLayout layout;
  const int64_t count = axes.back() ? 1 : shape.back().value();
  for (int64_t index = 0; index < count; ++index)
    layout.placings.emplace_back(shape, axes).places.back().index = index;
  for (int dim = 0; dim < std::ssize(shape); ++dim) layout.order.push_back(dim);
  std::ranges::stable_sort(layout.order, {},
                           [&](int dim) { return axes[dim].value_or(kRows); });
  return layout;
}

}  // namespace

std::vector<Grouping> GroupingsIn(const Graph& form,
                                  const NodeMap<bool>& large) {
  std::vector<Grouping> groupings;
  for (const Node* node : form.nodes()) {
    if (!large[node] || !IsReshape(*node)) continue;
    for (Shape shape : {node->shape(), node->inputs()[0]->shape()}) {
      std::erase(shape, 1);
      for (size_t dim = 1; dim < shape.size(); ++dim) {
        const Grouping grouping{shape[dim - 1], shape[dim]};
        if (std::ranges::count(groupings, grouping) == 0)
          groupings.push_back(grouping);
      }
    }
  }
  return groupings;
}

std::vector<TileLayout> LayoutsOf(const Shape& shape, int column,
                                  bool may_unroll,
                                  const std::vector<Grouping>& groupings) {
  const int last = static_cast<int>(shape.size()) - 1;
  std::vector<TileLayout> layouts;
  // The first few dims are the batch, and as many as can be are the rows.
  for (const bool unrolls : {false, true}) {
    if (unrolls &&
        (!may_unroll || column == last || !shape[last].is_constant() ||
         shape[last] == 0 || shape[last].value() > kMostUnrolled))
      break;
    AxesOfDims axes(shape.size(), kRows);
    if (unrolls) axes[last].reset();
    for (int batch = 0; batch <= last && axes[batch]; axes[batch++] = kBatch)
      layouts.push_back(LayoutWith(shape, axes, column));
  }
  const size_t usual = layouts.size();
  for (int dim = 0; dim <= last; ++dim) {
    if (dim == column || shape[dim] == 1) continue;
    AxesOfDims axes(shape.size(), kRows);
    // One dim holds all the rows, in groups that are the batch.
    for (const auto& [groups, length] : groupings) {
      if (shape[dim] * shape[column] != Product(shape) ||
          shape[dim].ExactDiv(groups) != length)
        continue;
      Placing& placing =
          layouts.emplace_back(LayoutWith(shape, axes, column)).placings[0];
      placing.frame[kBatch] = placing.places[dim].groups = groups;
      placing.frame[kRows] = length;
    }
    // A dim amid the rows is the batch, as the documents are in the scores
    // [queries, documents, query tokens, document tokens].
    axes[dim] = kBatch;
    if (dim > 0) layouts.push_back(LayoutWith(shape, axes, column));
  }
  for (size_t i = usual; i < layouts.size(); ++i)
    layouts[i].is_last_resort = true;
  return layouts;
}

}  // namespace autochunk::tiling
