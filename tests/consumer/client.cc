#include <iostream>

#include "chunker/chunker.h"
#include "diagnose/bisect.h"
#include "formats/text.h"

int main() {
  const absl::StatusOr<autochunk::Graph> graph = autochunk::ParseText(R"(
def forward(self, x: "f32[4096, 8]", y: "f32[8, 4096]"):
    scores = aten.mm.default(x, y)
    best = aten.amax.default(scores, [1])
    return (best,))");
  if (!graph.ok()) return 1;
  // A test that any loop fails, so that the bisector blames the only region.
  const autochunk::Finding finding =
      autochunk::Bisect({}, [&](const autochunk::Options& options) {
        autochunk::Graph copy = graph->Clone();
        const absl::StatusOr<autochunk::Report> report =
            ChunkGraph(copy, options);
        return report.ok() && report->regions.empty();
      });
  std::cout << finding.summary << "\n";
  return finding.backend == "chunking" && finding.number == 1 ? 0 : 1;
}
