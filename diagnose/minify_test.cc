#include "diagnose/minify.h"

#include <algorithm>

#include "diagnose/fault.h"
#include "formats/text.h"
#include "tests/faults/faults.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

constexpr absl::string_view kGraph = R"(
def forward(self, x: f32[4, 33, 8], w: f32[8, 70], b: f32[70], unused: f32[3]):
    a = aten.slice(x, 1, 0, 32)
    c = aten.tanh(a)
    d = aten.view.default(c, [128, 8])
    z = aten.mm(d, w)
    e = aten.add(z, b)
    f = aten.exp(e)
    g = aten.neg(f)
    p = aten.max.dim(g, 1)
    h = p[0]
    i = aten.sum(h)
    j = aten.cos(b)
    return (i, j))";

auto Has(const char* op) {
  return [op](const Graph& graph) {
    return std::ranges::any_of(graph.nodes(),
                               [&](const Node* node) { return node->Is(op); });
  };
}

TEST(MinifyTest, KeepsOnlyWhatThePredicateNeeds) {
  const Graph graph = Minify(Parse(kGraph), Has("aten.exp"));
  EXPECT_EQ(graph.size(), 3) << PrintText(graph);
  EXPECT_EQ(graph.inputs()[0]->type().Brief(), "f32[2, 2]");
}

TEST(MinifyTest, ShrinksSizesThatDependOnEachOther) {
  const Graph graph = Minify(Parse(kGraph), [](const Graph& candidate) {
    return Has("aten.slice")(candidate) && Has("aten.mm")(candidate) &&
           candidate.inputs().size() == 2;
  });
  EXPECT_LE(graph.Find("z")->type().Numel({}), 16) << PrintText(graph);
}

TEST(MinifyTest, StopsWithTheBestSoFar) {
  size_t last = 0;
  const Graph graph =
      Minify(Parse(kGraph), Has("aten.exp"),
             {.on_progress = [&](const Graph& best,
                                 absl::string_view) { last = best.size(); },
              .should_stop = [&] { return last > 0; }});
  EXPECT_EQ(graph.size(), last);
  EXPECT_GT(last, 3);
}

TEST(FaultTest, TellsTheKindsApart) {
  using Kind = Fault::Kind;
  for (const auto& [name, kind] : {std::pair("abort", Kind::kCrash),
                                   {"hang", Kind::kHang},
                                   {"compile_error", Kind::kCompileError},
                                   {"run_error", Kind::kRunError},
                                   {"wrong", Kind::kWrongResults}}) {
    const RuleRegistry rules = RulesWithFault("aten.exp", name);
    const Seconds limit(kind == Kind::kHang ? 0.1 : 600);
    const std::optional<Fault> fault =
        FindFaultInChild(Parse(kGraph), {.num_chunks = 4, .rules = &rules}, 0,
                         limit)
            .value();
    EXPECT_EQ(fault.value().kind, kind) << fault.value().message;
  }
  EXPECT_FALSE(
      FindFaultInChild(Parse(kGraph), {.num_chunks = 4}, 0, Seconds(600))
          .value());
  EXPECT_THAT(ErrorOf(FindFaultInChild(Parse(kGraph), {.num_chunks = 0}, 0,
                                       Seconds(600))),
              HasSubstr("at least 1"));
}

TEST(FaultTest, ResemblanceIgnoresNamesAndSizesOnly) {
  const Fault fault{Fault::Kind::kRunError,
                    "`mm`: index 90 is out of range for f32[4, 5]"};
  EXPECT_TRUE(
      fault.Resembles({fault.kind, "`z`: index 7 is out of range for f32[2]"}));
  EXPECT_FALSE(fault.Resembles({fault.kind, "`mm`: division by zero"}));
  EXPECT_FALSE(fault.Resembles({Fault::Kind::kCompileError, fault.message}));
}

}  // namespace
}  // namespace autochunk
