// Schemas of the ops that PyTorch tags pointwise, and of casts and copies.

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

DType ResultDType(const Node& node) {
  const DType promoted = PromotedType(node);
  switch (node.schema()->result_type) {
    case ResultType::kSame:
      return promoted;
    case ResultType::kFloat:
      return IsFloat(promoted) ? promoted : DType::kF32;
    case ResultType::kBool:
      return DType::kBool;
    case ResultType::kOfSelf:
      return Self(node).dtype;
    case ResultType::kOfDTypeArgument:
      return node.arg("dtype").dtype().value_or(promoted);
  }
  return promoted;
}

absl::StatusOr<Type> InferPointwise(const Node& node) {
  std::optional<TensorType> result;
  for (const Node* input : node.inputs()) {
    const TensorType* operand = input->type().tensor();
    if (operand == nullptr) continue;
    if (!result) {
      result = operand->With(operand->shape);
      continue;
    }
    // A 0-d tensor on the CPU may join tensors on any device.
    if (result->shape.empty() && operand->device != "cpu")
      result->device = operand->device;
    AC_ASSIGN_OR_RETURN(result->shape,
                        Broadcast(result->shape, operand->shape));
  }
  if (!result) return Type();
  result->dtype = ResultDType(node);
  return *std::move(result);
}

absl::StatusOr<Type> InferDifference(const Node& node) {
  for (const Argument* operand : {&node.arg("self"), &node.arg("other")}) {
    if (operand->kind() == Argument::Kind::kBool ||
        (operand->tensor() != nullptr &&
         operand->tensor()->dtype == DType::kBool))
      return Invalid("booleans cannot be subtracted");
  }
  return InferPointwise(node);
}

absl::StatusOr<Type> InferRoundingDiv(const Node& node) {
  AC_ASSIGN_OR_RETURN(Type type, InferPointwise(node));
  const std::string mode = node.arg("rounding_mode").ToString();
  if (mode != "None" && mode != "'floor'" && mode != "'trunc'")
    return Invalid(mode, " is not a rounding mode");
  if (type.tensor() == nullptr || IsFloat(type.tensor()->dtype)) return type;
  if (mode == "None") return type.tensor()->With(DType::kF32);
  if (type.tensor()->dtype == DType::kBool)
    return Invalid("booleans cannot be divided with rounding");
  return type;
}

absl::StatusOr<Type> InferSquare(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, InferPointwise(node));
  const bool is_bool =
      type.tensor() != nullptr && type.tensor()->dtype == DType::kBool;
  return is_bool ? type.tensor()->With(DType::kI64) : type;
}

// For an op whose first two operands are not promoted.
absl::StatusOr<Type> InferUnpromoted(const Node& node) {
  const std::vector<Parameter>& parameters = node.schema()->parameters;
  AC_RETURN_IF_ERROR(
      ExpectOneDType(node, {parameters[0].name, parameters[1].name}));
  return InferPointwise(node);
}

absl::StatusOr<Type> InferWhere(const Node& node) {
  if (node.arg("condition").tensor()->dtype > DType::kU8)
    return Invalid("the condition must be boolean");
  return InferPointwise(node);
}

absl::StatusOr<Type> InferFill(const Node& node) {
  const TensorType* value = node.arg("value").tensor();
  if (value != nullptr && value->rank() > 0)
    return Invalid("the value must be a number or a 0-d tensor");
  if (node.Is("aten.masked_fill") &&
      node.arg("mask").tensor()->dtype != DType::kBool)
    return Invalid("the mask must be boolean");
  return InferPointwise(node);
}

absl::StatusOr<Type> InferCopy(const Node& node) {
  if (const TensorType* source = node.arg("src").tensor()) {
    AC_RETURN_IF_ERROR(ExpectBroadcastsTo(source->shape, Self(node).shape));
  }
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferClamp(const Node& node) {
  if (node.arg("min").is_none() && node.arg("max").is_none())
    return Invalid("expected at least one bound");
  return InferPointwise(node);
}

absl::StatusOr<Type> InferGelu(const Node& node) {
  const std::string form = node.arg("approximate").ToString();
  if (form != "'none'" && form != "'tanh'")
    return Invalid(form, " is not an approximation of gelu");
  return InferPointwise(node);
}

template <size_t kPosition, int kLeast>
absl::StatusOr<Type> InferWithOrder(const Node& node) {
  AC_RETURN_IF_ERROR(
      ExpectAtLeast(node.arg(kPosition).integer(), kLeast, "the order"));
  return InferPointwise(node);
}

// For an op that needs a float among two of its operands, whatever the others.
template <size_t kFirst>
absl::Status ExpectFloatAmongTwo(const Node& node) {
  for (const size_t position : {kFirst, kFirst + 1}) {
    const TensorType* operand = node.arg(position).tensor();
    if (operand == nullptr || IsFloat(operand->dtype)) return absl::OkStatus();
  }
  return Invalid("it is not defined for integers");
}

absl::StatusOr<Type> InferAddcdiv(const Node& node) {
  AC_RETURN_IF_ERROR(ExpectFloatAmongTwo<1>(node));
  return InferPointwise(node);
}

absl::StatusOr<Type> InferLerp(const Node& node) {
  AC_RETURN_IF_ERROR(ExpectFloatAmongTwo<0>(node));
  return InferUnpromoted(node);
}

absl::StatusOr<Type> InferFloatPower(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, InferPointwise(node));
  return type.tensor() == nullptr ? type : type.tensor()->With(DType::kF64);
}

