// Specs of pointwise ops.

#include "absl/strings/str_cat.h"
#include "opcheck/specs/table.h"
#include "opcheck/specs/vocabulary.h"

namespace autochunk::opcheck {
namespace {

using enum DTypes;

// The dtype that operands promote to is in `dtypes`, and their shapes
// broadcast.
void AddOp(SpecTable& specs, Name names, DTypes dtypes,
           std::vector<Param> operands, const std::vector<Param>& others = {},
           std::vector<Constraint> constraints = {}) {
  Names promoted;
  Names tensors;
  for (const Param& operand : operands) {
    promoted.push_back(operand.name);
    if (operand.name != "scalar") tensors.push_back(operand.name);
  }
  if (dtypes != kAll) constraints.push_back(PromotesTo(promoted, dtypes));
  if (tensors.size() > 1) constraints.push_back(Broadcast(tensors));
  operands.insert(operands.end(), others.begin(), others.end());
  specs.Add(names, operands, constraints);
}

Param Self() { return TensorIn("self"); }
Param Other() { return TensorIn("other"); }
Param Within(Name name, double low, double high,
             std::vector<DType> dtypes = EveryDType()) {
  return TensorIn(name, {.dtypes = std::move(dtypes),
                         .low = low,
                         .high = high,
                         .elements = Elements::kAny});
}

// PyTorch wraps such a number in one op, and refuses it in the next.
Constraint NoNegativeForUnsigned(const Names& names) {
  return Assume([names](const Args& a) {
    bool has_unsigned = false;
    bool has_negative = false;
    for (const std::string& name : names) {
      if (!a.has(name)) continue;
      has_unsigned |= a.dtype(name) == DType::kU8;
      has_negative |= !a.is_tensor(name) && a.number(name) < 0;
    }
    return !has_unsigned || !has_negative;
  });
}

// A number that is not an operand, and so has to fit the operands' dtype.
Constraint FitsSelf(Name name) {
  return Assume([name = std::string(name)](const Args& a) {
    return IsFloat(a.dtype("self")) ||
           (a.dtype(name) == DType::kI64 && a.number(name) >= 0);
  });
}

void AddUnary(SpecTable& specs) {
  AddOp(specs,
        "_conj_physical acos acosh angle asin asinh atan atanh clone "
        "conj_physical cos cosh deg2rad erf "
        "erfc erfinv exp exp2 expm1 isfinite isinf isnan isneginf isposinf "
        "lgamma log log10 log1p log2 "
        "logical_not rad2deg reciprocal rsqrt sgn sigmoid sign signbit sin "
        "sinc sinh special_entr sqrt "
        "square tan tanh prims::exp2 prims::log2 prims::reciprocal "
        "prims::rsqrt prims::sign prims::signbit",
        kAll, {Self()});
  AddOp(specs,
        "abs ceil floor neg positive relu relu6 round trunc prims::abs "
        "prims::trunc",
        kNumbers, {Self()});
  AddOp(specs, "frac frexp.Tensor hardsigmoid hardswish mish selu silu",
        kFloats, {Self()});
  AddOp(specs, "bitwise_not prims::bitwise_not", kBits, {Self()});
  AddOp(specs, "round.decimals", kFloats,
        {TensorIn("self", {.dtypes = WideDTypes()})},
        {Keyword(Int("decimals", -1, 2))});
  specs.Add("_to_copy", {Within("self", 0, 4), Keyword(OrNone(DTypeArg()))});
  specs.Add("prims::convert_element_type", {Within("self", 0, 4), DTypeArg()});
  const Arguments replacements = {{}, 2.0, -1.5};
  specs.Add("nan_to_num",
            {Self(), OneOf("nan", replacements), OneOf("posinf", replacements),
             OneOf("neginf", replacements)});
}

void AddSpecial(SpecTable& specs) {
  AddOp(specs, "digamma i0 special_i0e special_i1 special_i1e prims::digamma",
        kAll, {Within("self", -4, 9)});
  AddOp(specs,
        "special_airy_ai special_bessel_j0 special_bessel_j1 special_bessel_y0 "
        "special_bessel_y1 "
        "special_modified_bessel_i0 special_modified_bessel_i1 "
        "special_modified_bessel_k0 "
        "special_modified_bessel_k1 special_scaled_modified_bessel_k0 "
        "special_scaled_modified_bessel_k1 "
        "special_spherical_bessel_j0",
        kAll, {Within("self", -4, 9, WideDTypes())});
  AddOp(specs, "special_erfcx", kAll, {Within("self", -2, 30, WideDTypes())});
  AddOp(specs, "special_log_ndtr", kAll,
        {Within("self", -30, 9, WideDTypes())});
  AddOp(specs, "special_ndtri", kAll,
        {Within("self", -0.25, 1.25, WideDTypes())});
  const Param eps = OneOf("eps", {{}, 0.25});
  AddOp(specs, "logit", kAll, {Within("self", -0.25, 1.25)}, {eps});
  AddOp(specs, "logit_backward", kFloats,
        {Other(), Within("self", -0.25, 1.25)}, {eps});
  AddOp(specs, "mvlgamma", kNumbers, {Within("self", 2, 6)}, {Int("p", 0, 3)},
        {AtLeast("p", 1)});
  specs.Add("polygamma", {Int("n", -1, 3), Within("self", 1, 6)},
            {AtLeast("n", 0)});
  const std::vector<Param> positive = {Within("self", 0.5, 6),
                                       Within("other", 0, 6)};
  AddOp(specs, "igamma igammac", kFloats, positive);
  const Param degree = OneOf("scalar", {0, 1, 2, 3, 5, 2.5, -2});
  AddOp(specs, "special_zeta", kAll,
        {Within("self", 1, 6, WideDTypes()),
         Within("other", 1, 6, WideDTypes())});
  for (const char* family :
       {"chebyshev_polynomial_t", "chebyshev_polynomial_u",
        "chebyshev_polynomial_v", "chebyshev_polynomial_w",
        "hermite_polynomial_h", "hermite_polynomial_he",
        "laguerre_polynomial_l", "legendre_polynomial_p",
        "shifted_chebyshev_polynomial_t", "shifted_chebyshev_polynomial_u",
        "shifted_chebyshev_polynomial_v", "shifted_chebyshev_polynomial_w"}) {
    const Param x = Within("self", -2, 2, WideDTypes());
    AddOp(specs, absl::StrCat("special_", family), kAll,
          {x, Within("other", -1, 5, WideDTypes())});
    AddOp(specs, absl::StrCat("special_", family, ".n_scalar"), kAll,
          {x, degree});
  }
}

void AddBinary(SpecTable& specs) {
  const Param scalar = Scalar("scalar");
  const Constraint fits = NoNegativeForUnsigned({"self", "scalar"});
  AddOp(specs,
        "atan2 clamp_max.Tensor clamp_min.Tensor copysign.Tensor div.Tensor "
        "eq.Tensor float_power.Tensor_Tensor "
        "fmax fmin ge.Tensor gt.Tensor le.Tensor logical_and logical_or "
        "logical_xor lt.Tensor max.other maximum "
        "min.other minimum mul.Tensor ne.Tensor special_xlog1py "
        "true_divide.Tensor xlogy.Tensor",
        kAll, {Self(), Other()});
  AddOp(specs,
        "clamp_max clamp_min copysign.Scalar div.Scalar eq.Scalar "
        "ge.Scalar gt.Scalar "
        "le.Scalar lt.Scalar mul.Scalar ne.Scalar true_divide.Scalar "
        "xlogy.Scalar_Other",
        kAll, {Self(), scalar}, {}, {fits});
  AddOp(specs,
        "hypot logaddexp logaddexp2 nextafter sigmoid_backward silu_backward "
        "tanh_backward",
        kFloats, {Self(), Other()});
  AddOp(specs, "heaviside", kAll, {Self(), Other()}, {},
        {SameDType({"self", "other"})});
  AddOp(specs, "ldexp.Tensor", kAll,
        {Self(),
         TensorIn("other", {.dtypes = {DType::kI32, DType::kI64, DType::kF32},
                            .elements = Elements::kAny})});

  // The ops of `prims` neither promote nor broadcast; ours are more lenient.
  const std::vector<Constraint> alike = {
      Assume(SameDType({"self", "other"})),
      Assume(ShapeIs("other", ShapeOf("self")))};
  specs.Add("prims::fmax prims::fmin prims::maximum prims::minimum",
            {Self(), Other()}, alike);
  std::vector<Constraint> floats = alike;
  floats.push_back(DTypeIn("self", kFloats));
  specs.Add("prims::hypot prims::nextafter", {Self(), Other()}, floats);
  specs.Add("prims::igamma prims::igammac",
            {Within("self", 0.5, 6), Within("other", 0, 6)}, floats);

  AddOp(specs,
        "__and__.Tensor __or__.Tensor __xor__.Tensor bitwise_and.Tensor "
        "bitwise_or.Tensor bitwise_xor.Tensor",
        kBits, {Self(), Other()});
  AddOp(specs,
        "__and__.Scalar __or__.Scalar __xor__.Scalar bitwise_and.Scalar "
        "bitwise_or.Scalar bitwise_xor.Scalar",
        kBits, {Self(), scalar}, {}, {fits});
  AddOp(specs,
        "__lshift__.Tensor __rshift__.Tensor bitwise_left_shift.Tensor "
        "bitwise_right_shift.Tensor gcd lcm",
        kIntegers, {Self(), Other()});
  AddOp(specs,
        "__lshift__.Scalar __rshift__.Scalar bitwise_left_shift.Tensor_Scalar "
        "bitwise_right_shift.Tensor_Scalar",
        kIntegers, {Self(), scalar}, {}, {fits});
}

void AddArithmetic(SpecTable& specs) {
  const Param scalar = Scalar("scalar");
  const Constraint fits = NoNegativeForUnsigned({"self", "scalar"});
  const Param alpha = OneOf("alpha", {1, 1, 2, 0.5, -2});
  const Constraint alpha_fits = FitsSelf("alpha");
  AddOp(specs, "add.Tensor", kAll, {Self(), Other()}, {Keyword(alpha)},
        {alpha_fits});
  AddOp(specs, "add.Scalar", kAll, {Self(), scalar}, {alpha},
        {alpha_fits, fits});
  AddOp(specs, "rsub.Tensor sub.Tensor", kAll, {Self(), Other()},
        {Keyword(alpha)},
        {alpha_fits, DTypeIn("self", kNumbers), DTypeIn("other", kNumbers)});
  AddOp(specs, "rsub.Scalar sub.Scalar", kAll, {Self(), scalar}, {alpha},
        {alpha_fits, fits, DTypeIn("self", kNumbers),
         DTypeIn("scalar", kNumbers)});

  // What an integer gives when it is divided by 0 depends on the device.
  const Param dividend = Within("self", -4, 4);
  const Param divisor = TensorIn("other", {.elements = Elements::kNonZero});
  const Param number = OneOf("scalar", {1, 2, 3, -2, 0.5, -1.5, true});
  AddOp(specs, "floor_divide fmod.Tensor remainder.Tensor", kNumbers,
        {dividend, divisor});
  AddOp(specs, "floor_divide.Scalar fmod.Scalar remainder.Scalar", kNumbers,
        {dividend, number}, {}, {fits});
  AddOp(specs, "remainder.Scalar_Tensor", kNumbers,
        {OneOf("scalar", {1, 3, 2.5, true}), divisor});
  const Param mode =
      Keyword(OrNone(Strings("rounding_mode", {"floor", "trunc"})));
  const Constraint known = IsOneOf("rounding_mode", {"floor", "trunc"});
  const Constraint has_number = Assume(DTypeIn("self", kNumbers));
  AddOp(specs, "div.Tensor_mode", kAll, {dividend, divisor}, {mode},
        {known, has_number});
  AddOp(specs, "div.Scalar_mode", kAll, {dividend, number}, {mode},
        {known, has_number, fits});

  AddOp(specs, "pow.Tensor_Tensor", kAll, {Self(), Other()}, {}, {has_number});
  AddOp(specs, "pow.Tensor_Scalar", kAll, {dividend, scalar}, {},
        {has_number, Assume([](const Args& a) {
           return IsFloat(a.dtype("self")) || a.number("scalar") >= 0;
         })});
  AddOp(specs, "float_power.Tensor_Scalar", kAll, {dividend, scalar});
  AddOp(specs, "pow.Scalar", kAll, {OneOf("scalar", {1, 2, 0.5}), dividend});

  const Param third = TensorIn("third");
  const Param value = Keyword(OneOf("value", {1, 2, 0.5}));
  AddOp(specs, "addcmul", kNumbers, {Self(), Other(), third}, {value},
        {FitsSelf("value")});
  AddOp(specs, "addcdiv", kAll, {Self(), Other(), third}, {value},
        {PromotesTo({"other", "third"}, kFloats)});
  AddOp(specs, "prims::fma", kAll, {Self(), Other(), third}, {},
        {Assume(SameDType({"self", "other", "third"}))});
  const std::vector<Constraint> unpromoted = {SameDType({"self", "other"}),
                                              DTypeIn("self", kFloats)};
  AddOp(specs, "lerp.Scalar", kAll, {dividend, Within("other", -4, 4)},
        {OneOf("weight", {0.25, 0.75, 2})}, unpromoted);
  AddOp(specs, "lerp.Tensor", kAll,
        {dividend, Within("other", -4, 4), Within("third", -1, 2)}, {},
        {unpromoted[0], unpromoted[1], Assume(SameDType({"self", "third"}))});
}

void AddChoices(SpecTable& specs) {
  const Param condition = Mask("condition");
  const Param number = OneOf("scalar", {0, 3, 2.5, true});
  specs.Add("where.self", {condition, Self(), Other()},
            {IsMask("condition"), Broadcast({"condition", "self", "other"})});
  const std::vector<Constraint> masks_self = {IsMask("condition"),
                                              Broadcast({"condition", "self"})};
  specs.Add("where.ScalarOther", {condition, Self(), number}, masks_self);
  specs.Add("where.ScalarSelf", {condition, number, Self()}, masks_self);
  specs.Add("where.Scalar", {condition, number, Scalar("other")},
            {IsMask("condition")});
  specs.Add("masked_fill.Scalar", {Self(), condition, number}, masks_self);
  const Param value =
      TensorIn("value", {.min_rank = 0,
                         .max_rank = 0,
                         .shape = [](const Args&) { return Dims(); },
                         .low = 0,
                         .elements = Elements::kAny});
  specs.Add("masked_fill.Tensor", {Self(), condition, value},
            {masks_self[0], masks_self[1], RankIn("value", 0, 0)});
  specs.Add("fill.Scalar", {Self(), number});
  specs.Add("fill.Tensor", {Self(), value}, {RankIn("value", 0, 0)});
  specs.Add("copy", {Self(), Within("src", 0, 4)},
            {BroadcastsTo("src", ShapeOf("self"))});

  const Constraint bounded = {
      "bounds", [](const Args& a) { return a.has("min") || a.has("max"); }};
  const Constraint has_number = Assume(DTypeIn("self", kNumbers));
  specs.Add(
      "clamp clip", {Self(), OrNone(Scalar("min")), OrNone(Scalar("max"))},
      {bounded, has_number, NoNegativeForUnsigned({"self", "min", "max"})});
  specs.Add("clamp.Tensor clip.Tensor",
            {Self(), OrNone(TensorIn("min")), OrNone(TensorIn("max"))},
            {bounded, has_number, Broadcast({"self", "min", "max"})});
}

void AddActivations(SpecTable& specs) {
  auto positive = [](Name name) { return OneOf(name, {1, 2, 0.5}); };
  AddOp(specs, "celu hardshrink leaky_relu softshrink", kFloats, {Self()},
        {positive("amount")});
  AddOp(specs, "elu", kFloats, {Self()},
        {positive("alpha"), positive("scale"), positive("input_scale")});
  AddOp(specs, "softplus", kFloats, {Self()},
        {positive("beta"), OneOf("threshold", {20, 1})});
  AddOp(specs, "hardtanh", kNumbers, {Self()},
        {OneOf("min_val", {0, 1, -1.5}), OneOf("max_val", {2, 2.5})},
        {FitsSelf("min_val"), FitsSelf("max_val")});
  AddOp(specs, "threshold", kNumbers, {Self()},
        {positive("threshold"), positive("value")},
        {FitsSelf("threshold"), FitsSelf("value")});
  AddOp(specs, "threshold_backward", kNumbers, {Other(), Self()},
        {positive("threshold")}, {FitsSelf("threshold")});
  const Param form = Keyword(Strings("approximate", {"none", "tanh"}));
  const Constraint known = IsOneOf("approximate", {"none", "tanh"});
  AddOp(specs, "gelu", kFloats, {Within("self", -4, 4)}, {form}, {known});
  specs.Add("gelu_backward", {Other(), Within("self", -4, 4), form},
            {known, DTypeIn("self", kFloats),
             Assume(ShapeIs("self", ShapeOf("other"))),
             Assume(SameDType({"self", "other"}))});
  specs.Add("native_dropout_backward",
            {Self(), Mask("mask"), OneOf("scale", {2.0, 1.25})},
            {Assume(IsMask("mask")), Broadcast({"self", "mask"})});
}

}  // namespace

void AddPointwiseSpecs(SpecTable& specs) {
  for (auto* add : {AddUnary, AddSpecial, AddBinary, AddArithmetic, AddChoices,
                    AddActivations})
    add(specs);
}

}  // namespace autochunk::opcheck
