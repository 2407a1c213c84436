// Shrinks a graph for as long as it shows a fault.

#ifndef AUTOCHUNK_DIAGNOSE_MINIFY_H_
#define AUTOCHUNK_DIAGNOSE_MINIFY_H_

#include <functional>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "graph/graph.h"

namespace autochunk {

struct MinifyOptions {
  // Told of each graph that is the smallest so far, and of what led to it.
  std::function<void(const Graph&, absl::string_view how)> on_progress;
  // Asked before each candidate.
  std::function<bool()> should_stop;
};

// Requires that `graph` is valid and `shows_fault`. So is and does the result,
// in which no single node, output or size could go any more.
Graph Minify(const Graph& graph,
             absl::FunctionRef<bool(const Graph&)> shows_fault,
             const MinifyOptions& options = {});

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_MINIFY_H_
