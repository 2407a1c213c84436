#ifndef AUTOCHUNK_FORMATS_DRAIN_H_
#define AUTOCHUNK_FORMATS_DRAIN_H_

#include <string>

#include "absl/functional/function_ref.h"

namespace autochunk {

// A printer calls this after each node, with what it has printed. It may write
// that away and clear it, so that a large graph's text never exists whole.
using Drain = absl::FunctionRef<void(std::string& printed)>;

inline void KeepAll(std::string& /*printed*/) {}

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_DRAIN_H_
