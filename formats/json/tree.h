// JSON trees, within the limits of limits.h and with no integer rounded. An
// error begins "line:column: ".

#ifndef AUTOCHUNK_FORMATS_JSON_TREE_H_
#define AUTOCHUNK_FORMATS_JSON_TREE_H_

#include <cstddef>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/graph.h"
#include "nlohmann/json.hpp"

namespace autochunk {

using OrderedJson = nlohmann::ordered_json;

// An integer beyond 64 bits is an error.
absl::StatusOr<nlohmann::json> ParseTree(absl::string_view text);

// Graph JSON as a tree would take several times the memory of the graph. So
// here each item of a "nodes" array is only its offset in `text`.
absl::StatusOr<OrderedJson> ParseOutline(absl::string_view text);

// The item at such an offset. An integer beyond 64 bits is {"expr": "digits"}.
OrderedJson ParseItem(absl::string_view text, size_t offset);

// Bytes that are not UTF-8, as a source line's may be, are replaced.
inline std::string Dump(const OrderedJson& json) {
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace);
}

// What PrintJson prints, to be a part of another document.
OrderedJson GraphToJson(const Graph& graph);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_JSON_TREE_H_
