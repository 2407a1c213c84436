#include "graph/graph.h"

#include <limits>
#include <string>

#include "formats/syntax/type_text.h"
#include "formats/text.h"
#include "graph/builder.h"
#include "graph/effects.h"
#include "graph/verifier.h"
#include "graph/views.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

SymInt Size(const char* text) { return ParseSize(text).value(); }

TEST(SymIntTest, EqualPolynomialsAreEqual) {
  EXPECT_EQ(Size("b*(t - 1)"), Size("t*b - b"));
  EXPECT_EQ(Size("(s + 1)**2").ToString(), "s*s + 2*s + 1");
  EXPECT_EQ(Size("(4*s + 8)//4"), Size("s + 2"));
  EXPECT_TRUE(ProvablyDiffer(Size("s + 1"), Size("s")));
  EXPECT_FALSE(ProvablyDiffer(Size("s"), Size("t")));
}

TEST(SymIntTest, DividesOnlyWhereItIsExact) {
  EXPECT_EQ(Size("b*t - b").ExactDiv(Size("t - 1")), Size("b"));
  EXPECT_EQ(Size("b*t - 1").ExactDiv(Size("t")), std::nullopt);
  EXPECT_EQ(Size("6*b").ExactDiv(4), std::nullopt);
}

TEST(SymIntTest, EvaluatesAsPythonDoes) {
  const Sizes sizes = {{"s", 7}};
  EXPECT_EQ(Size("(1 - s)//4").Evaluate(sizes), -2);
  EXPECT_EQ(Size("Mod(-s, 3) + Max(2, s) + CeilDiv(s, 2)").Evaluate(sizes),
            2 + 7 + 4);
  EXPECT_EQ(Size("s*t").Evaluate(sizes), std::nullopt);
}

TEST(SymIntTest, OverflowNeverEvaluates) {
  const SymInt huge = SymInt(std::numeric_limits<int64_t>::max()) * 2;
  EXPECT_EQ((huge - huge).Evaluate({}), std::nullopt);
  EXPECT_EQ(Size("s*s*s").Evaluate({{"s", int64_t{1} << 30}}), std::nullopt);
}

constexpr char kDiamond[] = R"(
def forward(self, x: "f32[4]"):
    a = aten.exp(x)
    b = aten.mul(x, x)
    c = aten.add(a, b)
    return c)";

TEST(GraphTest, UsersAreOrderedAndUnique) {
  const Graph graph = Parse(kDiamond);
  EXPECT_THAT(graph.Find("x")->users(),
              ElementsAre(graph.Find("a"), graph.Find("b")));
  EXPECT_THAT(graph.Find("b")->inputs(), ElementsAre(graph.Find("x")));
}

TEST(GraphTest, InsertsReplacesAndErases) {
  Graph graph = Parse(kDiamond);
  Builder builder(graph);
  builder.set_before(graph.Find("c"));
  Node* negated = builder.Call("aten.neg.default", {graph.Find("b")});
  graph.Find("a")->ReplaceAllUsesWith(negated);
  EXPECT_TRUE(graph.EliminateDeadCode());
  EXPECT_FALSE(graph.EliminateDeadCode());
  EXPECT_THAT(graph.nodes(),
              ElementsAre(graph.Find("x"), graph.Find("b"), negated,
                          graph.Find("c"), graph.output()));
  EXPECT_EQ(ErrorOf(Verify(graph)), "");
}

TEST(GraphTest, UnknownOpsAreNeverDead) {
  Graph graph = Parse(R"(
def forward(self, x: "f32[4]", y: "f32[4]"):
    a = aten.add_.Tensor(x, y)
    b = mylib.log(y)
    return x)");
  EXPECT_FALSE(graph.EliminateDeadCode());
  EXPECT_THAT(WrittenInputs(*graph.Find("a")), ElementsAre(graph.Find("x")));
}

