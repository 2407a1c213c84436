#include "chunker/cost/liveness.h"

#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "chunker/cost/min_cut.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::ElementsAre;

MemoryProfile UnderInductor(const Graph& graph) {
  const Options options;
  return ProfileMemory(graph, Context::For(options, Target::Inductor()));
}

std::vector<std::string> SavedValues(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node* node : UnderInductor(graph).saved) {
    if (node->op() != Op::kPlaceholder) names.push_back(node->name());
  }
  return names;
}

Graph Layer(const char* tags) {
  return Parse(absl::Substitute(R"(
def forward(self, x: f32[64, 8], w: f32[8, 32], tangents_1: f32[64, 32]):
    z = aten.mm(x, w)$0
    a = aten.sin(z)$0
    again = aten.sin(z)$0
    b = aten.mul(a, again)$0
    out = aten.exp(b)$0
    da = aten.mul(tangents_1, b)
    cos = aten.cos(z)
    dz = aten.mul(da, cos)
    xt = aten.t(x)
    dw = aten.mm(xt, dz)
    return out, dw)",
                                tags));
}

TEST(LivenessTest, ThePartitionerSavesAProductAndRepeatsWhatFuses) {
  const Graph graph = Layer("");
  EXPECT_THAT(SavedValues(graph), ElementsAre("z"));
  const MemoryProfile memory = UnderInductor(graph);
  EXPECT_EQ(memory.held, 2 * 64 * 32 * 4);
  EXPECT_THAT(memory.recomputed, ::testing::Contains(graph.Find("a")));
  EXPECT_THAT(memory.recomputed,
              ::testing::Not(::testing::Contains(graph.Find("again"))));
}

TEST(LivenessTest, ACheckpointSavesNothing) {
  const Graph graph = Layer("  # tags: recomputed");
  EXPECT_THAT(SavedValues(graph), ElementsAre());
  EXPECT_EQ(UnderInductor(graph).held, 64 * 32 * 4);
}

TEST(LivenessTest, AKernelCopiesAnOperandThatIsTransposed) {
  auto peak = [](const char* operand) {
    return UnderInductor(Parse(absl::Substitute(R"(
def forward(self, a: f32[50, 2], b: f32[50, 2], d: f32[50, 50]):
    dt = aten.t(d)
    da = aten._cdist_backward($0, a, b, 1.0, d)
    return da)",
                                                operand)))
        .peak;
  };
  EXPECT_EQ(peak("d"), 50 * 2 * 4);
  EXPECT_EQ(peak("dt"), (50 * 2 + 50 * 50) * 4);
}

TEST(MinCutTest, TwoSourcesAreCutOffWhereTheirPathsMeet) {
  // 0 and 1 are sources, and 4 is the sink. 1 can go only through 2.
  MinCut cut(5);
  cut.AddEdge(0, 2, 5);
  cut.AddEdge(0, 3, 5);
  cut.AddEdge(1, 2, 4);
  cut.AddEdge(2, 4, 5);
  cut.AddEdge(3, 4, 1);
  cut.AddSource(0);
  cut.AddSource(1);
  cut.AddSink(4);
  EXPECT_THAT(std::move(cut).Solve(),
              ElementsAre(true, true, true, true, false));
}

TEST(LivenessTest, TheCopiesThatASelectionMakesAreCounted) {
  auto copies = [](const char* call) {
    const Graph graph = Parse(absl::Substitute(
        "def forward(self, x: f32[64, 64]):\n    y = $0\n    return y", call));
    const auto result =
        static_cast<double>(graph.Find("y")->type().Bytes({}).value_or(0));
    return (UnderInductor(graph).peak - result) / (64 * 64 * 4);
  };
  EXPECT_EQ(copies("aten.kthvalue.default(x, 5, 1)"), 3);
  EXPECT_EQ(copies("aten.median.dim(x, 0)"), 1);
  EXPECT_EQ(copies("aten.median.dim(x, -1)"), 0);
  EXPECT_EQ(copies("aten.nanmedian.default(x)"), 1);
}

}  // namespace
}  // namespace autochunk
