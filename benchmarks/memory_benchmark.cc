// Measured peak memory and time on the executor, by number of chunks. One chunk
// is the graph as it was. Run it from the repository's root.

#include <string>

#include "benchmark/benchmark.h"
#include "chunker/chunker.h"
#include "diagnose/measure.h"
#include "formats/files.h"

namespace autochunk {
namespace {

void Run(benchmark::State& state, const std::string& name) {
  constexpr double kMiB = 1 << 20;
  Graph graph = ReadGraph("tests/graphs/" + name + ".fx").value();
  const Report report =
      ChunkGraph(graph, {.num_chunks = state.range(0)}).value();
  state.counters["predicted_MiB"] =
      static_cast<double>(report.peak_after) / kMiB;
  while (state.KeepRunning()) {
    const Measurement run = Measure(graph, {}, /*seed=*/0).value();
    state.SetIterationTime(run.seconds);
    state.counters["measured_MiB"] = static_cast<double>(run.peak_bytes) / kMiB;
  }
}

void ByChunks(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("chunks")
      ->RangeMultiplier(4)
      ->Range(1, 64)
      ->Iterations(3)
      ->UseManualTime()
      ->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(Run, linear_ce, "linear_ce")->Apply(ByChunks);
BENCHMARK_CAPTURE(Run, distill_kl, "distill_kl")->Apply(ByChunks);
BENCHMARK_CAPTURE(Run, dpo, "dpo")->Apply(ByChunks);
BENCHMARK_CAPTURE(Run, attention_train, "attention_train")->Apply(ByChunks);

}  // namespace
}  // namespace autochunk

BENCHMARK_MAIN();