absl::StatusOr<Type> InferFrexp(const Node& node) {
  const TensorType& self = Self(node);
  return Type::Tuple({self.With(self.dtype), self.With(DType::kI32)});
}

}  // namespace

void AddPointwiseSchemas(SchemaTable& table) {
  using enum ResultType;
  auto add = [&](ResultType result, absl::string_view parameters,
                 absl::string_view names) {
    table.Add(names, parameters, OpKind::kPointwise, InferPointwise, result);
  };
  auto add_checked = [&](SchemaTable::Infer infer, ResultType result,
                         absl::string_view parameters,
                         absl::string_view names) {
    table.Add(names, parameters, OpKind::kPointwise, infer, result);
  };
  constexpr absl::string_view kUnary = "Operand self";
  constexpr absl::string_view kBinary = "Operand self, Operand other";

  add(kSame, kUnary,
      "_conj_physical abs bitwise_not ceil conj_physical floor frac "
      "hardsigmoid "
      "hardswish mish neg positive relu relu6 selu sgn sign silu trunc "
      "prims::abs prims::bitwise_not prims::sign "
      "prims::trunc");
  add(kFloat, kUnary,
      "acos acosh angle asin asinh atan atanh cos cosh deg2rad digamma erf "
      "erfc "
      "erfinv exp exp2 expm1 i0 lgamma log log10 log1p log2 rad2deg reciprocal "
      "rsqrt sigmoid sin sinc sinh sqrt tan tanh special_airy_ai "
      "special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 "
      "special_entr special_erfcx special_i0e special_i1 special_i1e "
      "special_log_ndtr special_modified_bessel_i0 special_modified_bessel_i1 "
      "special_modified_bessel_k0 special_modified_bessel_k1 special_ndtri "
      "special_scaled_modified_bessel_k0 special_scaled_modified_bessel_k1 "
      "special_spherical_bessel_j0 prims::digamma prims::exp2 prims::log2 "
      "prims::reciprocal prims::rsqrt");
  add(kBool, kUnary,
      "isfinite isinf isnan isneginf isposinf logical_not signbit "
      "prims::signbit");

  add(kSame, kBinary,
      "__and__ __lshift__ __or__ __rshift__ __xor__ bitwise_and "
      "bitwise_left_shift "
      "bitwise_or bitwise_right_shift bitwise_xor floor_divide fmax fmin fmod "
      "gcd "
      "hypot lcm logaddexp logaddexp2 max.other maximum min.other "
      "minimum mul nextafter remainder prims::fmax prims::fmin prims::hypot "
      "prims::maximum prims::minimum prims::nextafter");
  add(kFloat, kBinary,
      "atan2 copysign div igamma igammac ldexp true_divide xlogy "
      "special_chebyshev_polynomial_t special_chebyshev_polynomial_u "
      "special_chebyshev_polynomial_v special_chebyshev_polynomial_w "
      "special_hermite_polynomial_h special_hermite_polynomial_he "
      "special_laguerre_polynomial_l special_legendre_polynomial_p "
      "special_shifted_chebyshev_polynomial_t "
      "special_shifted_chebyshev_polynomial_u "
      "special_shifted_chebyshev_polynomial_v "
      "special_shifted_chebyshev_polynomial_w "
      "special_xlog1py special_zeta prims::igamma prims::igammac");
  add(kBool, kBinary, "eq ge gt le logical_and logical_or logical_xor lt ne");
  constexpr absl::string_view kScaled =
      "Operand self, Operand other, Scalar alpha=1";
  add(kSame, kScaled, "add");
  add_checked(InferDifference, kSame, kScaled, "rsub sub");
  add_checked(InferSquare, kSame, kUnary, "square");
  add_checked(InferUnpromoted, kSame, kBinary, "heaviside");
  add_checked(InferRoundingDiv, kSame,
              "Operand self, Operand other, any rounding_mode",
              "div.Scalar_mode div.Tensor_mode");
  add(kSame, "Operand self, Operand exponent", "pow");
  table.Add("float_power", "Operand self, Operand exponent", OpKind::kPointwise,
            InferFloatPower);
  table.Add("frexp", "Tensor self", OpKind::kPointwise, InferFrexp);

  add(kSame, "Operand a, Operand b, Operand c", "prims::fma");
  constexpr absl::string_view kTernary =
      "Operand self, Operand tensor1, Operand tensor2, Scalar value=1";
  add(kSame, kTernary, "addcmul");
  add_checked(InferAddcdiv, kSame, kTernary, "addcdiv");
  add_checked(InferLerp, kSame, "Operand self, Operand end, Operand weight",
              "lerp");
  add_checked(InferWhere, kSame,
              "Tensor condition, Operand self, Operand other", "where");
  add_checked(InferFill, kOfSelf, "Tensor self, Tensor mask, Operand value",
              "masked_fill");
  add_checked(InferClamp, kSame,
              "Operand self, Operand? min=None, Operand? max=None",
              "clamp clip");
  add(kSame, "Operand self, Operand min", "clamp_min");
  add(kSame, "Operand self, Operand max", "clamp_max");

  add(kSame, "Operand self, Scalar alpha=1.0", "celu");
  add(kSame,
      "Operand self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1",
      "elu");
  add_checked(InferGelu, kSame, "Operand self, any approximate=none", "gelu");
  add(kSame, "Operand self, Scalar lambd=0.5", "hardshrink softshrink");
  add(kSame, "Operand self, Scalar min_val=-1, Scalar max_val=1", "hardtanh");
  add(kSame, "Operand self, Scalar negative_slope=0.01", "leaky_relu");
  add(kFloat, "Operand self, Scalar? eps=None", "logit");
  add_checked(InferWithOrder<1, 1>, kFloat, "Operand self, int p", "mvlgamma");
  add(kSame,
      "Operand self, Scalar? nan=None, Scalar? posinf=None, Scalar? "
      "neginf=None",
      "nan_to_num");
  add_checked(InferWithOrder<0, 0>, kFloat, "int n, Operand self", "polygamma");
  add(kSame, kUnary, "round");
  add(kSame, "Operand self, int decimals", "round.decimals");
  add(kSame, "Operand self, Scalar beta=1, Scalar threshold=20", "softplus");
  add(kSame, "Operand self, Scalar threshold, Scalar value", "threshold");

  add_checked(InferGelu, kSame,
              "Operand grad_output, Operand self, any approximate=none",
              "gelu_backward");
  add(kSame, "Operand grad_output, Operand self, Scalar? eps=None",
      "logit_backward");
  add(kFloat, "Operand grad_output, Tensor mask, Scalar scale",
      "native_dropout_backward");
  add(kSame, "Operand grad_output, Operand output",
      "sigmoid_backward silu_backward tanh_backward");
  add(kSame, "Operand grad_output, Operand self, Scalar threshold",
      "threshold_backward");

  add(kOfSelf, "Tensor self, any memory_format=None", "clone");
  add_checked(InferCopy, kOfSelf,
              "Tensor self, Operand src, bool non_blocking=False", "copy");
  add_checked(InferFill, kOfSelf, "Tensor self, Operand value", "fill");
  add(kOfDTypeArgument, "Tensor a, DType dtype", "prims::convert_element_type");
  // With a device argument the call does not bind, and stays where it is.
  add(kOfDTypeArgument,
      "Tensor self, DType? dtype=None, any memory_format=None", "_to_copy");

  table.Restrict(DTypes::kNumbers,
                 "abs addcmul ceil clamp clip floor floor_divide fmod hardtanh "
                 "mvlgamma neg positive "
                 "relu relu6 remainder round threshold threshold_backward "
                 "trunc prims::abs prims::trunc");
  table.Restrict(DTypes::kFloats,
                 "celu elu frac frexp gelu gelu_backward hardshrink "
                 "hardsigmoid hardswish hypot igamma "
                 "igammac leaky_relu logaddexp logaddexp2 logit_backward mish "
                 "nextafter round.decimals selu "
                 "sigmoid_backward silu silu_backward softplus softshrink "
                 "tanh_backward prims::hypot "
                 "prims::igamma prims::igammac prims::nextafter");
  table.Restrict(
      DTypes::kIntegers,
      "__lshift__ __rshift__ bitwise_left_shift bitwise_right_shift gcd lcm");
  table.Restrict(DTypes::kBits,
                 "__and__ __or__ __xor__ bitwise_and bitwise_not bitwise_or "
                 "bitwise_xor prims::bitwise_not");
}

}  // namespace autochunk
