// Schemas of ops that move elements: lookups, scatters, joins and padding.

#include "base/macros.h"
#include "graph/indexing.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

absl::Status ExpectIndices(const TensorType& index) {
  if (index.dtype == DType::kI64 || index.dtype == DType::kI32)
    return absl::OkStatus();
  return Invalid("indices must be i64 or i32, got ", ShortName(index.dtype));
}

// gather and scatter read `whole` wherever `index` has an element.
absl::Status ExpectCovers(const TensorType& whole, const TensorType& index,
                          std::optional<int> except) {
  if (whole.rank() != index.rank())
    return Invalid("the index has rank ", index.rank(), ", expected ",
                   whole.rank());
  for (int dim = 0; dim < whole.rank(); ++dim) {
    const SymInt spare = whole.shape[dim] - index.shape[dim];
    if (dim != except && spare.is_constant() && spare.value() < 0) {
      return Invalid("the index ", ToString(index.shape), " exceeds ",
                     ToString(whole.shape));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Type> InferGather(const Node& node) {
  const TensorType& self = Self(node);
  const TensorType& index = *node.arg("index").tensor();
  if (self.rank() == 0 || index.rank() == 0) return Type();
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), self.rank()));
  AC_RETURN_IF_ERROR(ExpectIndices(index));
  AC_RETURN_IF_ERROR(ExpectCovers(self, index, dim));
  return self.With(index.shape);
}

absl::StatusOr<Type> InferScatter(const Node& node) {
  AC_ASSIGN_OR_RETURN(Type gathered, InferGather(node));
  if (gathered.is_unknown()) return gathered;
  if (const TensorType* source = node.arg("src").tensor()) {
    AC_RETURN_IF_ERROR(ExpectCovers(*source, *gathered.tensor(), std::nullopt));
  }
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferEmbedding(const Node& node) {
  const TensorType& weight = Self(node);
  if (weight.rank() != 2) return Invalid("the weight must have rank 2");
  AC_RETURN_IF_ERROR(ExpectIndices(*node.arg("indices").tensor()));
  Shape shape = node.arg("indices").tensor()->shape;
  shape.push_back(weight.shape[1]);
  return weight.With(std::move(shape));
}

absl::StatusOr<Type> InferIndexSelect(const Node& node) {
  const TensorType& self = Self(node);
  const TensorType& index = *node.arg("index").tensor();
  if (self.rank() == 0 || index.rank() != 1) return Type();
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), self.rank()));
  AC_RETURN_IF_ERROR(ExpectIndices(index));
  Shape shape = self.shape;
  shape[dim] = index.shape[0];
  return self.With(std::move(shape));
}

absl::StatusOr<Type> InferIndex(const Node& node) {
  if (HasMaskIndex(node)) return Type();
  AC_ASSIGN_OR_RETURN(const Indexing indexing, IndexingOf(node));
  return Self(node).With(indexing.shape);
}

absl::StatusOr<Type> InferIndexPut(const Node& node) {
  if (HasMaskIndex(node)) return Type();
  AC_ASSIGN_OR_RETURN(const Indexing indexing, IndexingOf(node));
  const TensorType& values = *node.arg("values").tensor();
  if (values.shape.size() > indexing.shape.size()) return Type();
  AC_RETURN_IF_ERROR(ExpectBroadcastsTo(values.shape, indexing.shape));
  if (node.schema()->Position("mask")) {
    AC_RETURN_IF_ERROR(
        ExpectBroadcastsTo(node.arg("mask").tensor()->shape, indexing.shape));
  }
  return Self(node).With(Self(node).shape);
}

