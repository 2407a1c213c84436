#include "chunker/cost/spills.h"

#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// `g` is `function` of `operand`, and is summed along dim 0 and along `dim`.
bool IsSpilled(const char* function, const char* operand, int dim,
               const char* device = "cpu") {
  const Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: f32[50, 1]$3, y: f32[60]$3, stored: f32[50, 60]$3):
    gaps = aten.sub(x, y); g = aten.$0($1); minus = aten.neg(g)
    dx = aten.sum.dim_IntList(g, [$2]); dy = aten.sum.dim_IntList(minus, [0])
    return dx, dy)",
                                             function, operand, dim, device));
  const NodeMap<bool> spills = Spills(graph, {});
  EXPECT_FALSE(spills[graph.Find("gaps")]);
  EXPECT_FALSE(spills[graph.Find("minus")]);
  return spills[graph.Find("g")];
}

TEST(SpillsTest, ACostlyBroadcastThatIsSummedBothWays) {
  EXPECT_TRUE(IsSpilled("sigmoid", "gaps", 1));
  EXPECT_FALSE(IsSpilled("sigmoid", "gaps", 0));
  EXPECT_FALSE(IsSpilled("abs", "gaps", 1));
  EXPECT_FALSE(IsSpilled("sigmoid", "stored", 1));
  EXPECT_FALSE(IsSpilled("sigmoid", "gaps", 1, "cuda:0"));
}

// A softmax along `dim` of an upsampled picture, and then its maximum.
bool IsSoftmaxSpilled(int dim) {
  const Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: f32[5, 4], at: i64[60]):
    up = aten.index.Tensor(x, [None, at]); e = aten.exp(up)
    total = aten.sum.dim_IntList(e, [$0], True); p = aten.div.Tensor(e, total)
    best = aten.amax(p, [$0])
    return (best,))",
                                             dim));
  return Spills(graph, {})[graph.Find("e")];
}

TEST(SpillsTest, AValueThatWaitsForItsOwnSumUnlessThatIsOfRows) {
  EXPECT_TRUE(IsSoftmaxSpilled(0));
  EXPECT_FALSE(IsSoftmaxSpilled(1));
}

}  // namespace
}  // namespace autochunk
