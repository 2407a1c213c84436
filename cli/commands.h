// The subcommands, by family.

#ifndef AUTOCHUNK_CLI_COMMANDS_H_
#define AUTOCHUNK_CLI_COMMANDS_H_

#include <vector>

#include "cli/command.h"

namespace autochunk {

// opt, explain, run and verify.
std::vector<Command> GraphCommands();

std::vector<Command> BisectCommands();
std::vector<Command> MinifyCommands();

// opcheck and spec.
std::vector<Command> OpCheckCommands();

// What ./dev fuzz runs.
std::vector<Command> FuzzCommands();

// What the PyTorch front calls. Its input and output may change in any release.
std::vector<Command> TorchCommands();
std::vector<Command> TorchOpCheckCommands();

std::vector<Command> AllCommands();

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_COMMANDS_H_
