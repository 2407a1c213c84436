// Graph JSON; docs/formats.md describes it.

#ifndef AUTOCHUNK_FORMATS_JSON_H_
#define AUTOCHUNK_FORMATS_JSON_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "formats/drain.h"
#include "graph/graph.h"

namespace autochunk {

inline constexpr absl::string_view kJsonFormat = "autochunk.graph";
inline constexpr int kJsonVersion = 1;

// Returns a verified graph. An error begins "line:column: ".
absl::StatusOr<Graph> ParseJson(absl::string_view text);

// One node on each line.
std::string PrintJson(const Graph& graph, Drain drain = KeepAll);

namespace internal {

// For a graph that PyTorch has run: a call that we would refuse is marked
// opaque instead, since PyTorch knows better.
absl::StatusOr<Graph> ParseTrustedJson(absl::string_view text);

}  // namespace internal

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_JSON_H_
