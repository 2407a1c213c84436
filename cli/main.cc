#include "cli/commands.h"

int main(int argc, char** argv) {
  return autochunk::Dispatch(autochunk::AllCommands(), {argv + 1, argv + argc});
}
