#include "cli/rule_flags.h"

#include <utility>

#include "base/macros.h"
#include "formats/files.h"
#include "formats/support/encoding.h"

namespace autochunk {

absl::StatusOr<std::string> ReadPlainText(const std::string& path) {
  AC_ASSIGN_OR_RETURN(std::string bytes, ReadFile(path));
  absl::StatusOr<std::string> text = PlainText(std::move(bytes));
  AC_RETURN_IF_ERROR(Within(path, text.status()));
  return text;
}

absl::Status InFile(const std::string& path, const absl::Status& status) {
  return status.ok() ? status : Invalid(path, ":", status.message());
}

absl::StatusOr<std::vector<UserRule>> GivenRules(const Flags& flags) {
  std::vector<UserRule> rules;
  for (const std::string& path : flags.All("--rules")) {
    AC_ASSIGN_OR_RETURN(const std::string text, ReadPlainText(path));
    AC_RETURN_IF_ERROR(InFile(path, ParseUserRules(text, rules)));
  }
  for (const std::string& line : flags.All("--rule")) {
    AC_RETURN_IF_ERROR(ParseUserRule(line, rules));
  }
  return rules;
}

}  // namespace autochunk
