#include "chunker/tiles/terms.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "chunker/tiles/assume.h"
#include "graph/schema.h"

namespace autochunk::tiling {
namespace {

// Each term is one more sum in the kernel.
constexpr size_t kMostTerms = 6;

class Separator {
 public:
  using Terms = std::optional<std::vector<Term>>;

  Separator(const Pending& pending, TileAlgebra& tile, Algebra& outer)
      : pending_(pending), tile_(tile), outer_(outer) {}

  Terms Run(Node* formula) {
    for (Node* node : Cone({formula})) {
      if (node->type().tensor() == nullptr) continue;
      Terms terms = Of(node);
      if (terms && terms->size() > kMostTerms) terms.reset();
      terms_[node] = std::move(terms);
    }
    return terms_.at(formula);
  }

 private:
  Terms Of(Node* node) {
    if (node->tensor().dtype != DType::kF32) return std::nullopt;
    if (!TileAlgebra::Varies(node, kColumns) &&
        (node->shape().empty() || node->shape()[1] == 1))
      return {{{OutsideKernel(node, tile_, outer_)}}};
    if (!pending_.waits(node)) return {{{nullptr, {node}}}};
    if (node->op() != Op::kCallFunction) return std::nullopt;
    Node* a = node->arg(size_t{0}).node();
    if (node->Is("aten.neg")) return Negated(terms_.at(a));
    if (node->Is("aten.exp")) return Exponential(terms_.at(a));
    if (node->schema()->parameters.size() < 2) return std::nullopt;
    Node* b = node->arg(1).node();
    if (node->Is("aten.add")) return Sum(terms_.at(a), terms_.at(b));
    if (node->Is("aten.sub")) return Sum(Centred(a, b), Negated(terms_.at(b)));
    if (node->Is("aten.mul")) return Product(terms_.at(a), terms_.at(b));
    if (node->Is("aten.div")) return Quotient(terms_.at(a), b);
    if (node->Is("aten.where")) return Masked(a, b, node->arg(2).node());
    return std::nullopt;
  }

  Terms Masked(Node* mask, Node* if_true, Node* if_false) {
    const bool keeps = IsNumber(if_false, 0);
    if (!pending_.checks_factors || pending_.waits(mask) ||
        (!keeps && !IsNumber(if_true, 0)))
      return std::nullopt;
    Terms terms = terms_.at(keeps ? if_true : if_false);
    if (!terms) return terms;
    for (Term& term : *terms) {
      Node*& own = term.monomial.tile;
      if (own == nullptr) own = tile_.Constant(1);
      own = tile_.Apply("where",
                        {mask, keeps ? own : if_true, keeps ? if_false : own});
    }
    return terms;
  }

  // u = (u - m) + m, if something of the row's is subtracted from it.
  Terms Centred(Node* u, const Node* subtracted) {
    Node* maximum = pending_.maximum(u);
    if (maximum == nullptr || TileAlgebra::Varies(subtracted, kColumns))
      return terms_.at(u);
    return {{{nullptr, {.distance = u}}, {outer_.Shift(maximum)}}};
  }

  Node* OrOne(Node* factor) {
    return factor == nullptr ? outer_.Constant(1) : factor;
  }

  Terms Negated(Terms terms) {
    if (!terms) return terms;
    for (Term& term : *terms)
      term.factor = outer_.Apply("neg", {OrOne(term.factor)});
    return terms;
  }

  Terms Sum(Terms a, const Terms& b) {
    if (!a || !b) return std::nullopt;
    for (const Term& term : *b) {
      const auto like = std::ranges::find(*a, term.monomial, &Term::monomial);
      if (like == a->end()) {
        a->push_back(term);
      } else {
        like->factor =
            outer_.Apply("add", {OrOne(like->factor), OrOne(term.factor)});
      }
    }
    return a;
  }

  // Two sums are not multiplied out: in a variance, all digits would cancel.
  Terms Product(Terms a, Terms b) {
    if (!a || !b) return std::nullopt;
    if (b->size() > 1) std::swap(a, b);
    if (b->size() > 1) return std::nullopt;
    const auto& [factor, by] = b->front();
    for (auto& [own_factor, own] : *a) {
      if ((own.exponent != nullptr && by.exponent != nullptr) ||
          (own.distance != nullptr && by.distance != nullptr))
        return std::nullopt;
      own_factor = outer_.Times(own_factor, factor);
      own.tile = tile_.Times(own.tile, by.tile);
      if (by.exponent != nullptr) own.exponent = by.exponent;
      if (by.distance != nullptr) own.distance = by.distance;
    }
    return a;
  }

  Terms Quotient(Terms terms, Node* divisor) {
    const bool varies = TileAlgebra::Varies(divisor, kColumns);
    if (!terms || (varies && pending_.waits(divisor))) return std::nullopt;
    for (auto& [factor, monomial] : *terms) {
      if (varies) {
        Node*& own = monomial.tile;
        own = tile_.Apply("div",
                          {own == nullptr ? tile_.Constant(1) : own, divisor});
      } else {
        factor = outer_.Apply(
            "div", {OrOne(factor), OutsideKernel(divisor, tile_, outer_)});
      }
    }
    return terms;
  }

  Terms Exponential(const Terms& terms) {
    if (!terms || terms->size() != 2) return std::nullopt;
    const Term& centred = terms->front();
    const Term& rest = terms->back();
    Node* u = centred.monomial.distance;
    if (u == nullptr || centred.factor != nullptr ||
        centred.monomial != Monomial{.distance = u} ||
        rest.monomial != Monomial())
      return std::nullopt;
    // A row of -inf is centred on 0, which may be far above what is subtracted.
    // Its factor must not overflow, since its sums are 0.
    Node* maximum = pending_.maximum(u);
    Node* exponent = OrOne(rest.factor);
    exponent = outer_.Apply(
        "where", {outer_.Apply("eq", {maximum, outer_.Constant(-HUGE_VAL)}),
                  outer_.Apply("add", {exponent, maximum}), exponent});
    return {{{outer_.Apply("exp", {exponent}), {.exponent = u}}}};
  }

  const Pending& pending_;
  TileAlgebra& tile_;
  Algebra& outer_;
  absl::flat_hash_map<const Node*, Terms> terms_;
};

}  // namespace

std::optional<std::vector<Term>> Separate(Node* formula, const Pending& pending,
                                          TileAlgebra& tile, Algebra& outer) {
  return Separator(pending, tile, outer).Run(formula);
}

Node* OutsideKernel(Node* formula, const TileAlgebra& tile, Algebra& outer) {
  absl::flat_hash_map<const Node*, Node*> copies;
  for (const Node* node : Cone({formula})) {
    const TileOperand* operand = tile.OperandOf(node);
    Node* copy =
        operand != nullptr
            ? operand->value
            : outer.Redo(*node, [&](Node* input) { return copies.at(input); });
    copies[node] = copy;
  }
  return copies.at(formula);
}

}  // namespace autochunk::tiling
