#include "graph/sym_int.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/macros.h"

namespace autochunk {
namespace {

using Term = SymInt::Term;
using AtomPtr = std::shared_ptr<const SymInt::Atom>;

constexpr size_t kMaxTerms = 256;
constexpr size_t kMaxDegree = 64;
// A chain of calls can double the text with each link.
constexpr size_t kMaxCallLength = 1 << 11;
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();

// No symbol can have this name.
const SymInt& Overflow() {
  static const auto* const kValue = new SymInt(SymInt::Symbol("<overflow>"));
  return *kValue;
}

bool ByText(const AtomPtr& a, const AtomPtr& b) { return a->text < b->text; }

// Graded lexicographic order, which multiplication preserves.
bool Leads(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::lexicographical_compare(a.atoms.begin(), a.atoms.end(),
                                      b.atoms.begin(), b.atoms.end(), ByText);
}

bool SameAtoms(const Term& a, const Term& b) {
  return !Leads(a, b) && !Leads(b, a);
}

std::optional<SymInt> Fold(const std::string& function, const SymInt& a,
                           const SymInt& b) {
  const bool is_max = function == "Max";
  if (is_max || function == "Min") {
    const SymInt difference = a - b;
    if (!difference.is_constant()) return std::nullopt;
    return (difference.value() > 0) == is_max ? a : b;
  }
  const bool is_mod = function == "Mod" || function == "PythonMod";
  if (!is_mod && function != "FloorDiv" && function != "CeilDiv")
    return std::nullopt;
  if (std::optional<SymInt> quotient = a.ExactDiv(b))
    return is_mod ? 0 : *quotient;
  if (!a.is_constant() || !b.is_constant() || b == 0 || b == -1)
    return std::nullopt;
  // Inexact, and C++ rounds towards zero.
  const bool negative = (a.value() < 0) != (b.value() < 0);
  const SymInt floor = a.value() / b.value() - (negative ? 1 : 0);
  if (is_mod) return a - floor * b;
  return function == "CeilDiv" ? floor + 1 : floor;
}

std::string CallText(const std::string& function,
                     const std::vector<SymInt>& args) {
  if (function == "FloorDiv" && args.size() == 2) {
    auto operand = [](const SymInt& x) {
      const bool bare = x.is_constant() || x.AsSymbol() != nullptr;
      return bare ? x.ToString() : absl::StrCat("(", x.ToString(), ")");
    };
    return absl::StrCat("(", operand(args[0]), "//", operand(args[1]), ")");
  }
  auto append = [](std::string* out, const SymInt& x) { *out += x.ToString(); };
  return absl::StrCat(function, "(", absl::StrJoin(args, ", ", append), ")");
}

}  // namespace

SymInt SymInt::Symbol(const std::string& name) {
  return FromTerms({{1, {std::make_shared<Atom>(Atom{name, {}, name})}}});
}

SymInt SymInt::Call(const std::string& function, std::vector<SymInt> args) {
  AC_CHECK(!args.empty());
  if (std::ranges::any_of(args, &SymInt::overflowed)) return Overflow();
  if (args.size() > 2 && (function == "Max" || function == "Min")) {
    SymInt result = args[0];
    for (const SymInt& arg : args) result = Call(function, {result, arg});
    return result;
  }
  if (args.size() == 2) {
    if (std::optional<SymInt> folded = Fold(function, args[0], args[1]))
      return *folded;
  }
  std::string text = CallText(function, args);
  if (text.size() > kMaxCallLength) return Overflow();
  return FromTerms({{1,
                     {std::make_shared<Atom>(
                         Atom{function, std::move(args), std::move(text)})}}});
}

SymInt SymInt::FromTerms(std::vector<Term> terms) {
  std::ranges::sort(terms, Leads);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (merged.empty() || !SameAtoms(merged.back(), term)) {
      merged.push_back(std::move(term));
    } else if (__builtin_add_overflow(merged.back().coefficient,
                                      term.coefficient,
                                      &merged.back().coefficient)) {
      return Overflow();
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged[0].atoms.empty()) return merged[0].coefficient;
  if (merged.size() > kMaxTerms || merged[0].atoms.size() > kMaxDegree)
    return Overflow();
  SymInt result;
  result.terms_ = std::make_shared<std::vector<Term>>(std::move(merged));
  return result;
}

int64_t SymInt::value() const {
  AC_CHECK(is_constant());
  return constant_;
}

const std::string* SymInt::AsSymbol() const {
  if (is_constant() || terms_->size() != 1) return nullptr;
  const Term& term = terms_->front();
  const bool bare = term.coefficient == 1 && term.atoms.size() == 1 &&
                    term.atoms[0]->args.empty();
  return bare ? &term.atoms[0]->name : nullptr;
}

std::vector<Term> SymInt::terms() const {
  return is_constant() ? std::vector<Term>{{constant_, {}}} : *terms_;
}

bool SymInt::overflowed() const {
  return !is_constant() && terms_ == Overflow().terms_;
}

template <typename Map>
SymInt SymInt::Rebuilt(const Map& values) const {
  if (is_constant() || overflowed()) return *this;
  SymInt sum = 0;
  for (const Term& term : *terms_) {
    SymInt product = term.coefficient;
    for (const AtomPtr& atom : term.atoms) {
      if (atom->args.empty()) {
        const auto known = values.find(atom->name);
        product = product * (known == values.end() ? FromTerms({{1, {atom}}})
                                                   : known->second);
        continue;
      }
      std::vector<SymInt> args = atom->args;
      for (SymInt& arg : args) arg = arg.Rebuilt(values);
      product = product * Call(atom->name, std::move(args));
    }
    sum = sum + product;
  }
  return sum;
}

SymInt SymInt::Substitute(const Sizes& sizes) const { return Rebuilt(sizes); }
SymInt SymInt::Replace(const Bindings& bindings) const {
  return Rebuilt(bindings);
}

std::optional<int64_t> SymInt::Evaluate(const Sizes& sizes) const {
  if (is_constant()) return constant_;
  const SymInt result = Substitute(sizes);
  if (!result.is_constant()) return std::nullopt;
  return result.constant_;
}

void SymInt::CollectSymbols(std::set<std::string>& symbols) const {
  if (is_constant()) return;
  for (const Term& term : *terms_) {
    for (const AtomPtr& atom : term.atoms) {
      if (atom->args.empty()) symbols.insert(atom->name);
      for (const SymInt& arg : atom->args) arg.CollectSymbols(symbols);
    }
  }
}

std::optional<SymInt> SymInt::ExactDiv(const SymInt& divisor) const {
  if (divisor == 1) return *this;
  if (divisor == 0 || overflowed() || divisor.overflowed()) return std::nullopt;
  // Long division: each step cancels the leading term of what is left.
  const Term lead = divisor.terms().front();
  SymInt quotient = 0;
  for (SymInt rest = *this; rest != 0;) {
    const Term top = rest.terms().front();
    if (top.coefficient == kLowest || top.coefficient % lead.coefficient != 0 ||
        !std::ranges::includes(top.atoms, lead.atoms, ByText)) {
      return std::nullopt;
    }
    Term term{top.coefficient / lead.coefficient, {}};
    std::ranges::set_difference(top.atoms, lead.atoms,
                                std::back_inserter(term.atoms), ByText);
    const SymInt step = FromTerms({term});
    quotient = quotient + step;
    rest = rest - step * divisor;
    if (rest.overflowed()) return std::nullopt;
  }
  return quotient;
}

std::string SymInt::ToString() const {
  if (is_constant()) return absl::StrCat(constant_);
  std::string text;
  for (const Term& term : *terms_) {
    const bool negative = term.coefficient < 0;
    if (!text.empty()) {
      text += negative ? " - " : " + ";
    } else if (negative) {
      text += "-";
    }
    std::vector<std::string> factors;
    const std::string magnitude =
        absl::StrCat(term.coefficient).substr(negative ? 1 : 0);
    if (magnitude != "1" || term.atoms.empty()) factors.push_back(magnitude);
    for (const AtomPtr& atom : term.atoms) factors.push_back(atom->text);
    text += absl::StrJoin(factors, "*");
  }
  return text;
}

SymInt operator+(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) {
    int64_t sum = 0;
    return __builtin_add_overflow(a.constant_, b.constant_, &sum) ? Overflow()
                                                                  : sum;
  }
  if (a.overflowed() || b.overflowed()) return Overflow();
  std::vector<Term> terms = a.terms();
  for (Term& term : b.terms()) terms.push_back(std::move(term));
  return SymInt::FromTerms(std::move(terms));
}

