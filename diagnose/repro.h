// Shell scripts that show a fault again.

#ifndef AUTOCHUNK_DIAGNOSE_REPRO_H_
#define AUTOCHUNK_DIAGNOSE_REPRO_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace autochunk {

// Each word is quoted, unless the shell leaves it alone.
std::string CommandLine(const std::vector<std::string>& words);

// Runs autochunk with `arguments` and `graph` as its standard input.
std::string ReproOfCheck(absl::string_view fault,
                         const std::vector<std::string>& arguments,
                         absl::string_view graph);

// Runs `program` in `directory`.
std::string ReproOfProgram(const std::string& directory,
                           const std::vector<std::string>& program);

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_REPRO_H_
