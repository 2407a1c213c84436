#include <utility>

#include "graph/builder.h"
#include "graph/composites/decompose.h"
#include "graph/composites/table.h"

namespace autochunk {

Graph WithExactComposites(const Graph& graph) {
  auto is_half = [](const Type& type) {
    return type.tensor() != nullptr && IsArithmetic(type.tensor()->dtype) &&
           IsFloat(type.tensor()->dtype) && ItemSize(type.tensor()->dtype) == 2;
  };
  Graph exact = graph.Clone();
  Builder builder(exact);
  for (Node* node : exact.nodes()) {
    const Composite* composite = CompositeTable::BuiltIn().Find(node->target());
    if (composite == nullptr || !composite->is_arithmetic ||
        node->schema() != nullptr || !is_half(node->type()))
      continue;
    builder.set_before(node);
    NodeSpec wide = node->MapSlots([&](const Argument& slot) -> Argument {
      return is_half(slot.node()->type())
                 ? builder.Convert(slot.node(), DType::kF32)
                 : slot;
    });
    wide.type = node->tensor().With(DType::kF32);
    // A `dtype` argument may ask for the rounding.
    Node* call = exact.Add(std::move(wide), node);
    const Type computed = CompositeType(*call);
    if (computed.tensor() == nullptr ||
        computed.tensor()->dtype != DType::kF32) {
      exact.Erase(call);
      continue;
    }
    node->ReplaceAllUsesWith(builder.Convert(call, node->tensor().dtype));
    exact.Erase(node);
  }
  return exact;
}

}  // namespace autochunk
