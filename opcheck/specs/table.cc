#include "opcheck/specs/table.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "graph/ops/table.h"
#include "opcheck/specs/vocabulary.h"
#include "rules/notation.h"

namespace autochunk::opcheck {
namespace {

std::string WithOverload(const std::string& op) {
  const bool lacks_one =
      WithoutOverload(op) == op && !absl::StartsWith(op, "operator.");
  return lacks_one ? op + ".default" : op;
}

}  // namespace

const SpecTable& SpecTable::BuiltIn() {
  static const SpecTable* const kSpecs = [] {
    auto* specs = new SpecTable;
    for (auto* add :
         {AddBatchedSpecs, AddCreateSpecs, AddIndexSpecs, AddMatmulSpecs,
          AddPointwiseSpecs, AddReduceSpecs, AddViewSpecs})
      add(*specs);
    std::ranges::sort(specs->specs_, {}, &Spec::target);
    return specs;
  }();
  return *kSpecs;
}

void SpecTable::Add(Name names, const std::vector<Param>& params,
                    const std::vector<Constraint>& constraints) {
  for (const std::string& name : QualifiedOpNames(names))
    specs_.push_back({WithOverload(name), params, constraints});
}

void SpecTable::Add(const UserRule& rule) {
  const Notation notation = ParseNotations(rule.axes).value()[0];
  std::string letters = "_";
  Spec spec{WithOverload(rule.op)};
  for (const Notation::Group& group : notation.operands) {
    // Letters differ in size, so that a rule that confuses two does not fit.
    Dims shape = group.has_leading ? Dims{3} : Dims();
    for (const char letter : group.letters) {
      if (!absl::StrContains(letters, letter)) letters += letter;
      shape.push_back(4 + static_cast<int64_t>(letters.find(letter)));
    }
    const ShapeFn given = [shape](const Args&) { return shape; };
    spec.params.push_back(TensorIn(
        absl::StrCat("operand", spec.params.size()),
        {.dtypes = {DType::kF32}, .shape = given, .elements = Elements::kAny}));
    spec.constraints.push_back(Assume(ShapeIs(spec.params.back().name, given)));
    // A kernel may count on dense operands, and the loop then provides them.
    spec.constraints.push_back(Assume(IsContiguous(spec.params.back().name)));
  }
  specs_.push_back(std::move(spec));
}

absl::StatusOr<std::vector<const Spec*>> SpecTable::Find(Name op) const {
  const std::string name =
      absl::StrReplaceAll(absl::StripPrefix(op, "torch.ops."), {{"::", "."}});
  for (const char* prefix : {"", "aten.", "prims.", "operator."}) {
    std::vector<const Spec*> found;
    for (const Spec& spec : specs_) {
      if (spec.target == prefix + name ||
          WithoutOverload(spec.target) == prefix + name)
        found.push_back(&spec);
    }
    if (!found.empty()) return found;
  }
  return Invalid("there is no spec for `", op,
                 "`; docs/ops.md lists the ops, and --rules adds your own");
}

std::vector<std::string> SpecTable::Missing(const RuleRegistry& rules) const {
  std::set<std::string> covered;
  for (const Spec& spec : specs_) {
    if (const OpSchema* schema = FindSchema(spec.target)) {
      covered.insert(schema->name);
    } else {
      covered.insert({spec.target, std::string(WithoutOverload(spec.target))});
    }
  }
  std::vector<std::string> missing;
  for (const auto& [op, rule] : rules.All()) {
    if (!covered.contains(op)) missing.push_back(op);
  }
  return missing;
}

}  // namespace autochunk::opcheck
