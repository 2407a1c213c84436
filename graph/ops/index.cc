// Schemas of ops that move elements: lookups, scatters, joins and padding.

#include "base/macros.h"
#include "graph/ops/indexing.h"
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

// gather and scatter take a 0-d tensor as a vector of one element.
Shape AtLeastVector(const TensorType& type) {
  return type.rank() == 0 ? Shape{1} : type.shape;
}

// They read `whole` wherever `index` has an element.
absl::Status ExpectCovers(const TensorType& whole, const TensorType& index,
                          std::optional<int> except) {
  if (index.numel() == 0) return absl::OkStatus();
  const Shape sizes = AtLeastVector(whole);
  const Shape used = AtLeastVector(index);
  if (sizes.size() != used.size())
    return Invalid("the index has rank ", index.rank(), ", expected ",
                   whole.rank());
  for (int dim = 0; dim < std::ssize(sizes); ++dim) {
    const SymInt spare = sizes[dim] - used[dim];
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
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), self.rank()));
  if (index.numel() != 0) {
    AC_RETURN_IF_ERROR(ExpectIndices(index));
  }
  AC_RETURN_IF_ERROR(ExpectCovers(self, index, dim));
  return self.With(index.shape);
}

absl::StatusOr<Type> InferScatter(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type gathered, InferGather(node));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"self", "src"}));
  if (const TensorType* source = node.arg("src").tensor()) {
    AC_RETURN_IF_ERROR(ExpectCovers(*source, *gathered.tensor(), std::nullopt));
  }
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferScatterReduce(const Node& node) {
  const std::string how = node.arg("reduce").ToString();
  for (const char* known :
       {"'sum'", "'prod'", "'mean'", "'amax'", "'amin'", "'max'", "'min'"}) {
    if (how == known) return InferScatter(node);
  }
  return Invalid(how, " is not a reduction");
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
  if (index.rank() > 1) return Invalid("the index must be a vector");
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), self.rank()));
  AC_RETURN_IF_ERROR(ExpectIndices(index));
  Shape shape = self.shape;
  if (shape.empty()) {
    AC_RETURN_IF_ERROR(
        ExpectEqual(index.numel(), 1, "the counts of indices and elements"));
  } else {
    shape[dim] = index.numel();
  }
  return self.With(std::move(shape));
}

absl::StatusOr<Type> InferBucketize(const Node& node) {
  if (node.arg("boundaries").tensor()->rank() != 1)
    return Invalid("the boundaries must be a vector");
  return Self(node)
      .With(Self(node).shape)
      .With(node.arg("out_int32").boolean() ? DType::kI32 : DType::kI64);
}

absl::StatusOr<Type> InferIndex(const Node& node) {
  if (HasMaskIndex(node)) return Type();
  AC_ASSIGN_OR_RETURN(const Indexing indexing, IndexingOf(node));
  return Self(node).With(indexing.shape);
}

absl::StatusOr<Type> InferIndexPut(const Node& node) {
  if (HasMaskIndex(node)) return Type();
  AC_ASSIGN_OR_RETURN(const Indexing indexing, IndexingOf(node));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"self", "values"}));
  Shape values = node.arg("values").tensor()->shape;
  while (values.size() > indexing.shape.size() && values[0] == 1)
    values.erase(values.begin());
  AC_RETURN_IF_ERROR(ExpectBroadcastsTo(values, indexing.shape));
  if (node.schema()->Position("mask")) {
    AC_RETURN_IF_ERROR(
        ExpectBroadcastsTo(node.arg("mask").tensor()->shape, indexing.shape));
  }
  return Self(node).With(Self(node).shape);
}

template <absl::StatusOr<Shape> (*kPart)(const Node&)>
absl::StatusOr<Type> InferViewScatter(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Shape part, kPart(node));
  AC_RETURN_IF_ERROR(
      ExpectShape(node.arg("src").tensor()->shape, part, "`src`"));
  return Self(node).With(Self(node).shape);
}

absl::StatusOr<Type> InferCat(const Node& node) {
  const Arguments& parts = node.arg("tensors").items();
  if (parts.empty()) return Invalid("expected at least one tensor");
  // PyTorch skips an empty vector among tensors of any rank.
  std::vector<Shape> shapes;
  DType dtype = parts[0].tensor()->dtype;
  for (const Argument& part : parts) {
    dtype = Promote(dtype, part.tensor()->dtype);
    if (part.tensor()->shape != Shape{0})
      shapes.push_back(part.tensor()->shape);
  }
  TensorType result = parts[0].tensor()->With(dtype);
  if (shapes.empty()) return result;
  result.shape = shapes[0];
  if (result.rank() == 0) return Invalid("0-d tensors cannot be joined");
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), result.rank()));
  result.shape[dim] = 0;
  for (const Shape& shape : shapes) {
    if (std::ssize(shape) != result.rank())
      return Invalid("expected tensors of one rank");
    for (int other = 0; other < result.rank(); ++other) {
      if (other == dim) continue;
      AC_RETURN_IF_ERROR(ExpectEqual(shape[other], result.shape[other],
                                     "the sizes of a shared dim"));
    }
    result.shape[dim] = result.shape[dim] + shape[dim];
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
  for (size_t i = 0; i < pad.size(); i += 2) {
    SymInt cropped = Self(node).shape[shape.size() - 1 - i / 2];
    for (const SymInt& amount : {pad[i], pad[i + 1]})
      cropped = cropped + SymInt::Call("Min", {amount, 0});
    AC_RETURN_IF_ERROR(
        ExpectAtLeast(cropped, 0, "what cropping leaves of a dim"));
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
  for (const SymInt& count : shape) {
    AC_RETURN_IF_ERROR(ExpectAtLeast(count, 0, "a count"));
  }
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
  table.Add(
      "bucketize.Tensor",
      "Tensor self, Tensor boundaries, bool out_int32=False, bool right=False",
      OpKind::kKernel, InferBucketize);
  table.Add("_unsafe_index index", "Tensor self, Tensor[]? indices", kIndexing,
            InferIndex);

  table.Add("scatter.src scatter.value scatter_add",
            "Tensor self, int dim, Tensor index, Operand src", kKernel,
            InferScatter);
  table.Add("scatter_reduce",
            "Tensor self, int dim, Tensor index, Tensor src, any reduce, bool "
            "include_self=True",
            kKernel, InferScatterReduce);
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
