// Rules for pointwise ops. They differ only in where they are linear.

#include "graph/schema.h"
#include "rules/families.h"

namespace autochunk {

void AddPointwiseRules(RuleRegistry& rules) {
  for (const OpSchema* schema : AllSchemas()) {
    if (schema->kind == OpKind::kPointwise)
      rules.Add(schema->name, {Pointwise()});
  }
  auto linear = [&](absl::string_view names, const Linearity& sets) {
    AddAll(rules, names, {Pointwise(), sets});
  };
  linear(
      "_to_copy clone deg2rad div neg positive rad2deg true_divide "
      "prims::convert_element_type "
      "gelu_backward native_dropout_backward sigmoid_backward silu_backward "
      "tanh_backward threshold_backward",
      {{0}});
  linear("add lerp rsub sub", {{0, 1}});
  linear("mul", {{0}, {1}});
  linear("copy fill", {{1}});
  linear("where", {{1, 2}});
  linear("masked_fill", {{0, 2}});
  linear("prims::fma", {{0, 2}, {1, 2}});
  linear("addcmul", {{0, 1}, {0, 2}});
  linear("addcdiv", {{0, 1}});
}

}  // namespace autochunk
