// Schemas of matrix products.

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

// The factors are the arguments at `kFirst` and after it; a bias comes before.
template <int kRank, size_t kFirst>
absl::StatusOr<Type> InferProduct(const Node& node) {
  const TensorType& a = *node.arg(kFirst).tensor();
  const TensorType& b = *node.arg(kFirst + 1).tensor();
  if (a.rank() != kRank || b.rank() != kRank) {
    return Invalid("expected two tensors of rank ", kRank, ", got ",
                   ToString(a.shape), " and ", ToString(b.shape));
  }
  if (a.dtype != b.dtype || a.dtype != Self(node).dtype)
    return Invalid("the operands differ in dtype");
  AC_RETURN_IF_ERROR(ExpectEqual(a.shape[kRank - 1], b.shape[kRank - 2],
                                 "the contracted sizes"));
  if (kRank == 3) {
    AC_RETURN_IF_ERROR(ExpectEqual(a.shape[0], b.shape[0], "the batch sizes"));
  }
  Shape shape = a.shape;
  shape.back() = b.shape.back();
  if (kFirst > 0) {
    AC_RETURN_IF_ERROR(ExpectBroadcastsTo(Self(node).shape, shape));
  }
  return a.With(std::move(shape));
}

}  // namespace

void AddMatmulSchemas(SchemaTable& table) {
  constexpr OpKind kMatmul = OpKind::kMatmul;
  table.Add("mm", "Tensor self, Tensor mat2", kMatmul, InferProduct<2, 0>);
  table.Add("bmm", "Tensor self, Tensor mat2", kMatmul, InferProduct<3, 0>);
  table.Add(
      "addmm",
      "Tensor self, Tensor mat1, Tensor mat2, Scalar beta=1, Scalar alpha=1",
      kMatmul, InferProduct<2, 1>);
  table.Add("baddbmm",
            "Tensor self, Tensor batch1, Tensor batch2, Scalar beta=1, Scalar "
            "alpha=1",
            kMatmul, InferProduct<3, 1>);
  table.Restrict(DTypes::kNumbers, "addmm baddbmm bmm mm");
}

}  // namespace autochunk