SymInt operator*(const SymInt& a, const SymInt& b) {
  if (a.is_constant() && b.is_constant()) {
    int64_t product = 0;
    return __builtin_mul_overflow(a.constant_, b.constant_, &product)
               ? Overflow()
               : product;
  }
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.overflowed() || b.overflowed()) return Overflow();
  std::vector<Term> terms;
  const std::vector<Term> right = b.terms();
  for (const Term& x : a.terms()) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back();
      if (__builtin_mul_overflow(x.coefficient, y.coefficient,
                                 &term.coefficient))
        return Overflow();
      std::ranges::merge(x.atoms, y.atoms, std::back_inserter(term.atoms),
                         ByText);
    }
  }
  return SymInt::FromTerms(std::move(terms));
}

bool operator==(const SymInt& a, const SymInt& b) {
  if (a.terms_ == b.terms_) return a.constant_ == b.constant_;
  if (a.is_constant() || b.is_constant()) return false;
  return std::ranges::equal(
      *a.terms_, *b.terms_, [](const Term& x, const Term& y) {
        return x.coefficient == y.coefficient && SameAtoms(x, y);
      });
}

bool ProvablyDiffer(const SymInt& a, const SymInt& b) {
  return a != b &&
         ((a.is_constant() && b.is_constant()) || (a - b).is_constant());
}

}  // namespace autochunk
