// What is known about a value without computing it: PyTorch's fake tensors.

#ifndef AUTOCHUNK_GRAPH_TYPE_H_
#define AUTOCHUNK_GRAPH_TYPE_H_

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "graph/dtype.h"
#include "graph/sym_int.h"

namespace autochunk {

using Shape = std::vector<SymInt>;

SymInt Product(absl::Span<const SymInt> sizes);

// "[2048, s0]".
std::string ToString(const Shape& shape);

struct TensorType {
  DType dtype = DType::kF32;
  Shape shape;
  std::optional<Shape> strides;  // Absent where the graph does not say.
  std::string device;            // "cpu", "cuda:0", or empty likewise.

  int rank() const { return static_cast<int>(shape.size()); }
  SymInt numel() const { return Product(shape); }

  // A tensor on the same device, with no claim about its strides.
  TensorType With(Shape new_shape) const {
    return {dtype, std::move(new_shape), {}, device};
  }
  TensorType With(DType new_dtype) const {
    return {new_dtype, shape, {}, device};
  }

  bool operator==(const TensorType&) const = default;
};

// Unknown, a tensor, a size, a tuple of types, or an annotation that is kept as
// text because it is none of these. Immutable and cheap to copy.
class Type {
 public:
  Type() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Type(TensorType tensor) : Type(Rep(std::move(tensor))) {}
  Type(SymInt size) : Type(Rep(std::move(size))) {}
  // NOLINTEND(google-explicit-constructor)
  static Type Tuple(std::vector<Type> elements) {
    return Type(Rep(std::move(elements)));
  }
  static Type Opaque(std::string text) { return Type(Rep(std::move(text))); }

  bool is_unknown() const { return rep_ == nullptr; }

  // Each is null for a type of another kind.
  const TensorType* tensor() const {
    return std::get_if<TensorType>(rep_.get());
  }
  const SymInt* size() const { return std::get_if<SymInt>(rep_.get()); }
  const std::vector<Type>* tuple() const {
    return std::get_if<std::vector<Type>>(rep_.get());
  }
  const std::string* opaque() const {
    return std::get_if<std::string>(rep_.get());
  }

  // The tensor itself, or the first element of a tuple that is not None.
  const TensorType* leading_tensor() const;

  Type Replace(const Bindings& bindings) const;
  void CollectSymbols(std::set<std::string>& symbols) const;

  // Elements and bytes of all tensors in the type, were they dense. Absent if
  // `sizes` lacks a symbol or the count overflows.
  std::optional<int64_t> Numel(const Sizes& sizes) const;
  std::optional<int64_t> Bytes(const Sizes& sizes) const;

  // The whole annotation, "f32[8, 4][4, 1]cpu", and its short form "f32[8, 4]".
  std::string ToString() const;
  std::string Brief() const;

  friend bool operator==(const Type& a, const Type& b);

 private:
  using Rep = std::variant<TensorType, SymInt, std::vector<Type>, std::string>;
  explicit Type(Rep rep) : rep_(std::make_shared<Rep>(std::move(rep))) {}

  std::shared_ptr<const Rep> rep_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_TYPE_H_
