#include "chunker/recompute/recomputer.h"

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "chunker/pass.h"
#include "tests/support.h"

namespace autochunk {
namespace {

constexpr int kLayers = 8;
constexpr double kActivationBytes = 512 * 16 * 4;

// x$1 = `step` of z$0 = x$0 @ w + bias, with a backward that reads x$0 and z$0.
// `head` is lines that make one more result, `y`, in forward.
Graph Stack(const char* step = "aten.sin(z$0)", absl::string_view head = "") {
  std::string text =
      "def forward(self, x0: f32[512, 16], w: f32[16, 16], bias: f32[16], "
      "tangents_1: f32[512, 16]):\n    wt = aten.t(w)\n";
  for (int i = 0; i < kLayers; ++i) {
    text += absl::Substitute(
        absl::StrCat(
            "    z$0 = aten.addmm(bias, x$0, w)\n    x$1: f32[512, 16] = ",
            step, "\n"),
        i, i + 1);
  }
  if (!head.empty()) absl::StrAppend(&text, "    ", head, "\n");
  absl::StrAppend(&text, "    g", kLayers, " = aten.neg(tangents_1)\n");
  std::string results = absl::StrCat(head.empty() ? "" : "y, ", "x", kLayers);
  for (int i = kLayers; i-- > 0;) {
    text += absl::Substitute(
        "    dz$0 = aten.mul(g$1, z$0); t$0 = aten.t(x$0); "
        "dw$0 = aten.mm(t$0, dz$0); g$0 = aten.mm(dz$0, wt)\n",
        i, i + 1);
    absl::StrAppend(&results, ", dw", i);
  }
  return Parse(absl::StrCat(text, "    return ", results));
}

class RecomputerTest : public ::testing::Test {
 protected:
  Options options_;
  Context context_ = Context::For(options_, Target::Inductor());
};

TEST_F(RecomputerTest, EachStepLowersThePeakAndTheTagsGiveThatPeak) {
  const Graph graph = Stack();
  Recomputer recomputer(graph, context_);
  const std::vector<RecomputeStep> steps = recomputer.Lower(0);
  EXPECT_EQ(steps[0].peak, ProfileMemory(graph, context_).peak);
  for (size_t i = 1; i < steps.size(); ++i) {
    EXPECT_LT(steps[i].peak, steps[i - 1].peak);
    EXPECT_GT(steps[i].seconds, steps[i - 1].seconds);
  }
  // Only by giving up every other layer's value can it save less than one each.
  EXPECT_LT(ProfileMemory(recomputer.Tagged(), context_).held,
            kLayers * kActivationBytes);
  EXPECT_NEAR(ProfileMemory(recomputer.Tagged(), context_).peak,
              steps.back().peak, 16 * 4);
}

TEST_F(RecomputerTest, ItStopsAtTheBudgetAndTakesTheCheapestFirst) {
  const Graph graph = Stack();
  Recomputer recomputer(graph, context_);
  recomputer.Lower(ProfileMemory(graph, context_).peak - 2 * kActivationBytes);
  EXPECT_THAT(recomputer.Dropped(),
              ::testing::ElementsAre(graph.Find("x1"), graph.Find("x2")));
}

TEST_F(RecomputerTest, AnInputThatBackwardDidNotReadIsCopied) {
  const Graph graph = Stack();
  Recomputer recomputer(graph, context_);
  recomputer.Lower(0);
  const Graph tagged = recomputer.Tagged();
  int repeated = 0;
  for (const Node* node : tagged.nodes()) {
    if (!node->Is("aten.addmm") || !node->tags().recomputed) continue;
    ++repeated;
    EXPECT_TRUE(node->inputs()[0]->tags().snapshot);
    EXPECT_EQ(node->inputs()[2], tagged.Find("w"));
  }
  EXPECT_GT(repeated, 0);
}

// The PyTorch front would take it for the node that had that name.
TEST_F(RecomputerTest, ACopyTakesNoNameOfANodeThatALoopHasReplaced) {
  Graph graph = Stack("aten.sin(z$0)",
                      "keys = aten.t(x0); scores = aten.mm(x0, keys); "
                      "clone = aten.clone(scores); y = aten.amax(clone, [1])");
  options_.memory_budget =
      MemoryBudget::Bytes(12 * static_cast<int64_t>(kActivationBytes));
  ASSERT_TRUE(RunPass(graph, options_, Target::Inductor()).ok());
  ASSERT_EQ(graph.Find("scores"), nullptr);
  EXPECT_EQ(graph.Find("clone"), nullptr);
  ASSERT_NE(graph.Find("clone_1"), nullptr);
  EXPECT_TRUE(graph.Find("clone_1")->tags().snapshot);
}

TEST_F(RecomputerTest, NeitherAJumpNorAnUnknownOpIsRepeated) {
  for (const char* step :
       {"aten.round(z$0)", "mylib.noise.default(z$0)  # tags: functional"}) {
    const Graph graph = Stack(step);
    Recomputer recomputer(graph, context_);
    recomputer.Lower(0);
    EXPECT_FALSE(recomputer.Dropped().empty());
    for (const Node* node : recomputer.Dropped())
      EXPECT_TRUE(node->Is("aten.addmm")) << node->name();
  }
}

}  // namespace
}  // namespace autochunk
