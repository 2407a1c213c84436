// `x[:, :-1] /= t` and its gradient, once functionalized, put a slice back and
// take it out again. Without those round trips the slice can be moved.

#include <algorithm>
#include <array>
#include <utility>

#include "chunker/forms/rewrites.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

// For slices and slice_scatters of tensors of one shape.
bool AreOfOnePart(const Node& a, const Node& b) {
  return DimOf(a, Self(a).rank()) == DimOf(b, Self(b).rank()) &&
         std::ranges::all_of(std::array{"start", "end", "step"},
                             [&](const char* name) {
                               return a.arg(name).size() == b.arg(name).size();
                             });
}

Node* SourceOf(Builder& builder, const Node& write) {
  Node* source = write.arg("src").node();
  return source == nullptr ||
                 source->tensor().device != write.tensor().device ||
                 source->tensor().rank() > write.tensor().rank()
             ? nullptr
             : builder.Convert(source, write.tensor().dtype);
}

}  // namespace

Node* SimplifyOverwrite(Builder& builder, Node& node,
                        const Context& /*context*/) {
  const bool scatters = node.Is("aten.slice_scatter");
  // copy(x, v) = v, and so is a scatter to all of x.
  if (node.Is("aten.copy") ||
      (scatters && node.arg("src").tensor()->shape == node.shape())) {
    Node* source = SourceOf(builder, node);
    return source == nullptr ? nullptr : builder.Expand(source, node.shape());
  }
  if (!scatters && !node.Is("aten.slice")) return nullptr;
  Node* self = node.arg("self").node();
  if (scatters) {
    // put(x, take(x)) = x
    const Node* source = node.arg("src").node();
    if (source->Is("aten.slice") && source->inputs()[0] == self &&
        AreOfOnePart(node, *source))
      return self;
  }
  if (!self->Is("aten.slice_scatter") || !AreOfOnePart(node, *self))
    return nullptr;
  // take(put(x, v)) = v
  if (!scatters) {
    return self->arg("src").tensor()->shape == node.shape()
               ? SourceOf(builder, *self)
               : nullptr;
  }
  // put(put(x, v), w) = put(x, w)
  Chunk outer{node, node.MapSlots([](const Argument& slot) { return slot; })};
  outer.arg("self") = self->arg("self");
  return builder.Add(std::move(outer.call));
}

}  // namespace autochunk
