#ifndef AUTOCHUNK_DIAGNOSE_BISECT_SEARCH_H_
#define AUTOCHUNK_DIAGNOSE_BISECT_SEARCH_H_

#include <variant>
#include <vector>

#include "chunker/support/subsystem.h"
#include "diagnose/bisect.h"

namespace autochunk {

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

#endif  // AUTOCHUNK_DIAGNOSE_BISECT_SEARCH_H_
