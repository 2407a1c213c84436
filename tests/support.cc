#include "tests/support.h"

#include <algorithm>
#include <utility>

#include "base/macros.h"
#include "diagnose/compare.h"
#include "diagnose/measure.h"
#include "formats/text.h"

namespace autochunk {

Graph Parse(absl::string_view text) {
  absl::StatusOr<Graph> graph = ParseText(text);
  if (!graph.ok())
    Die(__FILE__, __LINE__, absl::StrCat(graph.status().message(), "\n", text));
  return *std::move(graph);
}

std::string Chunked::Stages() const {
  if (report.regions.empty()) return "";
  const RegionReport& region = report.regions[0];
  const auto backward =
      std::ranges::count_if(region.loops, &LoopReport::backward);
  const std::string forward = absl::StrCat(region.merged ? "merged " : "",
                                           std::ssize(region.loops) - backward);
  return backward == 0 ? forward : absl::StrCat(forward, "+", backward);
}

Chunked ChunkAndCheck(const Graph& original, const Options& options) {
  Chunked chunked{original.Clone()};
  chunked.report = ChunkGraph(chunked.graph, options).value();
  const std::string text = PrintText(chunked.graph);
  const Graph reread = Parse(text);
  const Comparison comparison =
      CompareGraphs(original, reread, options.sizes).value();
  EXPECT_TRUE(comparison.agree) << comparison.summary << "\n" << text;
  EXPECT_EQ(Measure(reread, options.sizes, /*seed=*/0).value().peak_bytes,
            chunked.report.peak_after)
      << text;
  EXPECT_LE(chunked.report.peak_after, chunked.report.peak_before);
  if (chunked.report.regions.empty()) {
    EXPECT_EQ(text, PrintText(original));
    EXPECT_FALSE(chunked.report.remarks.empty());
  }
  return chunked;
}

}  // namespace autochunk
