// The specs of the built-in ops, one file for each family.

#ifndef AUTOCHUNK_OPCHECK_SPECS_TABLE_H_
#define AUTOCHUNK_OPCHECK_SPECS_TABLE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "opcheck/spec.h"
#include "rules/registry.h"
#include "rules/user_rules.h"

namespace autochunk::opcheck {

class SpecTable {
 public:
  static const SpecTable& BuiltIn();

  // Names are as for SchemaTable::Add; one without an overload is ".default".
  void Add(Name names, const std::vector<Param>& params,
           const std::vector<Constraint>& constraints = {});

  // Calls with float32 tensors alone, shaped as the rule's axes say.
  void Add(const UserRule& rule);

  const std::vector<Spec>& all() const { return specs_; }

  // Those of the overloads that `op` names, however PyTorch lets it be spelled:
  // "add", "aten::add", "torch.ops.aten.add.Tensor".
  absl::StatusOr<std::vector<const Spec*>> Find(Name op) const;

  // The ops that have a rule, but no spec.
  std::vector<std::string> Missing(const RuleRegistry& rules) const;

 private:
  std::vector<Spec> specs_;
};

void AddBatchedSpecs(SpecTable& specs);
void AddCreateSpecs(SpecTable& specs);
void AddIndexSpecs(SpecTable& specs);
void AddMatmulSpecs(SpecTable& specs);
void AddPointwiseSpecs(SpecTable& specs);
void AddReduceSpecs(SpecTable& specs);
void AddViewSpecs(SpecTable& specs);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_SPECS_TABLE_H_
