// The subcommands: flags in, library calls, text out.

#ifndef AUTOCHUNK_CLI_COMMANDS_H_
#define AUTOCHUNK_CLI_COMMANDS_H_

#include "absl/status/statusor.h"
#include "cli/flags.h"

namespace autochunk {

// A command that fails with a status has met bad input or usage, which is
// exit 2.
enum class Exit { kDone = 0, kCheckFailed = 1 };

absl::StatusOr<Exit> Opt(const Flags& flags);
absl::StatusOr<Exit> Explain(const Flags& flags);
absl::StatusOr<Exit> RunGraph(const Flags& flags);
absl::StatusOr<Exit> VerifyGraphs(const Flags& flags);

// What the PyTorch front calls. Its input and output may change in any release.
absl::StatusOr<Exit> TorchPass(const Flags& flags);

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_COMMANDS_H_
