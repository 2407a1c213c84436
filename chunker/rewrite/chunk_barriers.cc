#include "chunker/rewrite/chunk_barriers.h"

#include <algorithm>

#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {

// as_strided is defined by storage, so a compiler has to give its operand some.
Node* Sequencer::Pin(Node* x) {
  TensorType type = x->tensor().With(x->shape());
  Shape& strides = type.strides.emplace(type.rank(), 1);
  for (int dim = type.rank() - 1; dim > 0; --dim)
    strides[dim - 1] = strides[dim] * type.shape[dim];
  Node* dense = builder_.Add(
      {.target = "aten.clone.default",
       .args = {x},
       .kwargs = {{"memory_format", Argument::Expr("torch.contiguous_format")}},
       .type = type});
  return builder_.Add({.target = "aten.as_strided.default",
                       .args = {dense, builder_.SizeList(type.shape),
                                builder_.SizeList(strides)},
                       .type = type});
}

void Sequencer::Finish(const std::vector<Node*>& pinned) {
  token_ = nullptr;
  for (Node* result : pinned) {
    // One element is enough, and a slice of an empty result is no error.
    const TensorType& type = result->tensor();
    Node* first = builder_.Add(
        {.target = "aten.slice.Tensor",
         .args = {builder_.Reshape(result, {type.numel()}), 0, 0, 1},
         .type = type.With(Shape{SymInt::Call("Min", {type.numel(), 1})})});
    Node* flag = builder_.Convert(builder_.Call("aten.any.default", {first}),
                                  DType::kBool);
    if (token_ == nullptr) {
      token_ = flag;
    } else if (token_->tensor().device == flag->tensor().device) {
      token_ = builder_.Call("aten.logical_or.default", {token_, flag});
    }
  }
}

Node* Sequencer::After(Node* x) {
  return token_ == nullptr || token_->tensor().device != x->tensor().device
             ? x
             : builder_.Where(token_, x, x);
}

NodeMap<const Node*> FindGates(const Graph& body, const Sizes& sizes) {
  auto numel = [&](const Node* node) {
    return node->type().Numel(sizes).value_or(0);
  };
  NodeMap<const Node*> gates(body);
  NodeMap<bool> waits(body);
  for (const Node* node : body.nodes()) {
    std::vector<const Node*> operands;
    int64_t largest = 0;
    node->ForEachSlot([&](const Argument& slot) {
      if (slot.node()->type().leading_tensor() == nullptr) return;
      operands.push_back(slot.node());
      largest = std::max(
          largest, std::min(numel(slot.node()), numel(ViewBase(slot.node()))));
    });
    // A compiler may add a product's bias afterwards.
    const bool is_product = HasKind(*node, OpKind::kMatmul);
    if (is_product && operands.size() > 2)
      operands.erase(operands.begin(), operands.end() - 2);
    waits[node] = std::ranges::any_of(
        operands, [&](const Node* operand) { return waits[operand]; });
    std::erase_if(operands, [](const Node* operand) {
      const TensorType* type = operand->type().tensor();
      return type == nullptr || !IsArithmetic(type->dtype);
    });
    // What is made from positions alone is never stored.
    const bool is_stored = node->type().leading_tensor() != nullptr &&
                           IsFloat(node->tensor().dtype) &&
                           !HasKind(*node, OpKind::kView);
    const bool is_large = is_product || node->schema() == nullptr ||
                          HasKind(*node, OpKind::kKernel) ||
                          numel(node) > largest;
    if (waits[node] || operands.empty() || !is_stored || !is_large) continue;
    gates[node] = *std::ranges::min_element(operands, {}, numel);
    waits[node] = true;
  }
  return gates;
}

}  // namespace autochunk
