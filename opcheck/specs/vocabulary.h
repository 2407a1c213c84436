// The domains and constraints that specs are written in.

#ifndef AUTOCHUNK_OPCHECK_SPECS_VOCABULARY_H_
#define AUTOCHUNK_OPCHECK_SPECS_VOCABULARY_H_

#include <functional>
#include <string>
#include <vector>

#include "graph/schema.h"
#include "opcheck/spec.h"

namespace autochunk::opcheck {

using Names = std::vector<std::string>;
using Predicate = std::function<bool(const Args&)>;
using ShapeFn = std::function<Dims(const Args&)>;
using SizeFn = std::function<int64_t(const Args&)>;
using Elements = TensorSample::Elements;

// Domains. Each reaches a little beyond what is valid.

std::vector<DType> EveryDType();
// For ops that PyTorch has no half-precision kernels for on the CPU.
std::vector<DType> WideDTypes();

struct TensorDomain {
  // Mostly that of the first tensor, if it is among these.
  std::vector<DType> dtypes = EveryDType();
  int min_rank = 1;
  int max_rank = 4;
  // Mostly this shape, if given, and else one like an earlier tensor's.
  ShapeFn shape;
  double low = -4;
  double high = 4;
  // kSomeNonFinite permits them; only some tuples have them.
  Elements elements = Elements::kSomeNonFinite;
};

Param TensorIn(Name name, const TensorDomain& domain = {});
// Its elements are mostly in [0, limit), or in [-limit, limit) if it `wraps`.
Param Indices(Name name, const SizeFn& limit, const ShapeFn& shape = {},
              bool wraps = false);
Param Mask(Name name, const ShapeFn& shape = {});

Param Literal(Name name, const std::function<Argument(const Draw&)>& draw);
Param OneOf(Name name, const Arguments& values);
Param Strings(Name name, const Names& values);
Param Int(Name name, int64_t low, int64_t high);
Param Ints(Name name, const Dims& lengths, int64_t low, int64_t high);
// Mostly what the function gives.
Param IntNear(Name name, const SizeFn& value);
Param IntsNear(Name name, const ShapeFn& values);
Param Bool(Name name);
Param Scalar(Name name);
Param Dim(Name name = "dim");
Param DTypeArg(Name name = "dtype");

Param OrNone(const Param& param);
Param Keyword(Param param);
Param Late(Param param, int turn = 1);

ShapeFn ShapeOf(Name name);
// The size of `tensor` in the dim that the argument `dim` names.
SizeFn SizeAlong(Name tensor = "self");
// Absent if they do not broadcast.
std::optional<Dims> BroadcastOf(Dims a, const Dims& b);

// Constraints.

inline Constraint Assume(Predicate holds) { return {"", std::move(holds)}; }
inline Constraint Assume(Constraint constraint) {
  return Assume(std::move(constraint.holds));
}

Constraint DTypeIn(Name name, DTypes dtypes);
// The highest of bool, integer and float among the operands is in `dtypes`.
Constraint PromotesTo(const Names& names, DTypes dtypes);
// Of those that are tensors.
Constraint SameDType(const Names& names);
Constraint IsIndex(Name name);
Constraint IsMask(Name name);
Constraint InRange(Name name, const SizeFn& limit, bool wraps = false);

Constraint RankIn(Name name, int low, int high);
Constraint Broadcast(const Names& names);
// Each holds for None.
Constraint ShapeIs(Name name, const ShapeFn& shape);
Constraint BroadcastsTo(Name name, const ShapeFn& shape);
Constraint NotEmpty(Name name);
Constraint IsContiguous(Name name);

// For an integer or each of a list. With `extra`, `tensor` gains that many
// dims.
Constraint IsDimOf(Name name = "dim", Name tensor = "self", int extra = 0);
Constraint NamesDimsOnce(Name name);
Constraint AtLeast(Name name, double least);
Constraint LengthIn(Name name, const Dims& lengths);
Constraint IsOneOf(Name name, const Names& values);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_SPECS_VOCABULARY_H_
