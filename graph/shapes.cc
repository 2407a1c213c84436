#include "graph/shapes.h"

#include <algorithm>
#include <array>
#include <functional>
#include <limits>
#include <optional>

#include "base/macros.h"
#include "graph/bounds.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

int Category(DType dtype) {
  if (IsFloat(dtype)) return 2;
  return dtype == DType::kBool ? 0 : 1;
}

DType ScalarType(const Argument& scalar) {
  if (scalar.kind() == Argument::Kind::kBool) return DType::kBool;
  return scalar.kind() == Argument::Kind::kFloat ? DType::kF32 : DType::kI64;
}

}  // namespace

absl::StatusOr<int> WrapDim(int64_t dim, int rank) {
  const int limit = std::max(rank, 1);
  if (dim < -limit || dim >= limit) {
    return Invalid("dim ", dim, " is out of range for a tensor of rank ", rank);
  }
  return static_cast<int>(dim < 0 ? dim + limit : dim);
}

int DimOf(const Node& node, int rank) {
  return WrapDim(node.arg("dim").integer(), rank).value();
}

absl::StatusOr<std::vector<bool>> DimMask(const Argument& dims, int rank) {
  std::vector<bool> mask(std::max(rank, 1));
  for (const int64_t given : dims.integers()) {
    AC_ASSIGN_OR_RETURN(const int dim, WrapDim(given, rank));
    if (mask[dim]) return Invalid("dim ", dim, " is named twice");
    mask[dim] = true;
  }
  mask.resize(rank);
  return mask;
}

absl::StatusOr<std::vector<bool>> ReducedDims(const Node& node) {
  const int rank = Self(node).rank();
  const Argument& dims = node.arg("dim");
  // any and all alone take an empty list at its word.
  const bool literal =
      dims.is_sequence() && (node.Is("aten.any") || node.Is("aten.all"));
  if (dims.integers().empty() && !literal) return std::vector<bool>(rank, true);
  return DimMask(dims, rank);
}

absl::StatusOr<Shape> Broadcast(const Shape& a, const Shape& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Shape result = a;
  for (size_t i = 0, at = a.size() - b.size(); i < b.size(); ++i, ++at) {
    if (result[at] == 1) {
      result[at] = b[i];
    } else if (b[i] != 1 && ProvablyDiffer(result[at], b[i])) {
      return Invalid("shapes ", ToString(a), " and ", ToString(b),
                     " do not broadcast");
    }
  }
  return result;
}

absl::Status ExpectEqual(const SymInt& a, const SymInt& b,
                         absl::string_view what) {
  if (!ProvablyDiffer(a, b)) return absl::OkStatus();
  return Invalid(what, " differ: ", a.ToString(), " and ", b.ToString());
}

absl::Status ExpectShape(const Shape& actual, const Shape& expected,
                         absl::string_view what) {
  if (std::ranges::equal(actual, expected, std::not_fn(ProvablyDiffer)))
    return absl::OkStatus();
  return Invalid(what, " has shape ", ToString(actual), ", expected ",
                 ToString(expected));
}

absl::Status ExpectOneDType(const Node& node,
                            std::initializer_list<absl::string_view> names) {
  const TensorType* first = nullptr;
  for (const absl::string_view name : names) {
    const TensorType* tensor = node.arg(name).tensor();
    if (first == nullptr) first = tensor;
    if (tensor != nullptr && tensor->dtype != first->dtype)
      return Invalid("`", name, "` is ", ShortName(tensor->dtype),
                     ", expected ", ShortName(first->dtype));
  }
  return absl::OkStatus();
}

absl::Status ExpectAtLeast(const SymInt& size, int64_t least,
                           absl::string_view what) {
  if (!size.is_constant() || size.value() >= least) return absl::OkStatus();
  return Invalid(what, " must be at least ", least, ", got ", size.value());
}

absl::Status ExpectBroadcastsTo(const Shape& from, const Shape& to) {
  bool fits = from.size() <= to.size();
  for (size_t i = 0; fits && i < from.size(); ++i) {
    fits = from[i] == 1 ||
           !ProvablyDiffer(from[i], to[to.size() - from.size() + i]);
  }
  if (fits) return absl::OkStatus();
  return Invalid("shape ", ToString(from), " does not broadcast to ",
                 ToString(to));
}

bool RunsToTheEnd(const Node& node) {
  const Argument& end = node.arg("end");
  return end.is_none() || end.size() == std::numeric_limits<int64_t>::max();
}

SliceRange RangeOf(const Node& node, const SymInt& size) {
  const Bounds bounds({}, Self(node).shape);
  SymInt start = bounds.Max(
      bounds.FromFront(node.arg("start").size().value_or(0), size), 0);
  if (size.is_constant() && start.is_constant())
    start = bounds.Min(start, size);
  const SymInt end =
      RunsToTheEnd(node)
          ? size
          : bounds.Min(bounds.FromFront(node.arg("end").size().value(), size),
                       size);
  const SymInt step = node.arg("step").size().value();
  return {start, SymInt::Call("CeilDiv", {bounds.Max(end - start, 0), step}),
          step};
}

DType PromotedType(const Node& node) {
  // Tensors with dims outrank 0-d tensors, which outrank Python scalars. A
  // lower rank counts only if it is of a higher category: bool, integer, float.
  std::array<std::optional<DType>, 3> ranks;
  const std::vector<Parameter>& parameters = node.schema()->parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Argument& operand = node.arg(i);
    if (parameters[i].kind != Parameter::Kind::kOperand || operand.is_none())
      continue;
    const TensorType* tensor = operand.tensor();
    std::optional<DType>& slot =
        tensor == nullptr ? ranks[2] : ranks[tensor->rank() == 0 ? 1 : 0];
    const DType dtype = tensor == nullptr ? ScalarType(operand) : tensor->dtype;
    slot = Promote(slot.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& dtype : ranks) {
    if (dtype && (!result || Category(*dtype) > Category(*result)))
      result = dtype;
  }
  return result ? *result : Self(node).dtype;
}

}  // namespace autochunk
