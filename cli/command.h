// A subcommand: flags in, library calls, text out.

#ifndef AUTOCHUNK_CLI_COMMAND_H_
#define AUTOCHUNK_CLI_COMMAND_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "cli/flags.h"

namespace autochunk {

// A command that fails with a status has met bad input or usage, which is
// exit 2.
enum class Exit { kDone = 0, kCheckFailed = 1 };

struct Command {
  absl::string_view name;
  std::function<absl::StatusOr<Exit>(const Flags&)> run;
  Syntax syntax;
  // Its lines in `autochunk --help`; none for a command that is internal.
  absl::string_view usage;
  // What `autochunk NAME --help` adds to them.
  absl::string_view help;
};

// Runs the command that the first word names, and returns the exit status.
int Dispatch(const std::vector<Command>& commands,
             std::vector<std::string> words,
             const RuleRegistry& rules = RuleRegistry::BuiltIn());

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_COMMAND_H_
