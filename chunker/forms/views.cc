// Removes views and copies that change nothing, and joins chains of them.

#include "graph/views.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "chunker/forms/rewrites.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

Node* ComposePermutes(Builder& builder, Node& node) {
  Node* source = node.inputs()[0];
  DimSources sources = RearrangedDims(node).value();
  const bool composes = source->Is("aten.permute");
  if (composes) {
    const DimSources inner = RearrangedDims(*source).value();
    for (std::optional<int>& dim : sources) dim = inner[dim.value()];
    source = source->inputs()[0];
  }
  if (std::ranges::is_sorted(sources)) return source;
  if (!composes) return nullptr;
  Arguments dims;
  for (const std::optional<int>& dim : sources) dims.emplace_back(dim.value());
  return builder.Call("aten.permute.default",
                      {source, Argument::List(std::move(dims))});
}

}  // namespace

Node* DropClone(Builder& /*builder*/, Node& node, const Context& /*context*/) {
  return node.Is("aten.clone") && node.type().tensor() != nullptr
             ? node.arg("self").node()
             : nullptr;
}

Node* SimplifyView(Builder& builder, Node& node, const Context& /*context*/) {
  if (node.type().tensor() == nullptr || node.inputs().empty() ||
      node.inputs()[0]->type().tensor() == nullptr)
    return nullptr;
  Node* source = node.inputs()[0];
  const bool same_type = source->shape() == node.shape() &&
                         source->tensor().dtype == node.tensor().dtype;
  if (same_type &&
      (IsReshape(node) || node.Is("aten.alias") || node.Is("aten.expand") ||
       node.Is("aten.slice") || node.Is("prims.convert_element_type"))) {
    return source;
  }
  if (node.Is("aten.permute")) return ComposePermutes(builder, node);
  if (!IsReshape(node)) return nullptr;
  // Only `reshape` works whatever the strides, which the rewrites do not keep.
  if (node.Is("aten.reshape") && !IsReshape(*source)) return nullptr;
  return builder.Reshape(IsReshape(*source) ? source->inputs()[0] : source,
                         node.shape());
}

}  // namespace autochunk
