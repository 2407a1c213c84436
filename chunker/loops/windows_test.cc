#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// `middle` makes `y` from the six channels of `x`.
Chunked OfSignal(const std::string& middle,
                 const Options& options = {.num_chunks = 10}) {
  return ChunkAndCheck(Parse(absl::Substitute(R"(
def forward(self, signal: f32[1, 1, 601], first: f32[6, 1, 3], w: f32[6, 6, 3], last: f32[1, 6, 3]):
    x = aten.convolution(signal, first, None, [1], [1], [1], False, [0], 1)
    $0
    out = aten.convolution(y, last, None, [1], [1], [1], False, [0], 1)
    return out)",
                                              middle)),
                       options);
}

double Share(const Chunked& chunked) {
  return static_cast<double>(chunked.report.peak_after) /
         static_cast<double>(chunked.report.peak_before);
}

// cos(0) is not 0, so a chunk that padded only its input would be wrong.
TEST(WindowsTest, EachLayerIsPaddedAtTheTrueEndsAlone) {
  const Chunked chunked = OfSignal(
      "a = aten.cos(x); b = aten.convolution(a, w, None, [1], [2], [2], False, "
      "[0], 1); "
      "c = aten.cos(b); y = aten.add(c, x)");
  EXPECT_EQ(chunked.Stages(), "1");
  EXPECT_LT(Share(chunked), 0.3);
}

TEST(WindowsTest, ReflectionIsAWindowAlsoInAGraphThatNamesNoDevice) {
  const Chunked chunked =
      OfSignal("a = aten.cos(x); y = aten.reflection_pad1d.default(a, [1, 1])");
  EXPECT_EQ(chunked.Stages(), "1");
  EXPECT_LT(Share(chunked), 0.4);
}

TEST(WindowsTest, StridesWithNoCommonFactorShareOneLoop) {
  const Chunked chunked = OfSignal(
      "a = aten.convolution(x, w, None, [3], [1], [1], True, [0], 1); b = "
      "aten.cos(a); "
      "y = aten.convolution(b, w, None, [2], [0], [1], False, [0], 1)");
  EXPECT_EQ(chunked.Stages(), "1");
  EXPECT_LT(Share(chunked), 0.3);
}

// Each is a convolution and a norm.
std::string NormedLayers(int count) {
  std::string text = "v0 = aten.cos(x)";
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(
        &text, absl::Substitute(
                   "; c$0 = aten.convolution(v$0, w, None, [1], [1], [1], "
                   "False, [0], 1)"
                   "; m$0 = aten.var_mean.correction(c$0, [1, 2], "
                   "correction=0, keepdim=True)"
                   "; var$0 = operator.getitem(m$0, 0); mean$0 = "
                   "operator.getitem(m$0, 1)"
                   "; e$0 = aten.add(var$0, 1e-5); r$0 = aten.rsqrt(e$0)"
                   "; d$0 = aten.sub(c$0, mean$0); v$1 = aten.mul(d$0, r$0)",
                   i, i + 1));
  }
  return absl::StrCat(text, "; y = aten.cos(v", count, ")");
}

TEST(WindowsTest, ANormTakesOneStageAndTheirNumberHasNoLimit) {
  EXPECT_EQ(OfSignal(NormedLayers(12),
                     {.memory_budget = MemoryBudget::Parse("14KiB").value()})
                .Stages(),
            "13");
}

TEST(WindowsTest, OverlappingChunksDoNotDecideATie) {
  const Report report = ChunkAndCheck(Parse(R"(
def forward(self, a: f64[1, 1, 2], b: f64[1, 2, 400], c: f64[1, 30, 1]):
    row = aten.bmm(a, b); z = aten.mul(row, c)
    pair = aten.max_pool2d_with_indices(z, [2, 2], [1]); pooled = operator.getitem(pair, 0)
    least = aten.amin(pooled, [1, 2], True); above = aten.gt(pooled, least)
    count = aten.sum(above)
    return count)"),
                                      {.num_chunks = 10})
                            .report;
  EXPECT_GE(report.peak_after, 29 * 399 * 8);
}

TEST(WindowsTest, AChunkSizeWithTooLongAFormulaIsANumber) {
  Graph graph = Parse(R"py(
def forward(self, n: "Sym(n)", x: "f32[2, 1, 3, 3, n]", w: "f32[1, 6, 1, 1, 3]", at: "i64[((n + 2)//2) + 2]", edge: "f32[2, 6, 3, 3, 2]"):
    z = aten.convolution(x, w, None, [1, 1, 1], [0, 0, 1], [1, 1, 1], True, [0, 0, 0], 1)
    count = n * 9; groups = aten.reshape(z, [2, 2, 3, count])
    moments = aten.var_mean.correction(groups, [2, 3], correction = 0, keepdim = True)
    variance = moments[0]; scaled = aten.mul(groups, variance)
    back = aten.reshape(scaled, [2, 6, 3, 3, n]); longer = aten.cat([edge, back], 4)
    picked = aten.index.Tensor(longer, [None, None, None, None, at])
    pairs = aten.unfold(picked, 4, 2, 1); total = aten.sum(pairs, [-1]); y = aten.log(total)
    return (y,))py");
  const absl::StatusOr<Report> report =
      ChunkGraph(graph, {.memory_budget = MemoryBudget::Parse("10%").value(),
                         .sizes = {{"n", 37}}});
  ASSERT_TRUE(report.ok()) << report.status();
  EXPECT_FALSE(report->regions.empty());
}

}  // namespace
}  // namespace autochunk
