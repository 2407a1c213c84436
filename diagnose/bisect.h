// Finds the part of the pass that makes a program go wrong: the first backend
// that fails, the subsystem within it, and which use of that subsystem.

#ifndef AUTOCHUNK_DIAGNOSE_BISECT_H_
#define AUTOCHUNK_DIAGNOSE_BISECT_H_

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "chunker/options.h"
#include "chunker/subsystem.h"

namespace autochunk {

struct Finding {
  enum class Verdict : uint8_t {
    kFound,
    kNotOurs,     // It fails with autochunk off.
    kNeverFails,  // It does not fail with everything on.
    kFlaky,       // One setting gave both answers.
    kNeverRan,    // The program does not get as far as the pass.
  };

  Verdict verdict = Verdict::kFound;
  std::string backend;
  std::string subsystem;  // Empty if no single one is to blame.
  int64_t number = 0;     // Which use of a counted subsystem, from 1.
  std::string where;      // That use's node and source line.
  int runs = 0;
  std::string summary;  // All of this, for people.
};

// `is_good` chunks and runs the program with the options that it is given,
// which are `options` with parts of the pass turned off.
Finding Bisect(const Options& options,
               absl::FunctionRef<bool(const Options&)> is_good);

namespace internal {

// One run of the program.
struct Trial {
  Step step;
  bool is_good = false;
  bool reached_pass = false;
  bool has_dynamo = false;  // It can run eagerly, and so on.
  std::vector<Use> uses;
};

// What to try after `trials`, each of which took the step that this gave for
// those before it; or else the end of the search.
std::variant<Step, Finding> NextStep(const std::vector<Trial>& trials);

}  // namespace internal
}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_BISECT_H_
