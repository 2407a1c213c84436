#include "graph/bounds.h"

#include <algorithm>
#include <utility>

namespace autochunk {

bool Bounds::IsAtLeast(const SymInt& x, int64_t bound) const {
  return Least(x) >= bound;
}

SymInt Bounds::Max(const SymInt& a, const SymInt& b) const {
  if (IsAtLeast(a - b, 0)) return a;
  return IsAtLeast(b - a, 0) ? b : SymInt::Call("Max", {a, b});
}

SymInt Bounds::Min(const SymInt& a, const SymInt& b) const {
  if (IsAtLeast(a - b, 0)) return b;
  return IsAtLeast(b - a, 0) ? a : SymInt::Call("Min", {a, b});
}

SymInt Bounds::FromFront(const SymInt& position, const SymInt& size) const {
  if (IsAtLeast(position, 0)) return position;
  if (position.is_constant() || IsAtLeast(position * -1, 1))
    return position + size;
  const SymInt is_negative = Min(Max(position * -1, 0), 1);
  return position + is_negative * size;
}

// An absent bound compares below all others, as it should.
std::optional<int64_t> Bounds::Least(const SymInt& x) const {
  std::optional<int64_t> least = LeastByTerms(x);
  if (x.is_constant()) return least;
  if (!least) least = LeastByExcess(x);
  for (const SymInt& size : sizes_) {
    if (!size.is_constant()) least = std::max(least, LeastByTerms(x - size));
  }
  return least;
}

std::optional<int64_t> Bounds::LeastByTerms(const SymInt& x) const {
  if (x.is_constant()) return x.value();
  SymInt sum = 0;
  for (const SymInt::Term& term : x.terms()) {
    SymInt product = term.coefficient;
    for (const auto& atom : term.atoms) {
      const std::optional<int64_t> factor = LeastOfAtom(*atom);
      if (term.coefficient < 0 || !factor || *factor < 0) return std::nullopt;
      product = product * *factor;
    }
    sum = sum + product;
  }
  return sum.Evaluate({});
}

// With each symbol as its least value and an excess, b*t - b has no negative
// term left.
std::optional<int64_t> Bounds::LeastByExcess(const SymInt& x) const {
  if (x.overflowed() || x.terms().front().atoms.size() < 2) return std::nullopt;
  Sizes excesses;
  SymInt shifted = 0;
  for (const SymInt::Term& term : x.terms()) {
    SymInt product = term.coefficient;
    for (const auto& atom : term.atoms) {
      const auto least = least_.find(atom->text);
      if (least == least_.end()) return std::nullopt;
      excesses[atom->text] = 0;
      product = product * (SymInt::Symbol(atom->text) + least->second);
    }
    shifted = shifted + product;
  }
  return Bounds(std::move(excesses)).LeastByTerms(shifted);
}

// Recurses once for each level of calls.
std::optional<int64_t> Bounds::LeastOfAtom(const SymInt::Atom& atom) const {
  if (const auto found = least_.find(atom.text); found != least_.end())
    return found->second;
  std::optional<int64_t> least;
  if (atom.args.size() == 2) {
    const std::optional<int64_t> a = LeastByTerms(atom.args[0]);
    const std::optional<int64_t> b = LeastByTerms(atom.args[1]);
    if (atom.name == "Max") least = std::max(a, b);
    if (atom.name == "Min") least = std::min(a, b);
    if ((atom.name == "FloorDiv" || atom.name == "CeilDiv") && a && b &&
        *a >= 0 && *b > 0)
      least = atom.args[1].is_constant() ? *a / *b : 0;
    if ((atom.name == "Mod" || atom.name == "PythonMod") && b > 0) least = 0;
  }
  const bool is_size = std::ranges::any_of(
      sizes_, [&](const SymInt& size) { return size.ToString() == atom.text; });
  return is_size ? std::max(least, std::optional<int64_t>(0)) : least;
}

}  // namespace autochunk
