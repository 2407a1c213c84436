#ifndef AUTOCHUNK_CLI_RULE_FLAGS_H_
#define AUTOCHUNK_CLI_RULE_FLAGS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "rules/user_rules.h"

namespace autochunk {

// Those in each `--rules FILE`, and then each `--rule LINE`.
absl::StatusOr<std::vector<UserRule>> GivenRules(const Flags& flags);

// A text file as an editor may have saved it.
absl::StatusOr<std::string> ReadPlainText(const std::string& path);

// Puts the path in front of an error that begins "line: ".
absl::Status InFile(const std::string& path, const absl::Status& status);

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_RULE_FLAGS_H_
