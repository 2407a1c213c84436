#include "chunker/tiles/assume.h"

#include <cmath>

#include "graph/schema.h"
#include "graph/traits.h"

namespace autochunk::tiling {
namespace {

// NaN unless the formula is a constant.
double NumberOf(const Node* formula) {
  return FillOf(formula).value_or(NAN).number();
}

}  // namespace

bool IsNumber(const Node* formula, double value) {
  return NumberOf(formula) == value;
}

Assumption::Assumption(TileAlgebra& tile, const std::vector<Node*>& masks,
                       bool value)
    : tile_(tile) {
  for (const Node* mask : masks)
    simplified_[mask] = tile.Constant(value, DType::kBool);
}

Node* Assumption::Simplified(Node* formula) {
  for (Node* node : Cone({formula})) {
    if (simplified_.contains(node)) continue;
    Node* simpler = node;
    if (std::ranges::any_of(node->inputs(), [&](const Node* input) {
          return simplified_.at(input) != input;
        })) {
      Node* redone =
          tile_.Redo(*node, [&](Node* input) { return simplified_.at(input); });
      simpler = Folded(*redone);
      if (simpler == nullptr) simpler = redone;
    }
    simplified_[node] = simpler;
  }
  return simplified_.at(formula);
}

Node* Assumption::Folded(const Node& node) {
  Node* a = node.arg(size_t{0}).node();
  const double x = NumberOf(a);
  auto number = [&](double value) {
    return tile_.Constant(value, node.tensor().dtype);
  };
  if (node.Is("aten.logical_and") || node.Is("aten.logical_or")) {
    Node* b = node.arg(1).node();
    const double decisive = node.Is("aten.logical_or") ? 1 : 0;
    if (x == decisive || IsNumber(b, 1 - decisive)) return a;
    return x == 1 - decisive || IsNumber(b, decisive) ? b : nullptr;
  }
  if (node.Is("aten.add") || node.Is("aten.sub") || node.Is("aten.mul") ||
      node.Is("aten.div"))
    return FoldedArithmetic(node, a, node.arg(1).node());
  if (std::isnan(x)) return nullptr;
  if (node.Is("aten.where")) return node.arg(x != 0 ? 1 : 2).node();
  if (node.Is("aten.logical_not")) return number(1 - x);
  if (Has(node, Trait::kConverts) &&
      (x == 0 || x == 1 || (std::isinf(x) && IsFloat(node.tensor().dtype))))
    return number(x);
  if (!IsFloat(a->tensor().dtype)) return nullptr;
  if (node.Is("aten.neg")) return number(-x);
  return node.Is("aten.exp") && x == -HUGE_VAL ? number(0) : nullptr;
}

Node* Assumption::FoldedArithmetic(const Node& node, Node* a, Node* b) {
  if (node.tensor().dtype != DType::kF32) return nullptr;
  const double x = NumberOf(a);
  const double y = NumberOf(b);
  // A constant among the operands decides the result, if the other is finite.
  auto decided = [&](double result, Node* other) -> Node* {
    if (!FillOf(other)) {
      finite_.push_back(other);
    } else if (!std::isfinite(NumberOf(other))) {
      return nullptr;
    }
    return tile_.Constant(result);
  };
  if (node.Is("aten.add") || node.Is("aten.sub")) {
    const double sign = node.Is("aten.add") ? 1 : -1;
    if (std::isinf(x)) return decided(x, b);
    if (std::isinf(y)) return decided(sign * y, a);
    if (y == 0) return a;
    if (x == 0) return sign > 0 ? b : tile_.Apply("neg", {b});
    return nullptr;
  }
  const bool divides = node.Is("aten.div");
  if (divides && y == 0) return nullptr;
  if (const double both = divides ? x / y : x * y; !std::isnan(both))
    return tile_.Constant(both);
  if (x == 0 && divides) divisors_.push_back(b);
  if (x == 0) return decided(0, b);
  return y == 0 ? decided(0, a) : nullptr;
}

}  // namespace autochunk::tiling
