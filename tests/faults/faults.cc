#include "tests/faults/faults.h"

#include <unistd.h>

#include <utility>

#include "base/macros.h"

namespace autochunk {
namespace {

Node* Spoil(Builder& builder, Node* value, const std::string& fault) {
  const TensorType& type = value->tensor();
  if (fault == "wrong") return builder.Call("aten.mul.Tensor", {value, 1.5});
  if (fault == "run_error") {
    Node* beyond = builder.Iota(type.shape[0], 1000000, type.device);
    return builder.Call("aten.index_select.default", {value, 0, beyond});
  }
  if (fault == "compile_error") {
    return builder.graph().Add({.target = "aten.gt.Scalar",
                                .args = {value, 0},
                                .type = value->type()});
  }
  while (fault == "hang") pause();
  Die(__FILE__, __LINE__, "a planted fault");
}

}  // namespace

RuleRegistry RulesWithFault(const std::string& op, const std::string& fault) {
  RuleRegistry rules = RuleRegistry::BuiltIn();
  Rule rule = *rules.All().at(op);
  rule.emit = [fault](Builder& builder, Chunk chunk) {
    return Spoil(builder, builder.Add(std::move(chunk.call)), fault);
  };
  rules.Add(op, std::move(rule));
  return rules;
}

}  // namespace autochunk
