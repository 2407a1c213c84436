// Specs of reductions, and of ops that work along whole dims.

#include <algorithm>

#include "opcheck/specs/table.h"
#include "opcheck/specs/vocabulary.h"

namespace autochunk::opcheck {
namespace {

using enum DTypes;

// For a reduction that has no identity. Naming no dim means all.
Constraint ReducesSomething() {
  return {"empty-dim", [](const Args& a) {
            const Dims dims = a.integers("dim");
            if (dims.empty()) return a.numel("self") > 0;
            return std::ranges::all_of(
                dims, [&](int64_t dim) { return a.size("self", dim) > 0; });
          }};
}

void AddReductions(SpecTable& specs) {
  const Param self = TensorIn("self");
  const Param dims = Ints("dim", {0, 1, 1, 1, 2}, -4, 3);
  const Param keepdim = Bool("keepdim");
  const Constraint in_range = IsDimOf();
  const Constraint once = NamesDimsOnce("dim");

  // A cast to an integer is undefined for some floats, so these have none.
  const Param castable =
      TensorIn("self", {.low = 0, .high = 2, .elements = Elements::kAny});
  const Param dtype = Keyword(OrNone(DTypeArg()));
  specs.Add("prod sum", {castable, dtype});
  specs.Add("sum.dim_IntList", {castable, OrNone(dims), keepdim, dtype},
            {in_range, once});
  specs.Add("prod.dim_int", {castable, Dim(), keepdim, dtype}, {in_range});
  const Constraint averages = {
      "dtype", [](const Args& a) {
        return IsFloat(a.dtype(a.has("dtype") ? "dtype" : "self"));
      }};
  specs.Add("mean", {self, dtype}, {averages});
  specs.Add("mean.dim", {self, OrNone(dims), keepdim, dtype},
            {in_range, once, averages});

  specs.Add("all any", {self});
  specs.Add("all.dim any.dim", {self, Dim(), keepdim}, {in_range});
  specs.Add("all.dims any.dims", {self, OrNone(dims), keepdim},
            {in_range, once});
  specs.Add("max min", {self}, {NotEmpty("self")});
  specs.Add("amax amin", {self, dims, keepdim},
            {in_range, once, ReducesSomething()});
  specs.Add("max.dim min.dim", {self, Dim(), keepdim},
            {in_range, ReducesSomething()});
  specs.Add("argmax argmin", {self, OrNone(Dim()), keepdim},
            {in_range, ReducesSomething(), DTypeIn("self", kNumbers)});
  specs.Add("logsumexp", {self, Ints("dim", {1, 1, 2}, -4, 3), keepdim},
            {in_range, once});

  const Param finite = TensorIn("self", {.elements = Elements::kAny});
  const std::vector<Constraint> varies = {in_range, once,
                                          DTypeIn("self", kFloats)};
  specs.Add("var.correction var_mean.correction",
            {finite, OrNone(dims),
             Keyword(OneOf("correction", {{}, 0, 1, 0.5})), Keyword(keepdim)},
            varies);
  specs.Add("var.dim", {finite, OrNone(dims), Bool("unbiased"), keepdim},
            varies);
}

void AddAlongDim(SpecTable& specs) {
  const Param self = TensorIn("self");
  const Constraint in_range = IsDimOf();
  const Constraint floats = DTypeIn("self", kFloats);
  specs.Add(
      "cumprod cumsum",
      {TensorIn("self", {.low = 0, .high = 2, .elements = Elements::kAny}),
       Dim(), Keyword(OrNone(DTypeArg()))},
      {in_range, Assume(DTypeIn("dtype", kNumbers))});
  specs.Add("logcumsumexp", {self, Dim()}, {in_range, floats});
  specs.Add("cummax cummin", {self, Dim()}, {in_range});
  specs.Add("sort.stable",
            {self, Keyword(OneOf("stable", {true})), Keyword(Dim()),
             Keyword(Bool("descending"))},
            {in_range});

  // Nothing says how these order equal elements.
  const Param distinct = TensorIn(
      "self", {.dtypes = {DType::kF64, DType::kF32, DType::kI64, DType::kI32},
               .elements = Elements::kDistinct});
  const Constraint k_fits = {
      "k.most", [](const Args& a) { return a.integer("k") <= SizeAlong()(a); }};
  specs.Add("sort", {distinct, Dim(), Bool("descending")}, {in_range});
  specs.Add("topk", {distinct, Int("k", -1, 5), Dim(), Bool("largest")},
            {in_range, AtLeast("k", 0), k_fits});
  specs.Add("kthvalue", {distinct, Int("k", 0, 5), Dim(), Bool("keepdim")},
            {in_range, AtLeast("k", 1), k_fits});
  specs.Add("median.dim nanmedian.dim", {distinct, Dim(), Bool("keepdim")},
            {in_range, ReducesSomething()});

  specs.Add("_log_softmax _softmax",
            {self, Dim(), OneOf("half_to_float", {false})}, {in_range, floats});
  specs.Add(
      "_log_softmax_backward_data _softmax_backward_data",
      {self,
       TensorIn("output", {.low = -2, .high = 1, .elements = Elements::kAny}),
       Dim(),
       Literal("input_dtype",
               [](const Draw& draw) { return draw.args.dtype("self"); })},
      {in_range, floats, Assume(SameDType({"self", "output"})),
       Assume(ShapeIs("output", ShapeOf("self")))});
}

}  // namespace

void AddReduceSpecs(SpecTable& specs) {
  AddReductions(specs);
  AddAlongDim(specs);
}

}  // namespace autochunk::opcheck
