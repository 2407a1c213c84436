// What a name in a file may be, since graph text spells it as it is.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_NAMES_H_
#define AUTOCHUNK_FORMATS_SYNTAX_NAMES_H_

#include "absl/status/status.h"
#include "graph/node.h"

namespace autochunk {

// For a node that has its type. Fails for a call of a built-in that runs a
// string, a device that is none, and a symbol that no loop could name its input
// after.
absl::Status CheckNames(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SYNTAX_NAMES_H_
