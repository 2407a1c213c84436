// Indexing that counts along all dims but one is a gather, which can be cut:
//
//   x[arange(n), y]      =  gather(x, 1, y[:, None])[:, 0]
//   x[arange(n), y] = v  is  scatter(x, 1, y[:, None], v[:, None])

#include <optional>

#include "chunker/forms/rewrites.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// Whether `index` is 0, 1, ... `size` - 1 along its dim `from_right`, which is
// 1 for the last, and is broadcast along the others.
bool CountsAlong(const Node* index, int from_right, const SymInt& size) {
  const Shape& shape = index->shape();
  if (from_right > std::ssize(shape) || shape.end()[-from_right] != size ||
      Product(shape) != size)
    return false;
  while (IsReshape(*index) || IsRearrangement(*index))
    index = index->inputs()[0];
  return index->Is("prims.iota") && index->arg("start").size() == SymInt(0) &&
         index->arg("step").size() == SymInt(1);
}

struct Lookup {
  int dim;
  Shape picked;  // The indices' own, broadcast.
  Shape shape;   // That of the same elements as gather gives them.
};

std::optional<Lookup> AsLookup(const Node& node) {
  const TensorType& self = Self(node);
  const Arguments& indices = node.arg("indices").items();
  if (std::ssize(indices) != self.rank() || self.rank() < 2)
    return std::nullopt;
  Shape picked;
  for (const Argument& index : indices) {
    if (index.tensor() == nullptr || index.tensor()->dtype != DType::kI64)
      return std::nullopt;
    picked = Broadcast(picked, index.tensor()->shape).value();
  }
  const bool picks_one = std::ssize(picked) == self.rank() - 1;
  if (!picks_one && std::ssize(picked) != self.rank()) return std::nullopt;
  for (int dim = self.rank() - 1; dim >= 0; --dim) {
    Shape shape = picked;
    if (picks_one) shape.insert(shape.begin() + dim, 1);
    bool counts = true;
    for (int other = 0; other < self.rank(); ++other) {
      const int from_right =
          self.rank() - other - (picks_one && other < dim ? 1 : 0);
      counts &= other == dim ||
                (shape[other] == self.shape[other] &&
                 CountsAlong(indices[other].node(), from_right, shape[other]));
    }
    if (counts) return Lookup{dim, picked, shape};
  }
  return std::nullopt;
}

}  // namespace

Node* SimplifyRowLookup(Builder& builder, Node& node,
                        const Context& /*context*/) {
  const bool writes = node.Is("aten.index_put");
  if (!writes && !node.Is("aten.index")) return nullptr;
  const std::optional<Lookup> lookup = AsLookup(node);
  if (!lookup) return nullptr;
  auto arranged = [&](Node* value) {
    return builder.Reshape(builder.Expand(value, lookup->picked),
                           lookup->shape);
  };
  // Unlike gather, indexing counts a negative index from the end.
  Node* given = node.arg("indices").items()[lookup->dim].node();
  Node* index =
      arranged(builder.FromFront(given, Self(node).shape[lookup->dim]));
  const Argument& self = node.arg("self");
  if (!writes)
    return builder.Reshape(
        builder.Call("aten.gather.default", {self, lookup->dim, index}),
        node.shape());
  Node* values = node.arg("values").node();
  if (values->tensor().rank() > std::ssize(lookup->picked) ||
      values->tensor().dtype != Self(node).dtype ||
      values->tensor().device != Self(node).device)
    return nullptr;
  return builder.Call(node.arg("accumulate").boolean()
                          ? "aten.scatter_add.default"
                          : "aten.scatter.src",
                      {self, lookup->dim, index, arranged(values)});
}

}  // namespace autochunk
