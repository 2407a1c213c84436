// Finds the part of the pass that makes a program go wrong: the first backend
// that fails, the subsystem within it, and which use of that subsystem.

#ifndef AUTOCHUNK_DIAGNOSE_BISECT_H_
#define AUTOCHUNK_DIAGNOSE_BISECT_H_

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "chunker/options.h"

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

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_BISECT_H_
