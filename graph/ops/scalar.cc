// Schemas of arithmetic on sizes.

#include <map>

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

absl::StatusOr<Type> InferArithmetic(const Node& node) {
  static const auto* const kFunctions =
      new std::map<std::string, std::string>{{"operator.floordiv", "FloorDiv"},
                                             {"operator.mod", "Mod"},
                                             {"torch.sym_max", "Max"},
                                             {"torch.sym_min", "Min"}};
  const std::optional<SymInt> a = node.arg("a").size();
  const std::optional<SymInt> b = node.arg("b").size();
  if (!a || !b) return Type();
  if (node.Is("operator.add")) return *a + *b;
  if (node.Is("operator.sub")) return *a - *b;
  if (node.Is("operator.mul")) return *a * *b;
  return SymInt::Call(kFunctions->at(node.schema()->name), {*a, *b});
}

absl::StatusOr<Type> InferSize(const Node& node) {
  if (Self(node).rank() == 0) return Invalid("a 0-d tensor has no sizes");
  AC_ASSIGN_OR_RETURN(const int dim,
                      WrapDim(node.arg("dim").integer(), Self(node).rank()));
  return Self(node).shape[dim];
}

absl::StatusOr<Type> InferNumel(const Node& node) { return Self(node).numel(); }

}  // namespace

void AddScalarSchemas(SchemaTable& table) {
  table.Add(
      "operator::add operator::floordiv operator::mod operator::mul "
      "operator::sub torch::sym_max torch::sym_min",
      "any a, any b", OpKind::kScalar, InferArithmetic);
  table.Add("sym_size", "Tensor self, int dim", OpKind::kScalar, InferSize);
  table.Add("sym_numel", "Tensor self", OpKind::kScalar, InferNumel);
}

}  // namespace autochunk
