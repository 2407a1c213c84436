// Schemas of ops that make a tensor from scalars.

#include "base/macros.h"
#include "graph/device.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

TensorType Created(const Node& node, Shape shape, DType fallback) {
  return {node.arg("dtype").dtype().value_or(fallback), std::move(shape),
          std::nullopt, DeviceName(node.arg("device"))};
}

absl::StatusOr<Type> InferFull(const Node& node) {
  const Argument::Kind kind = node.arg("fill_value").kind();
  DType dtype = DType::kI64;
  if (kind == Argument::Kind::kBool) dtype = DType::kBool;
  if (kind == Argument::Kind::kFloat) dtype = DType::kF32;
  return Created(node, node.arg("size").shape(), dtype);
}

absl::StatusOr<Type> InferFullLike(const Node& node) {
  TensorType type = Created(node, Self(node).shape, Self(node).dtype);
  if (type.device.empty()) type.device = Self(node).device;
  return type;
}

absl::StatusOr<Type> InferScalarTensor(const Node& node) {
  return Created(node, {}, DType::kF32);
}

absl::StatusOr<Type> InferIota(const Node& node) {
  if (node.arg("step").size() == 0) return Invalid("the step must not be 0");
  return Created(node, {node.arg("length").size().value()}, DType::kI64);
}

}  // namespace

void AddCreateSchemas(SchemaTable& table) {
  auto add = [&](absl::string_view name, absl::string_view leading,
                 SchemaTable::Infer infer) {
    table.Add(name,
              absl::StrCat(leading,
                           ", DType? dtype=None, any layout=None, any "
                           "device=None, any pin_memory=None, "
                           "any memory_format=None, any requires_grad=False"),
              OpKind::kIndexing, infer);
  };
  add("full", "Size[] size, Scalar fill_value", InferFull);
  add("full_like", "Tensor self, Scalar fill_value", InferFullLike);
  add("scalar_tensor", "Scalar fill_value", InferScalarTensor);
  add("prims::iota", "Size length, Size start=0, Size step=1", InferIota);
}

}  // namespace autochunk
