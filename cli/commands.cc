#include "cli/commands.h"

#include <utility>

namespace autochunk {

std::vector<Command> AllCommands() {
  std::vector<Command> all;
  for (const auto family :
       {GraphCommands, BisectCommands, MinifyCommands, OpCheckCommands,
        FuzzCommands, TorchCommands, TorchOpCheckCommands}) {
    for (Command& command : family()) all.push_back(std::move(command));
  }
  return all;
}

}  // namespace autochunk