template <absl::StatusOr<Shape> (*kPart)(const Node&)>
absl::StatusOr<Type> InferViewScatter(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Shape part, kPart(node));
  AC_RETURN_IF_ERROR(ExpectBroadcastsTo(node.arg("src").tensor()->shape, part));
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferCat(const Node& node) {
  const Arguments& parts = node.arg("tensors").items();
  if (parts.empty()) return Invalid("expected at least one tensor");
  const TensorType& first = *parts[0].tensor();
  for (const Argument& part : parts) {
    // PyTorch skips an empty vector among tensors of any rank.
    if (part.tensor()->shape == Shape{0}) return Type();
    if (part.tensor()->rank() != first.rank() || first.rank() == 0)
      return Invalid("expected tensors of one rank, at least 1");
  }
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), first.rank()));
  TensorType result = first.With(first.shape);
  result.shape[dim] = 0;
  for (const Argument& part : parts) {
    const Shape& shape = part.tensor()->shape;
    for (int other = 0; other < first.rank(); ++other) {
      if (other == dim) continue;
      AC_RETURN_IF_ERROR(ExpectEqual(shape[other], first.shape[other],
                                     "the sizes of a shared dim"));
    }
    result.shape[dim] = result.shape[dim] + shape[dim];
    result.dtype = Promote(result.dtype, part.tensor()->dtype);
  }
  return result;
}

absl::StatusOr<Type> InferPad(const Node& node) {
  const Shape pad = node.arg("pad").shape();
  Shape shape = Self(node).shape;
  if (pad.size() % 2 != 0 || pad.size() > 2 * shape.size())
    return Invalid("expected two amounts for each padded dim");
  for (size_t i = 0; i < pad.size(); ++i) {
    SymInt& size = shape[shape.size() - 1 - i / 2];
    size = size + pad[i];
  }
  return Self(node).With(std::move(shape));
}

absl::StatusOr<Type> InferAlongDims(const Node& node) {
  AC_RETURN_IF_ERROR(DimMask(node.arg("dims"), Self(node).rank()).status());
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferRepeat(const Node& node) {
  const Shape& sizes = Self(node).shape;
  Shape shape = node.arg("repeats").shape();
  if (shape.size() < sizes.size())
    return Invalid("expected a count for every dim");
  for (size_t i = 0, at = shape.size() - sizes.size(); i < sizes.size();
       ++i, ++at)
    shape[at] = shape[at] * sizes[i];
  return Self(node).With(std::move(shape));
}

}  // namespace

void AddIndexSchemas(SchemaTable& table) {
  using enum OpKind;
  table.Add("gather",
            "Tensor self, int dim, Tensor index, bool sparse_grad=False",
            kIndexing, InferGather);
  table.Add("embedding",
            "Tensor weight, Tensor indices, Size padding_idx=-1, bool "
            "scale_grad_by_freq=False, bool sparse=False",
            kIndexing, InferEmbedding);
  table.Add("index_select", "Tensor self, int dim, Tensor index", kIndexing,
            InferIndexSelect);
  table.Add("_unsafe_index index", "Tensor self, Tensor[]? indices", kIndexing,
            InferIndex);

  table.Add("scatter.src scatter.value scatter_add",
            "Tensor self, int dim, Tensor index, Operand src", kKernel,
            InferScatter);
  table.Add("scatter_reduce",
            "Tensor self, int dim, Tensor index, Tensor src, any reduce, bool "
            "include_self=True",
            kKernel, InferScatter);
  table.Add(
      "_unsafe_index_put index_put",
      "Tensor self, Tensor[]? indices, Tensor values, bool accumulate=False",
      kKernel, InferIndexPut);
  table.Add("_unsafe_masked_index_put_accumulate",
            "Tensor self, Tensor mask, Tensor[]? indices, Tensor values",
            kKernel, InferIndexPut);
  table.Add("slice_scatter",
            "Tensor self, Tensor src, int dim=0, Size? start=None, Size? "
            "end=None, Size step=1",
            kIndexing, InferViewScatter<SlicedShape>);
  table.Add("select_scatter", "Tensor self, Tensor src, int dim, Size index",
            kIndexing, InferViewScatter<SelectedShape>);

  table.Add("cat", "Tensor[] tensors, int dim=0", kKernel, InferCat);
  table.Add("constant_pad_nd", "Tensor self, Size[] pad, Scalar value=0",
            kIndexing, InferPad);
  table.Add("flip prims::rev", "Tensor self, int[] dims", kIndexing,
            InferAlongDims);
  table.Add("repeat", "Tensor self, Size[] repeats", kIndexing, InferRepeat);
}

}  // namespace autochunk
