// Schemas of reductions, and of ops that work along whole dims: scans, sorts
// and normalisations.

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

absl::StatusOr<Type> InferReduced(const Node& node) {
  const TensorType& self = Self(node);
  AC_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedDims(node));
  Shape shape;
  for (int dim = 0; dim < self.rank(); ++dim) {
    if (!reduced[dim]) {
      shape.push_back(self.shape[dim]);
    } else if (node.arg("keepdim").boolean()) {
      shape.emplace_back(1);
    }
  }
  return self.With(std::move(shape));
}

// For a reduction that has no identity.
absl::StatusOr<Type> InferExtreme(const Node& node) {
  AC_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedDims(node));
  for (size_t dim = 0; dim < reduced.size(); ++dim) {
    if (reduced[dim] && Self(node).shape[dim] == 0)
      return Invalid("it reduces an empty dim");
  }
  return InferReduced(node);
}

absl::StatusOr<Type> InferLogSumExp(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, InferReduced(node));
  return IsFloat(Self(node).dtype) ? type : type.tensor()->With(DType::kF32);
}

absl::StatusOr<Type> InferAlongDim(const Node& node) {
  const TensorType& self = Self(node);
  AC_RETURN_IF_ERROR(WrapDim(node.arg("dim").integer(), self.rank()).status());
  return self.With(self.shape);
}

// Sums and products of integers are 64 bits wide unless told otherwise.
template <SchemaTable::Infer kShape>
absl::StatusOr<Type> Accumulated(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, kShape(node));
  const DType self = Self(node).dtype;
  return type.tensor()->With(
      node.arg("dtype").dtype().value_or(IsFloat(self) ? self : DType::kI64));
}

absl::StatusOr<Type> InferMean(const Node& node) {
  AC_ASSIGN_OR_RETURN(Type type, Accumulated<InferReduced>(node));
  if (!IsFloat(type.tensor()->dtype))
    return Invalid("a mean needs a floating-point dtype");
  return type;
}

template <SchemaTable::Infer kValues>
absl::StatusOr<Type> WithIndices(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type values, kValues(node));
  return Type::Tuple({values, values.tensor()->With(DType::kI64)});
}

absl::StatusOr<Type> InferIndices(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type values, InferExtreme(node));
  return values.tensor()->With(DType::kI64);
}

absl::StatusOr<Type> InferLogical(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type values, InferReduced(node));
  return Self(node).dtype == DType::kU8 ? values
                                        : values.tensor()->With(DType::kBool);
}

absl::StatusOr<Type> InferPair(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type values, InferReduced(node));
  return Type::Tuple({values, values});
}

absl::StatusOr<Type> InferTopK(const Node& node) {
  AC_RETURN_IF_ERROR(InferAlongDim(node).status());
  Shape shape = Self(node).shape;
  SymInt only_element = 1;
  SymInt& size =
      shape.empty() ? only_element : shape[DimOf(node, Self(node).rank())];
  const SymInt k = node.arg("k").size().value();
  AC_RETURN_IF_ERROR(ExpectAtLeast(k, 0, "`k`"));
  if (k.is_constant() && size.is_constant() && k.value() > size.value()) {
    return Invalid("k is ", k.value(), " but the dim has size ", size.value());
  }
  size = k;
  return Self(node).With(std::move(shape));
}

absl::StatusOr<Type> InferKth(const Node& node) {
  AC_ASSIGN_OR_RETURN(Type type, InferExtreme(node));
  const TensorType& self = Self(node);
  const SymInt size =
      self.rank() == 0 ? 1 : self.shape[DimOf(node, self.rank())];
  const SymInt k = node.arg("k").size().value();
  AC_RETURN_IF_ERROR(ExpectAtLeast(k, 1, "`k`"));
  AC_RETURN_IF_ERROR(ExpectAtLeast(size - k, 0, "the dim's size less `k`"));
  return type;
}

absl::StatusOr<Type> InferSoftmax(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, InferAlongDim(node));
  return node.arg("half_to_float").boolean() ? type.tensor()->With(DType::kF32)
                                             : type;
}

absl::StatusOr<Type> InferSoftmaxBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type type, InferAlongDim(node));
  AC_RETURN_IF_ERROR(ExpectShape(node.arg("output").tensor()->shape,
                                 Self(node).shape, "`output`"));
  return type.tensor()->With(node.arg("input_dtype").dtype().value());
}

}  // namespace

void AddReduceSchemas(SchemaTable& table) {
  auto reduction = [&](absl::string_view names, absl::string_view rest,
                       SchemaTable::Infer infer) {
    table.Add(names, absl::StrCat("Tensor self, int[]? dim=None, ", rest),
              OpKind::kReduction, infer);
  };
  constexpr absl::string_view kKeep = "bool keepdim=False";
  constexpr absl::string_view kTyped = "bool keepdim=False, DType? dtype=None";
  reduction("prod sum", kTyped, Accumulated<InferReduced>);
  reduction("mean", kTyped, InferMean);
  reduction("amax amin max.default min.default", kKeep, InferExtreme);
  reduction("logsumexp", kKeep, InferLogSumExp);
  reduction("all any", kKeep, InferLogical);
  reduction("argmax argmin", kKeep, InferIndices);
  reduction("max.dim min.dim", kKeep, WithIndices<InferExtreme>);
  constexpr absl::string_view kCorrected =
      "Scalar? correction=None, bool keepdim=False";
  reduction("var.correction", kCorrected, InferReduced);
  reduction("var_mean.correction", kCorrected, InferPair);
  reduction("var.dim", "bool unbiased=True, bool keepdim=False", InferReduced);

  constexpr OpKind kKernel = OpKind::kKernel;
  table.Add("cumprod cumsum", "Tensor self, int dim, DType? dtype=None",
            kKernel, Accumulated<InferAlongDim>);
  table.Add("logcumsumexp", "Tensor self, int dim", kKernel, InferAlongDim);
  table.Add("cummax cummin", "Tensor self, int dim", kKernel,
            WithIndices<InferAlongDim>);
  table.Add("sort",
            "Tensor self, int dim=-1, bool descending=False, bool? stable=None",
            kKernel, WithIndices<InferAlongDim>);
  table.Add(
      "topk",
      "Tensor self, Size k, int dim=-1, bool largest=True, bool sorted=True",
      kKernel, WithIndices<InferTopK>);
  table.Add("kthvalue", "Tensor self, Size k, int dim=-1, bool keepdim=False",
            kKernel, WithIndices<InferKth>);
  table.Add("median.dim nanmedian.dim",
            "Tensor self, int dim, bool keepdim=False", kKernel,
            WithIndices<InferExtreme>);
  table.Add("_log_softmax _softmax", "Tensor self, int dim, bool half_to_float",
            kKernel, InferSoftmax);
  table.Add("_log_softmax_backward_data _softmax_backward_data",
            "Tensor grad_output, Tensor output, int dim, DType input_dtype",
            kKernel, InferSoftmaxBackward);

  table.Restrict(DTypes::kNumbers,
                 "argmax argmin kthvalue median.dim nanmedian.dim");
  table.Restrict(
      DTypes::kFloats,
      "_log_softmax _log_softmax_backward_data _softmax _softmax_backward_data "
      "logcumsumexp var.correction var.dim var_mean.correction");
}

}  // namespace autochunk
