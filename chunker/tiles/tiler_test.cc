#include "chunker/tiles/tiler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "diagnose/compare.h"
#include "formats/files.h"
#include "formats/text.h"
#include "graph/tiles.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

// `z` is f32[60, 90], with `m` its rows' maxima and `e` = exp(z - m).
Chunked Tiled(absl::string_view lines) {
  Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: f32[60, 2], w: f32[2, 90], v: f32[90, 2], ids: i64[60, 1]):
    z = aten.mm(x, w); m = aten.amax(z, [1], True)
    d = aten.sub(z, m); e = aten.exp(d); s = aten.sum(e, [1], True)
    i = prims.iota(60, start=0, step=1, dtype=torch.int64, device='cpu', requires_grad=False)
    j = prims.iota(90, start=0, step=1, dtype=torch.int64, device='cpu', requires_grad=False)
    column = aten.unsqueeze(i, 1); behind = aten.sub(column, j)
    $0
    return y)",
                                       lines));
  graph.EliminateDeadCode();
  return ChunkAndCheck(
      graph, {.num_chunks = 6, .kernel_device = "", .forces_kernels = true});
}

std::vector<KernelReport> KernelsOf(absl::string_view lines) {
  return Tiled(lines).report.regions.at(0).kernels;
}

TEST(TilerTest, ANumberOnTheCpuIsMovedToTheKernelsDevice) {
  Graph graph = Parse(R"(
def forward(self, x: "f32[60, 2][2, 1]cuda:0", w: "f32[2, 90][90, 1]cuda:0", n: "f32[][]cpu"):
    z = aten.mm(x, w); q = aten.div(z, n); e = aten.exp(q); y = aten.sum(e, [1])
    return y)");
  const Chunked chunked = ChunkAndCheck(
      graph, {.num_chunks = 6, .kernel_device = "", .forces_kernels = true});
  ASSERT_EQ(chunked.report.regions.at(0).kernels.size(), 1);
  for (const Node* node : chunked.graph.nodes()) {
    if (!IsTiles(*node)) continue;
    const Tiles tiles = Tiles::Of(*node).value();
    for (const TileOperand& operand : tiles.operands)
      EXPECT_EQ(operand.value->tensor().device, "cuda:0");
  }
}

TEST(TilerTest, WhatSeparatesFromTheMaximumTakesOnePass) {
  for (const char* lines : {
           "y = aten.log(s)",
           "p = aten.div(e, s); y = aten.mm(p, v)",
           "p = aten.div(e, s); h = aten.mul(p, d); y = aten.sum(h, [1])",
           "l = aten.log(s); q = aten.sub(d, l); y = aten.gather(q, 1, ids)",
           "a = aten.argmin(z, 1, True); y = aten.add(s, a)",
       }) {
    const Chunked chunked = Tiled(lines);
    EXPECT_EQ(chunked.report.regions.at(0).kernels.size(), 1) << lines;
    EXPECT_TRUE(chunked.report.regions[0].loops.empty()) << lines;
  }
}

TEST(TilerTest, WhatDoesNotTakesAnother) {
  for (const char* lines : {
           "t = aten.tanh(d); y = aten.sum(t, [1])",
           // Multiplied out, a variance would cancel.
           "q = aten.mul(d, d); y = aten.sum(q, [1])",
           // A factor of NaN must not reach what a mask has cleared.
           "p = aten.div(e, s); k = aten.ge(behind, 0); "
           "q = aten.where(k, p, 0.0); y = aten.mm(q, v)",
           "c = aten.amax(z, [0]); t = aten.sum(s); y = aten.add(c, t)",
       })
    EXPECT_EQ(KernelsOf(lines).size(), 2) << lines;
}

TEST(TilerTest, AnyOtherReaderGetsStoredTilesInALoop) {
  const Chunked chunked = Tiled(
      "t = aten.tanh(z); r = aten.topk(t, 2); y = operator.getitem(r, 0)");
  EXPECT_TRUE(chunked.report.regions.at(0).kernels.at(0).stores);
  EXPECT_EQ(chunked.Stages(), "1");
}

