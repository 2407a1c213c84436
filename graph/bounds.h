// Proves lower bounds of symbolic sizes. What is not proved is not assumed.

#ifndef AUTOCHUNK_GRAPH_BOUNDS_H_
#define AUTOCHUNK_GRAPH_BOUNDS_H_

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "graph/sym_int.h"

namespace autochunk {

class Bounds {
 public:
  // `least` has the least value of some symbols, and `sizes` are sizes of dims,
  // which are not negative. Any other symbol may have any value.
  Bounds() = default;
  explicit Bounds(Sizes least, std::vector<SymInt> sizes = {})
      : least_(std::move(least)), sizes_(std::move(sizes)) {}

  // Whether `x` >= `bound` for all values of the symbols.
  bool IsAtLeast(const SymInt& x, int64_t bound) const;

  // As SymInt::Call, but just one of the two where that is provably it.
  SymInt Max(const SymInt& a, const SymInt& b) const;
  SymInt Min(const SymInt& a, const SymInt& b) const;

  // A position that counts from the end of `size` if it is negative, as one
  // that counts from the front.
  SymInt FromFront(const SymInt& position, const SymInt& size) const;

 private:
  std::optional<int64_t> Least(const SymInt& x) const;
  std::optional<int64_t> LeastByTerms(const SymInt& x) const;
  std::optional<int64_t> LeastByExcess(const SymInt& x) const;
  std::optional<int64_t> LeastOfAtom(const SymInt::Atom& atom) const;

  Sizes least_;
  std::vector<SymInt> sizes_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_BOUNDS_H_
