// The words of graph JSON that its reader and writer share.

#ifndef AUTOCHUNK_FORMATS_JSON_NAMES_H_
#define AUTOCHUNK_FORMATS_JSON_NAMES_H_

#include <array>
#include <utility>

#include "absl/strings/string_view.h"
#include "graph/argument.h"

namespace autochunk {

// In the order of the enum Op.
inline constexpr std::array<absl::string_view, 6> kOpNames = {
    "placeholder", "get_attr",    "call_function",
    "call_method", "call_module", "output"};

// The containers that are written {"tuple": [...]}. A list is a bare array.
inline constexpr std::array<std::pair<absl::string_view, Argument::Kind>, 3>
    kContainerNames = {{{"tuple", Argument::Kind::kTuple},
                        {"dict", Argument::Kind::kDict},
                        {"slice", Argument::Kind::kSlice}}};

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_JSON_NAMES_H_
