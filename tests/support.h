// What tests share. Graphs in tests are text, without the `torch.ops.` prefix.

#ifndef AUTOCHUNK_TESTS_SUPPORT_H_
#define AUTOCHUNK_TESTS_SUPPORT_H_

#include <string>

#include "absl/strings/string_view.h"
#include "chunker/chunker.h"
#include "gmock/gmock.h"
#include "graph/graph.h"
#include "gtest/gtest.h"

namespace autochunk {

// Aborts, with the parser's message, unless the text is a valid graph.
Graph Parse(absl::string_view text);

// The message of an error; empty for success.
inline std::string ErrorOf(const absl::Status& status) {
  return std::string(status.message());
}
template <typename T>
std::string ErrorOf(const absl::StatusOr<T>& result) {
  return ErrorOf(result.status());
}

struct Chunked {
  Graph graph;
  Report report;

  // "merged 1" for one loop that does forward and backward, "1+2" for one loop
  // forward and two backward, "" if nothing was chunked. Of the first region.
  std::string Stages() const;
};

// Chunks the graph, and expects that the result, also after a trip through
// text, computes the same as the original within the predicted peak.
Chunked ChunkAndCheck(const Graph& original, const Options& options);

}  // namespace autochunk

#endif  // AUTOCHUNK_TESTS_SUPPORT_H_
