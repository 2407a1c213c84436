// The binary, with the fault that PLANTED_FAULT names: "aten.exp:wrong".

#include <cstdlib>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "base/macros.h"
#include "cli/commands.h"
#include "tests/faults/faults.h"

int main(int argc, char** argv) {
  const char* planted = std::getenv("PLANTED_FAULT");
  AC_CHECK(planted != nullptr);
  const std::pair<std::string, std::string> fault =
      absl::StrSplit(planted, ':');
  return autochunk::Dispatch(
      autochunk::AllCommands(), {argv + 1, argv + argc},
      autochunk::RulesWithFault(fault.first, fault.second));
}
