// A spec says which calls of an op are valid: each parameter has a domain to
// draw from, and constraints relate what was drawn. It knows nothing of our
// inference or our kernels, which it is there to check.

#ifndef AUTOCHUNK_OPCHECK_SPEC_H_
#define AUTOCHUNK_OPCHECK_SPEC_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "opcheck/random.h"
#include "opcheck/sample.h"

namespace autochunk::opcheck {

using Name = absl::string_view;

// The arguments that have been drawn so far, as constraints see them. Any
// question gets a harmless answer, so a constraint need not guard against the
// breach of another: asking for a dim that is out of range makes it moot.
class Args {
 public:
  explicit Args(const std::vector<SampleArgument>& drawn) : drawn_(drawn) {}

  const std::vector<SampleArgument>& drawn() const { return drawn_; }
  const SampleArgument& operator[](Name name) const;

  bool has(Name name) const;  // It is not None.
  bool is_tensor(Name name) const {
    return (*this)[name].kind != SampleArgument::Kind::kLiteral;
  }
  double number(Name name) const;
  int64_t integer(Name name) const {
    return static_cast<int64_t>(number(name));
  }
  bool flag(Name name) const { return number(name) != 0; }
  Dims integers(Name name) const { return (*this)[name].literal.integers(); }
  // One of a list of integers, in which a single one stands for all.
  int64_t at(Name name, int64_t index) const;

  // A number counts as a 0-d tensor.
  DType dtype(Name name) const;
  Dims shape(Name name) const;
  int rank(Name name) const { return static_cast<int>(shape(name).size()); }
  int64_t numel(Name name) const { return Layout{shape(name)}.numel(); }
  // `dim` may be negative, and a 0-d tensor has one dim of size 1.
  int64_t size(Name name, int64_t dim) const;
  int Wrap(int64_t dim, int rank) const;

  // For a constraint that has nothing to say about these arguments.
  bool Moot() const { return is_moot_ = true; }

  bool is_moot() const { return is_moot_; }
  // Whether a question was about an argument that has not been drawn.
  bool is_pending() const { return is_pending_; }

 private:
  const std::vector<SampleArgument>& drawn_;
  mutable bool is_moot_ = false;
  mutable bool is_pending_ = false;
};

// What a tuple's tensors lean towards.
enum class Edge : uint8_t {
  kNone,
  kStrided,
  kScalar,
  kEmpty,
  kUnit,
  kMixed,
  kNonFinite,
  kAll
};

struct Draw {
  Random& random;
  Edge edge;
  const Args& args;

  bool Leans(Edge towards) const {
    return edge == Edge::kAll ? random.Percent(15)
                              : edge == towards && random.Percent(70);
  }
};

struct Param {
  std::string name;
  std::function<SampleArgument(const Draw&)> draw;
  bool is_keyword = false;
  // Parameters are drawn by this, and then in order, so that one can depend on
  // those that come after it.
  int turn = 0;
};

struct Constraint {
  // Empty for an assumption: a limit of the spec, which no tuple breaks.
  std::string name;
  std::function<bool(const Args&)> holds;
};

struct Spec {
  std::string target;  // One overload: "aten.add.Tensor".
  std::vector<Param> params;
  std::vector<Constraint> constraints;
};

struct Sampling {
  uint64_t seed = 0;
  int count = 0;
};

// Up to `count` different tuples that meet every constraint but `broken`, which
// they do not, if it is given. They take the edges in turn.
std::vector<Sample> Enumerate(const Spec& spec, const Sampling& sampling,
                              const Constraint* broken = nullptr);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_SPEC_H_
