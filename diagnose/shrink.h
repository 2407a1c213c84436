// Edits that make a graph smaller. They keep it valid, and nothing else.

#ifndef AUTOCHUNK_DIAGNOSE_SHRINK_H_
#define AUTOCHUNK_DIAGNOSE_SHRINK_H_

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "graph/graph.h"

namespace autochunk {

// Each gives a copy with only what its outputs need, or none if that would be
// invalid or have no outputs.

std::optional<Graph> WithOutputs(const Graph& graph,
                                 absl::Span<Node* const> outputs);

// The one output is the sum of `node`, so that it can still be cut.
std::optional<Graph> WithSumAsOutput(const Graph& graph, const Node* node);

// Nodes that are still used become inputs. If `keeps_operands`, what only they
// used becomes an output.
std::optional<Graph> Without(const Graph& graph, absl::Span<Node* const> nodes,
                             bool keeps_operands);

// `earlier` has the type of `node`, and takes its place.
std::optional<Graph> Bypassing(const Graph& graph, const Node* node,
                               const Node* earlier);

// Maps every size in a type or an argument.
std::optional<Graph> Resized(const Graph& graph,
                             absl::FunctionRef<int64_t(int64_t)> resize);

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_SHRINK_H_
