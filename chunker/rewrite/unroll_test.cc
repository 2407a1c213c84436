#include "absl/strings/substitute.h"
#include "diagnose/compare.h"
#include "tests/support.h"

namespace autochunk {
namespace {

TEST(UnrollTest, HoldsForFewerRowsThanChunks) {
  for (const char* summary :
       {"aten.amax(p, [0])", "aten.argmin(p, 0)", "aten.sum(p, [1])",
        "aten.prod(p, 0)", "aten.addmm(w, xt, p)"}) {
    const Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: "f32[n, 2]", w: f32[2, 80]):
    z = aten.mm(x, w); p = aten._softmax(z, 1, False); xt = aten.t(x); y = $0
    return (y,))",
                                               summary));
    const Chunked chunked = ChunkAndCheck(
        graph, {.num_chunks = 8, .sizes = {{"n", 96}}, .unroll = true});
    ASSERT_EQ(chunked.Stages(), "1") << summary;
    for (const int64_t rows : {1, 2, 7, 9})
      EXPECT_TRUE(
          CompareGraphs(graph, chunked.graph, {{"n", rows}}).value().agree)
          << summary << rows;
  }
}

TEST(UnrollTest, NoRowsAreNoError) {
  const Graph graph = Parse(R"(
def forward(self, x: "f32[n, 2]", w: f32[2, 80]):
    z = aten.mm(x, w); rows = aten.logsumexp(z, [1]); p = aten._softmax(z, 0, False)
    columns = aten.sum(p, [0])
    return (rows, columns))");
  for (const bool unroll : {false, true}) {
    const Chunked chunked = ChunkAndCheck(
        graph, {.memory_budget = MemoryBudget::Parse("20%").value(),
                .sizes = {{"n", 96}},
                .unroll = unroll});
    ASSERT_FALSE(chunked.report.regions.empty());
    EXPECT_TRUE(CompareGraphs(graph, chunked.graph, {{"n", 0}}).value().agree);
  }
}

TEST(UnrollTest, SizesThatOverflowAreRefused) {
  Graph graph = Parse(R"(
def forward(self, x: "f32[n, 2]"):
    return (x,))");
  EXPECT_THAT(ErrorOf(ChunkGraph(graph, {.sizes = {{"n", int64_t{1} << 62}}})),
              testing::HasSubstr("more bytes than 64 bits"));
}

}  // namespace
}  // namespace autochunk
