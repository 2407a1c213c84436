#include "chunker/regions/sensitivity.h"

#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// Whether `gap`, which is 0 at each row's maximum, reaches a tell.
bool IsTold(const char* uses) {
  const Graph graph = Parse(absl::Substitute(R"(
def forward(self, z: f32[8, 8]):
    top = aten.amax(z, [1], True); gap = aten.sub(z, top); e = aten.exp(gap)
    total = aten.sum(e, [1], True); p = aten.div(e, total)
    $0
    return (y,))",
                                             uses));
  return FeedingTells(graph, FindTells(graph))[graph.Find("gap")];
}

TEST(SensitivityTest, JumpsAndPolesTell) {
  for (const char* uses :
       {"y = aten.ge(gap, 0)", "n = aten.neg(gap); y = aten.sqrt(n)",
        "y = aten.sign(gap)", "y = aten.div(z, gap)",
        "q = aten.rsub(p, 1); y = aten.pow(q, 1.5)",
        "y = prims.convert_element_type(p, torch.int64)", "y = mylib.op(gap)"})
    EXPECT_TRUE(IsTold(uses)) << uses;
}

TEST(SensitivityTest, ASoftmaxDoesNot) {
  for (const char* uses :
       {"y = aten.log(total)", "y = aten.xlogy(p, p)", "y = aten.pow(gap, 2)",
        "y = aten.eq(gap, -inf)", "y = aten.div(gap, 2)"})
    EXPECT_FALSE(IsTold(uses)) << uses;
}

TEST(SensitivityTest, WhetherAThresholdIsOutOfReachDependsOnTheType) {
  EXPECT_FALSE(IsTold("y = aten.ge(gap, -3.4e38)"));
  EXPECT_TRUE(
      IsTold("w = prims.convert_element_type(gap, torch.float64); "
             "y = aten.ge(w, -3.4e38)"));
  EXPECT_FALSE(
      IsTold("w = prims.convert_element_type(gap, torch.float64); "
             "y = aten.ge(w, -1.79e308)"));
}

TEST(SensitivityTest, NoNameProvesThatAComparisonHitsOnceInEachRow) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[64, 4], w: f32[4, 70], y: i64[64, 1]):
    z = aten.mm(x, w); v = aten.amax(z, [1], True); zero = aten.full([], 0.0)
    positions = prims.iota(70, start=1000); autochunk_hit = aten.eq(positions, y)
    picked = aten.where.self(autochunk_hit, v, zero); r = aten.sum(picked, [1])
    return (r,))");
  EXPECT_EQ(ChunkAndCheck(graph, {.num_chunks = 8}).Stages(), "1");
}

}  // namespace
}  // namespace autochunk
