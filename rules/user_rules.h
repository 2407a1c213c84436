// Rules that users give to their own ops, as text; see docs/adding-an-op.md.
//
//   # autochunk rules, version 1
//   mylib.project | mk,kn->mn | linear in {0} {1}

#ifndef AUTOCHUNK_RULES_USER_RULES_H_
#define AUTOCHUNK_RULES_USER_RULES_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "rules/registry.h"

namespace autochunk {

struct UserRule {
  std::string op;
  std::string axes;
  Linearity linearity;
};

// Each appends to `rules`, and refuses a second rule for an op. An error in a
// file's text begins "line: ".
absl::Status ParseUserRules(absl::string_view text,
                            std::vector<UserRule>& rules);
absl::Status ParseUserRule(absl::string_view line,
                           std::vector<UserRule>& rules);

// `registry` and these rules, which have been parsed. A kernel may count on a
// contiguous operand, so one that was contiguous stays so in each chunk.
RuleRegistry WithUserRules(RuleRegistry registry,
                           const std::vector<UserRule>& rules);

}  // namespace autochunk

#endif  // AUTOCHUNK_RULES_USER_RULES_H_
