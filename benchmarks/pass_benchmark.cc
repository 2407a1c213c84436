// The time that `opt` takes to parse, chunk and print, by the size of the
// graph.

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "benchmark/benchmark.h"
#include "chunker/chunker.h"
#include "formats/text.h"

namespace autochunk {
namespace {

// The joint graph of a deep model. Each layer is a region, an MLP of a width of
// its own, followed by small pointwise ops.
std::string DeepModel(int64_t nodes, int64_t layers) {
  constexpr int64_t kNodesPerRegion = 15;
  const int64_t filler = (nodes / layers - kNodesPerRegion) / 2;
  std::string inputs = R"(x0: "f32[4096, 16]")";
  std::string forward;
  std::string backward;
  std::string results;
  for (int64_t i = 0; i < layers; ++i) {
    absl::SubstituteAndAppend(
        &inputs, R"(, u$0: "f32[16, $1]", d$0: "f32[$1, 16]")", i, 4096 + i);
    absl::SubstituteAndAppend(&forward,
                              "  h$0 = aten.mm(x$0, u$0)\n  a$0 = "
                              "aten.tanh(h$0)\n  y$0_0 = aten.mm(a$0, d$0)\n",
                              i);
    for (int64_t j = 0; j < filler; ++j)
      absl::SubstituteAndAppend(&forward, "  y$0_$2 = aten.mul(y$0_$1, 1.5)\n",
                                i, j, j + 1);
    absl::SubstituteAndAppend(&forward, "  x$1 = aten.add(y$0_$2, x$0)\n", i,
                              i + 1, filler);
    absl::SubstituteAndAppend(&results, ", gu$0, gd$0", i);
  }
  for (int64_t i = layers - 1; i >= 0; --i) {
    absl::SubstituteAndAppend(
        &backward, "  g$0_0 = aten.alias($1)\n", i,
        i + 1 == layers ? "tangents_1" : absl::StrCat("gx", i + 1));
    for (int64_t j = 0; j < filler; ++j)
      absl::SubstituteAndAppend(&backward, "  g$0_$2 = aten.mul(g$0_$1, 1.5)\n",
                                i, j, j + 1);
    absl::SubstituteAndAppend(
        &backward,
        "  at$0 = aten.t(a$0)\n  gd$0 = aten.mm(at$0, g$0_$1)\n  dt$0 = "
        "aten.t(d$0)\n"
        "  ga$0 = aten.mm(g$0_$1, dt$0)\n  gh$0 = aten.tanh_backward(ga$0, "
        "a$0)\n"
        "  xt$0 = aten.t(x$0)\n  gu$0 = aten.mm(xt$0, gh$0)\n  ut$0 = "
        "aten.t(u$0)\n"
        "  gi$0 = aten.mm(gh$0, ut$0)\n  gx$0 = aten.add(gi$0, g$0_0)\n",
        i, filler);
  }
  return absl::StrCat("def forward(self, ", inputs,
                      R"(, tangents_1: "f32[4096, 16]"):)", "\n", forward,
                      backward, "  return x", layers, ", gx0", results, "\n");
}

void Opt(benchmark::State& state) {
  const std::string text = DeepModel(state.range(0), state.range(1));
  while (state.KeepRunning()) {
    Graph graph = ParseText(text).value();
    const Report report = ChunkGraph(graph, {.num_chunks = 16}).value();
    benchmark::DoNotOptimize(PrintText(graph));
    state.counters["chunked"] = static_cast<double>(report.regions.size());
  }
}

BENCHMARK(Opt)
    ->ArgNames({"nodes", "regions"})
    ->Args({10'000, 10})
    ->Args({10'000, 100})
    ->Args({100'000, 100})
    ->Args({1'000'000, 100})
    ->Args({1'000'000, 1'000})
    ->Unit(benchmark::kMillisecond);

// One region with this many inputs and results.
void ManyResults(benchmark::State& state) {
  std::string inputs;
  std::string calls;
  std::string results;
  for (int64_t i = 0; i < state.range(0); ++i) {
    absl::SubstituteAndAppend(&inputs, ", b$0: f32[4000]", i);
    absl::SubstituteAndAppend(
        &calls, "  a$0 = aten.mul(z, b$0)\n  r$0 = aten.sum(a$0, [1])\n", i);
    absl::SubstituteAndAppend(&results, "r$0, ", i);
  }
  const std::string text = absl::StrCat(
      "def forward(self, x: f32[2048, 16], w: f32[16, 4000]", inputs,
      "):\n  z = aten.mm(x, w)\n", calls, "  return ", results, "\n");
  while (state.KeepRunning()) {
    Graph graph = ParseText(text).value();
    benchmark::DoNotOptimize(ChunkGraph(graph, {.num_chunks = 16}).value());
  }
}

BENCHMARK(ManyResults)
    ->Arg(1'000)
    ->Arg(2'000)
    ->Arg(8'000)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace autochunk

BENCHMARK_MAIN();
