// Reads the annotations that Type::ToString and SymInt::ToString write.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_TYPE_TEXT_H_
#define AUTOCHUNK_FORMATS_SYNTAX_TYPE_TEXT_H_

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/type.h"

namespace autochunk {

// An annotation that is neither a tensor, a size nor a tuple is opaque. One
// that starts like a tensor and does not go on like one is an error.
absl::StatusOr<Type> ParseType(absl::string_view text);

absl::StatusOr<SymInt> ParseSize(absl::string_view text);

// "(s0, 2*s1)".
absl::StatusOr<Shape> ParseSizeTuple(absl::string_view text);

// Multiplied out, if the exponent is a small constant.
SymInt Power(const SymInt& base, const SymInt& exponent);

// "cpu", "cuda:0", or empty.
bool IsDeviceName(absl::string_view text);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SYNTAX_TYPE_TEXT_H_
