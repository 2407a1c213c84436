// Runs each rule, whole against chunked, along every axis that it allows.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "chunker/rewriter.h"
#include "chunker/stages.h"
#include "chunker/unroll.h"
#include "diagnose/compare.h"
#include "formats/text.h"
#include "graph/schema.h"
#include "rules/registry.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// Each ends in a node `r`.
constexpr const char* kCalls[] = {
    "r = aten.mm(a, w)",
    "r = aten.bmm(x, y)",
    "r = aten.addmm(bias, a, w, beta = 0.5, alpha = 2)",
    "r = aten.baddbmm(bias, x, y)",
    "r = aten.add(x, v, alpha = 3)",
    "r = aten.sub(a, v)",
    "r = aten.rsub(a, v)",
    "r = aten.mul(x, a)",
    "r = aten.div(a, v)",
    "r = aten.neg(a)",
    "r = aten.where(m, a, v)",
    "r = aten.masked_fill(a, m, 0)",
    "r = prims.fma(a, v, x)",
    "r = aten.lerp(a, v, 0.3)",
    "r = aten.addcmul(x, a, v)",
    "r = aten.addcdiv(x, a, v)",
    "r = aten.copy(x, a)",
    "r = aten.tanh_backward(a, v)",
    "r = prims.convert_element_type(a, torch.float32)",
    "r = aten.sum(x, [0, -1])",
    "r = aten.sum(x)",
    "r = aten.mean(x, [1], True)",
    "r = aten.prod(a, 1)",
    "r = aten.amax(x, [1])",
    "r = aten.amin(x, [0, 2], True)",
    "r = aten.max.default(a)",
    "r = aten.min.default(a)",
    "r = aten.any(m, 0)",
    "r = aten.all(m, 1)",
    "r = aten.argmax(x, 1)",
    "r = aten.argmin(x, -1, True)",
    "r = aten.argmax(m, 1)",
    "r = aten.logsumexp(x, [1])",
    "r = aten.var.correction(x, [1])",
    "r = aten.var.dim(x, [0])",
    "t = aten.var_mean.correction(x, [2]); r = t[1]",
    "t = aten.max.dim(x, 1); r = t[1]",
    "t = aten.min.dim(x, 0); r = t[0]",
    "t = aten.sort(x, 1); r = t[1]",
    "t = aten.topk(x, 2); r = t[0]",
    "r = aten.cumsum(x, -2)",
    "r = aten.cumprod(x, 0)",
    "r = aten._softmax(x, 0, False)",
    "r = aten._log_softmax(x, -1, False)",
    "r = aten.alias(a)",
    "r = aten.detach(a)",
    "r = aten.view.default(x, [20, 3, 2])",
    "r = aten.reshape(x, [2, 10, 6])",
    "r = aten._unsafe_view(x, [4, 6, 5])",
    "r = aten.permute(x, [2, 0, 1])",
    "r = aten.t(a)",
    "r = aten.transpose(x, 0, -1)",
    "r = aten.unsqueeze(a, -2)",
    "r = aten.squeeze(bias)",
    "r = aten.expand(bias, [3, 4, -1])",
    "r = aten.slice(x, 1, 1, -1, 2)",
    "r = aten.select(x, 1, -1)",
    "t = aten.split.Tensor(x, 4, 2); r = t[1]",
    "t = aten.split_with_sizes(x, [1, 3]); r = t[1]",
    "r = aten.full([4, 3], 2.5)",
    "r = aten.full_like(a, 2)",
    "r = prims.iota(7, start = 3, step = 2)",
    "r = aten.gather(a, 1, i)",
    "r = aten.embedding(w, i)",
    "r = aten.index_select(x, 1, j)",
    "r = aten.index(x, [None, j])",
    "r = aten._unsafe_index(x, [j, None, j])",
    "r = aten.scatter.value(a, 1, i, 0)",
    "r = aten.scatter.src(a, 1, i, b)",
    "r = aten.scatter_add(a, -1, i, b)",
    "r = aten.index_put(a, [None, j], b, True)",
    "r = aten._unsafe_index_put(a, [j], v)",
    ("k = aten.gt(b, 0); r = aten._unsafe_masked_index_put_accumulate(a, k, "
     "[None, j], b)"),
    "r = aten.slice_scatter(a, b, 1, 2, 5)",
    "r = aten.select_scatter(x, a, 0, 2)",
    "r = aten.cat([a, b], 1)",
    "r = aten.constant_pad_nd(x, [1, -1, 0, 0], 0)",
    "r = aten.flip(x, [1])",
    "r = prims.rev(x, [0, 2])",
    "r = aten.repeat(a, [2, 1, 3])",
};

Graph GraphOf(const std::string& call) {
  return Parse(
      R"(def forward(self, a: "f64[5, 6]", b: "f64[5, 3]", w: "f64[6, 7]", x: "f64[4, 5, 6]", y: "f64[4, 6, 7]", )"
      R"(v: "f64[6]", bias: "f64[1, 7]", m: "b8[5, 6]", i: "i64[5, 3]", j: "i64[3]", tangents_1: "f64[]"):)"
      "\n  " +
      call + "\n  return (r,)");
}

std::string SignatureOf(const std::string& call) {
  const Graph graph = GraphOf("r = " + call);
  return RuleRegistry::BuiltIn()
      .SignatureOf(*graph.Find("r"))
      .value()
      .ToString();
}

