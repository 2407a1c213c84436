#include "graph/traits.h"

#include "gtest/gtest.h"
#include "tests/support.h"

namespace autochunk {
namespace {

TEST(TraitsTest, AnOpHasThemOnlyIfItIsUnderstood) {
  const Graph graph = Parse(R"(
def forward(self, x: "f32[4, 4]", b: "f32[4]"):
    known = aten.exp.default(x)
    opaque: "f32[4, 4]" = aten.exp.default(x)  # tags: opaque
    foreign: "f32[4, 4]" = torch.ops.mylib.exp.default(x)
    strided: "f32[4]" = aten.as_strided.default(x, [4], [5])
    biased = aten.addmm.default(b, x, known)
    plain = aten.mm.default(known, x)
    return (opaque, foreign, strided, biased, plain))");
  EXPECT_TRUE(Has(*graph.Find("known"), Trait::kSmooth));
  EXPECT_FALSE(Has(*graph.Find("known"), Trait::kCompares));
  EXPECT_FALSE(Has(*graph.Find("opaque"), Trait::kSmooth));
  EXPECT_FALSE(Has(*graph.Find("foreign"), Trait::kSmooth));
  EXPECT_TRUE(Has(*graph.Find("strided"), Trait::kReadsStorage));
  EXPECT_EQ(OperandsOfProduct(*graph.Find("biased")).bias, graph.Find("b"));
  EXPECT_EQ(OperandsOfProduct(*graph.Find("biased")).right,
            graph.Find("known"));
  EXPECT_EQ(OperandsOfProduct(*graph.Find("plain")).bias, nullptr);
  EXPECT_EQ(OperandsOfProduct(*graph.Find("plain")).left, graph.Find("known"));
}

}  // namespace

}  // namespace autochunk
