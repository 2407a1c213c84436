// Builds a graph that calls an op of its own, gives that op a rule, and chunks
// it.

#include <iostream>

#include "chunker/chunker.h"
#include "formats/text.h"
#include "graph/builder.h"
#include "rules/registry.h"

namespace ac = autochunk;

int main() {
  // best = mylib.similarity(queries, keys).amax(1)
  ac::Graph graph;
  ac::Builder builder(graph);
  ac::Node* queries =
      graph.AddInput("queries", ac::TensorType{ac::DType::kF32, {4096, 64}});
  ac::Node* keys =
      graph.AddInput("keys", ac::TensorType{ac::DType::kF32, {50000, 64}});
  // Only ATen's types are inferred, so this call states its own.
  ac::Node* scores =
      builder.Add({.target = "mylib.similarity.default",
                   .args = {queries, keys},
                   .type = ac::TensorType{ac::DType::kF32, {4096, 50000}}});
  graph.AddOutput(
      {builder.Call("aten.amax.default", {scores, ac::Argument::List({1})})});

  // Queries and keys may each be cut; "_" marks the features, which may not.
  ac::RuleRegistry rules = ac::RuleRegistry::BuiltIn();
  rules.Add("mylib.similarity", {ac::Axes("q_,k_->qk")});

  const absl::StatusOr<ac::Report> report =
      ac::ChunkGraph(graph, {.num_chunks = 16, .rules = &rules});
  if (!report.ok()) {
    std::cerr << report.status() << "\n";
    return 1;
  }
  std::cout << report->ToText() << "\n" << ac::PrintText(graph);
  return report->regions.empty() ? 1 : 0;
}