TEST(SignatureTest, SaysWhichDimsShareALoop) {
  EXPECT_EQ(SignatureOf("aten.mm(a, w)"), "ab,bc->ac, b: sum");
  EXPECT_EQ(SignatureOf("aten.add(w, bias)"), "ab,_b->ab");
  EXPECT_EQ(SignatureOf("aten.amax(x, [-2])"), "abc->ac, b: max");
  EXPECT_EQ(SignatureOf("aten.cumsum(a, 0)"), "ab->ab, a: whole");
  EXPECT_EQ(SignatureOf("aten.view.default(x, [2, 10, 6])"), "(ab)cd->a(bc)d");
  EXPECT_EQ(SignatureOf("aten.view.default(x, [4, 6, 5])"),
            "abc->ade, b: whole, c: whole, d: whole, e: whole");
}

// Makes one loop of the whole graph along `axis` of `r`, and returns how that
// differs from the original, or "" if it does not.
std::string CheckAxis(const Graph& graph, int axis) {
  const Sizes sizes;
  const Context context{RuleRegistry::BuiltIn(), sizes, MemoryModel::kEager};
  Staging staging{graph.Clone()};
  staging.signatures = SignaturesOf(staging.graph, context.rules);
  const Node* r = staging.graph.Find("r");
  NodeMap<Role> roles(staging.graph, Role::kAvailable);
  for (const Node* node :
       {r, static_cast<const Node*>(staging.graph.Find("t"))}) {
    if (node != nullptr) roles[node] = Role::kLarge;
  }
  const auto cuts = std::make_shared<Propagation>(
      staging.graph, staging.signatures, roles, r, AxisCut{axis});
  if (!cuts->InLoop(r)) return "refused";
  const Stage stage{
      0, cuts, {r}, staging.signatures[r].value().axes[axis].size, r};
  const Phases phases{1, std::vector<int>(graph.inputs().size()), {0}};
  for (const int64_t size : {1, 2, 100}) {
    const Graph loop =
        RewriteStages(staging, {stage}, {size}, phases, context).graph;
    const Graph unrolled = Unroll(loop, context).value();
    for (const Graph* chunked : {&loop, &unrolled}) {
      const Comparison comparison =
          CompareGraphs(graph, *chunked, sizes).value();
      if (!comparison.agree)
        return comparison.summary + "\n" + PrintText(*chunked);
    }
  }
  return "";
}

TEST(RulesTest, ChunkedEqualsWholeOnEveryAxisThatARuleAllows) {
  for (const char* call : kCalls) {
    const Graph graph = GraphOf(call);
    const Signature signature =
        RuleRegistry::BuiltIn().SignatureOf(*graph.Find("r")).value();
    int checked = 0;
    for (int axis = 0; axis < std::ssize(signature.axes); ++axis) {
      if (!signature.axes[axis].merge || signature.axes[axis].size == 1)
        continue;
      const std::string difference = CheckAxis(graph, axis);
      // An element of a tuple allows axes that the tuple's op does not.
      if (difference == "refused" && graph.Find("t") != nullptr) continue;
      EXPECT_EQ(difference, "")
          << call << ", axis " << axis << " of " << signature.ToString();
      ++checked;
    }
    EXPECT_GT(checked, 0) << call;
  }
}

// f(s * operands) against s * f(operands), for the operands at `positions`.
bool ScalesWith(const Graph& graph, const std::vector<size_t>& positions) {
  Graph before = graph.Clone();
  Graph after = graph.Clone();
  Builder builder(before);
  Node* r = before.Find("r");
  builder.set_before(r);
  Arguments args = r->args();
  for (const size_t position : positions) {
    args[position] = args[position].MapSlots([&](const Argument& slot) {
      return Argument(
          builder.Call("aten.mul.Tensor", {slot, before.Find("tangents_1")}));
    });
  }
  r->SetArguments(args, r->kwargs());
  after.Erase(after.output());
  after.AddOutput({Builder(after).Call(
      "aten.mul.Tensor", {after.Find("r"), after.Find("tangents_1")})});
  return CompareGraphs(before, after, {}).value().agree;
}

TEST(RulesTest, OpsAreLinearWhereTheySay) {
  for (const char* call : kCalls) {
    const Graph graph = GraphOf(call);
    if (graph.Find("t") != nullptr) continue;
    for (const std::vector<size_t>& positions :
         RuleRegistry::BuiltIn().Find(*graph.Find("r"))->linearity) {
      EXPECT_TRUE(ScalesWith(graph, positions)) << call;
    }
  }
  EXPECT_FALSE(ScalesWith(GraphOf("r = aten.amax(a, [0])"), {0}));
  EXPECT_FALSE(ScalesWith(GraphOf("r = aten.add(a, v)"), {0}));
}

TEST(RulesTest, EveryOpOnTensorsHasARule) {
  const std::map<std::string, const Rule*> rules =
      RuleRegistry::BuiltIn().All();
  for (const OpSchema* schema : AllSchemas()) {
    EXPECT_EQ(rules.contains(schema->name), schema->kind != OpKind::kScalar)
        << schema->name;
  }
}

TEST(RulesTest, AnUnknownOpHasARuleOnlyIfItIsTaggedPointwise) {
  const Graph graph = Parse(R"(
def forward(self, a: "f32[5, 6]"):
    p: "f32[5, 6]" = mylib.f.default(a)  # tags: pointwise
    q: "f32[5, 6]" = mylib.f.default(a)
    return p, q)");
  EXPECT_EQ(
      RuleRegistry::BuiltIn().SignatureOf(*graph.Find("p")).value().ToString(),
      "ab->ab");
  EXPECT_EQ(RuleRegistry::BuiltIn().Find(*graph.Find("q")), nullptr);
}

}  // namespace

}  // namespace autochunk
