// Sizes that may be symbolic, as under torch.compile(dynamic=True).

#ifndef AUTOCHUNK_GRAPH_SYM_INT_H_
#define AUTOCHUNK_GRAPH_SYM_INT_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace autochunk {

// A value for each of some symbols.
using Sizes = std::map<std::string, int64_t, std::less<>>;

class SymInt;
// An expression for each of some symbols.
using Bindings = std::map<std::string, SymInt, std::less<>>;

// An integer polynomial in normal form, so `==` decides `B*(T-1) == B*T - B`.
// Its variables are symbols, or calls such as `Max(1, s0)` that stay as they
// are until their arguments are known. Arithmetic that overflows gives a value
// that never evaluates.
class SymInt {
 public:
  struct Atom {
    std::string name;
    std::vector<SymInt> args;  // Empty for a symbol.
    std::string text;
  };
  struct Term {
    int64_t coefficient;
    std::vector<std::shared_ptr<const Atom>> atoms;  // Sorted by text.
  };

  // NOLINTNEXTLINE(google-explicit-constructor)
  SymInt(int64_t value = 0) : constant_(value) {}
  static SymInt Symbol(const std::string& name);
  // FloorDiv, CeilDiv, Mod, PythonMod, Max and Min are understood.
  static SymInt Call(const std::string& function, std::vector<SymInt> args);

  bool is_constant() const { return terms_ == nullptr; }
  // Requires is_constant().
  int64_t value() const;
  // The name, if this is one bare symbol.
  const std::string* AsSymbol() const;
  std::vector<Term> terms() const;

  // Symbols that the map lacks stay as they are.
  SymInt Substitute(const Sizes& sizes) const;
  SymInt Replace(const Bindings& bindings) const;
  std::optional<int64_t> Evaluate(const Sizes& sizes) const;
  void CollectSymbols(std::set<std::string>& symbols) const;
  bool overflowed() const;

  // The quotient, if `divisor` divides this for every value of the symbols.
  std::optional<SymInt> ExactDiv(const SymInt& divisor) const;

  // As SymPy prints it: "s0*s1 - 1".
  std::string ToString() const;

  friend SymInt operator+(const SymInt& a, const SymInt& b);
  friend SymInt operator*(const SymInt& a, const SymInt& b);
  friend SymInt operator-(const SymInt& a, const SymInt& b) {
    return a + b * -1;
  }
  friend bool operator==(const SymInt& a, const SymInt& b);

 private:
  template <typename Map>
  SymInt Rebuilt(const Map& values) const;
  static SymInt FromTerms(std::vector<Term> terms);

  int64_t constant_ = 0;
  std::shared_ptr<const std::vector<Term>> terms_;  // Leading term first.
};

// True if no values of the symbols make the two equal.
bool ProvablyDiffer(const SymInt& a, const SymInt& b);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_SYM_INT_H_