TEST(TilerTest, TilesAreSkippedOnlyIfTheMaskClearsThem) {
  auto skips = [](const char* fill, const char* reduction) {
    return KernelsOf(absl::Substitute("k = aten.ge(behind, 0); "
                                      "q = aten.where(k, z, $0); "
                                      "y = aten.$1(q, [1])",
                                      fill, reduction))
        .at(0)
        .skips;
  };
  EXPECT_TRUE(skips("0.0", "sum"));
  EXPECT_TRUE(skips("-inf", "amax"));
  EXPECT_FALSE(skips("0.0", "amax"));
  EXPECT_FALSE(skips("1.0", "sum"));
}

TEST(TilerTest, AConcatenationIsTakenApartUnlessASliceCrossesItsSeam) {
  auto kernels = [](int start) {
    return KernelsOf(absl::Substitute(
        "c = aten.cat([x, z], 1); p = aten._softmax(c, 1, False); "
        "part = aten.slice(p, 1, $0, $1); y = aten.mm(part, v)",
        start, start + 90));
  };
  EXPECT_EQ(kernels(2).size(), 1);
  EXPECT_TRUE(kernels(1).empty());
}

TEST(TilerTest, ARegionThatGetsNoneIsToldWhy) {
  for (const auto& [lines, why] : {
           std::pair("k = aten.eq(z, m); y = aten.sum(k, [1])",
                     "compares it with a value that is made from it"),
           std::pair(
               "r = aten.lgamma(z); t = aten.exp(r); y = aten.sum(t, [1])",
               "f32[60, 90] with aten.lgamma"),
           std::pair("c = aten.cumsum(z, 1); y = aten.amax(c, [1])",
                     "f32[60, 90] with aten.cumsum"),
           std::pair("t = aten._to_copy(z, dtype=torch.float64); "
                     "y = aten.sum(t, [1])",
                     "f64[60, 90]"),
       }) {
    const Report report = Tiled(lines).report;
    EXPECT_TRUE(report.regions.at(0).kernels.empty()) << lines;
    ASSERT_EQ(report.remarks.size(), 1) << lines;
    EXPECT_EQ(report.remarks[0].code, "no-kernel");
    EXPECT_THAT(report.remarks[0].notes.at(0).message, HasSubstr(why));
  }
  EXPECT_TRUE(Tiled("y = aten.log(s)").report.remarks.empty());
}

TEST(TilerTest, AStoredGraphStillGivesItsResults) {
  const Comparison comparison =
      CompareGraphs(Parse(ReadFile("tests/frozen/untiled.fx").value()),
                    Parse(ReadFile("tests/frozen/tiled_v1.fx").value()), {})
          .value();
  EXPECT_TRUE(comparison.agree) << comparison.summary;
}

TEST(TilerTest, AMalformedOpIsRefused) {
  const std::string text = PrintText(Tiled("y = aten.log(s)").graph);
  auto error = [&](absl::string_view from, absl::string_view to) {
    return ErrorOf(ParseText(absl::StrReplaceAll(text, {{from, to}})));
  };
  EXPECT_THAT(error("identities = [-inf, ", "identities = ["),
              HasSubstr("differ in number"));
  EXPECT_THAT(error("positions = []", "positions = [7]"),
              HasSubstr("not the number of an operand"));
  EXPECT_THAT(error("updates = False", "updates = True"),
              HasSubstr("stores nothing"));
}

TEST(TilerTest, AGraphWithKernelsIsLeftAloneAndCannotBeUnrolled) {
  Graph graph = Tiled("y = aten.log(s)").graph;
  EXPECT_TRUE(ChunkAndCheck(graph, {.num_chunks = 2}).report.regions.empty());
  EXPECT_THAT(ErrorOf(ChunkGraph(graph, {.unroll = true})),
              HasSubstr("cannot be unrolled"));
}

}  // namespace
}  // namespace autochunk
