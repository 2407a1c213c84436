// Finds the parts of a JSON document without parsing them, so that a graph of
// any size can be parsed one node at a time, and an error knows its place.

#ifndef AUTOCHUNK_FORMATS_JSON_TEXT_H_
#define AUTOCHUNK_FORMATS_JSON_TEXT_H_

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace autochunk {

// Guards all that recurses on a document. An error begins "line:column: ".
absl::Status CheckJsonNesting(absl::string_view text);

// The items of an array; or the keys, with their quotes, and values of an
// object, in turn. None if `text` is not one well-bracketed array or object.
std::optional<std::vector<absl::string_view>> JsonParts(absl::string_view text);

// The integers in `text` that fit in neither int64_t nor uint64_t, which the
// library would round to doubles.
std::vector<absl::string_view> WideIntegers(absl::string_view text);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_JSON_TEXT_H_