TEST(VerifierTest, FindsUseBeforeDefinitionAndWrongTypes) {
  Graph graph = Parse(kDiamond);
  graph.Find("b")->set_type(ParseType("f32[5]").value());
  EXPECT_THAT(ErrorOf(Verify(graph)),
              HasSubstr("declared as f32[5] but computes f32[4]"));
  graph.Find("a")->SetArguments({graph.Find("c")}, {});
  EXPECT_THAT(ErrorOf(Verify(graph)),
              HasSubstr("`c`, which is not defined before it"));
}

// The type of a call, or the error.
std::string Infer(const std::string& call) {
  const absl::StatusOr<Graph> graph = ParseText(
      R"(def forward(self, h: "f16[2, 3]", b: "bf16[3]", d: "f64[]", i: "i32[2, 1]", u: "u8[3]", )"
      R"(c: "i8[3]", m: "b8[2, 3]", l: "i64[]", s: "f32[n, t, 4]"):)"
      "\n  r = " +
      call + "\n  return r");
  return graph.ok() ? graph->Find("r")->type().Brief() : ErrorOf(graph);
}

TEST(InferenceTest, PromotesAsPyTorchDoes) {
  EXPECT_EQ(Infer("aten.add(h, b)"), "f32[2, 3]");
  EXPECT_EQ(Infer("aten.add(h, d)"), "f16[2, 3]");
  EXPECT_EQ(Infer("aten.add(i, d)"), "f64[2, 1]");
  EXPECT_EQ(Infer("aten.add(i, l)"), "i32[2, 1]");
  EXPECT_EQ(Infer("aten.add(u, c)"), "i16[3]");
  EXPECT_EQ(Infer("aten.mul(i, 0.5)"), "f32[2, 1]");
  EXPECT_EQ(Infer("aten.mul(m, 2)"), "i64[2, 3]");
  EXPECT_EQ(Infer("aten.div(i, u)"), "f32[2, 3]");
  EXPECT_EQ(Infer("aten.where(m, i, b)"), "bf16[2, 3]");
  EXPECT_EQ(Infer("aten.sum(m, [0], True)"), "i64[1, 3]");
}

TEST(InferenceTest, FollowsSymbolicSizes) {
  EXPECT_EQ(Infer("aten.view.default(s, [-1, 4])"), "f32[n*t, 4]");
  EXPECT_EQ(Infer("aten.slice(s, 1, 0, -1)"), "f32[n, Max(t - 1, 0), 4]");
  EXPECT_EQ(Infer("aten.cat([s, s], -2)"), "f32[n, 2*t, 4]");
  EXPECT_EQ(Infer("aten.index(s, [i, None, l])"), "f32[2, 1, t]");
}

TEST(InferenceTest, RefusesWhatPyTorchRefuses) {
  EXPECT_THAT(Infer("aten.mm(h, h)"),
              HasSubstr("contracted sizes differ: 3 and 2"));
  EXPECT_THAT(Infer("aten.mm(h)"), HasSubstr("`mat2` is missing"));
  EXPECT_THAT(Infer("aten.add(h, s)"), HasSubstr("do not broadcast"));
  EXPECT_THAT(Infer("aten.sum(h, [2])"), HasSubstr("dim 2 is out of range"));
  EXPECT_THAT(Infer("aten.permute(h, [0, 0])"), HasSubstr("named twice"));
  EXPECT_THAT(Infer("aten.view.default(h, [4, -1])"), HasSubstr("cannot view"));
  EXPECT_THAT(Infer("aten.exp('x')"), HasSubstr("not a valid `self`"));
  EXPECT_THAT(Infer("aten.expand(d, [4294967296, 4294967296])"),
              HasSubstr("64 bits"));
}

TEST(LayoutTest, ReshapesWithoutACopyWhereStridesAllow) {
  const Layout rows = Layout::Contiguous({4, 6, 8}).Narrowed(1, 2, 3);
  EXPECT_THAT(rows.Reshaped({4, 24}).value().strides, ElementsAre(48, 1));
  EXPECT_THAT(rows.Reshaped({2, 2, 3, 8}).value().strides,
              ElementsAre(96, 48, 8, 1));
  EXPECT_FALSE(rows.Reshaped({12, 8}).has_value());
}

}  // namespace

}  // namespace autochunk
