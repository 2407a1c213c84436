#include <string>

#include "absl/strings/str_cat.h"
#include "propagate/engine.h"
#include "propagate/scale_by.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

// Cuts the first axis of `seed`, with every call taken as large.
class Cutting {
 public:
  Cutting(absl::string_view text, const char* seed, int axis = 0)
      : graph_(Parse(text)),
        signatures_(SignaturesOf(graph_, RuleRegistry::BuiltIn())),
        cuts_(graph_, signatures_, Roles(), graph_.Find(seed), {axis}) {}

  // "dim 1", "dim 0 in 4", "sum", "whole", or why it is not in the loop.
  std::string operator[](const char* name) const {
    const Node* node = graph_.Find(name);
    if (node->op() == Op::kPlaceholder)
      return cuts_.meta(node) ? "read" : "unused";
    if (!cuts_.InLoop(node)) return cuts_.WhyNot(node).reason;
    const ChunkingMeta& meta = cuts_.meta(node).value();
    if (meta.merge) return std::string(MergeName(*meta.merge));
    const Cut& cut = meta.chunk_dim.value();
    return absl::StrCat("dim ", cut.dim,
                        cut.outer == 1 ? "" : " in " + cut.outer.ToString());
  }

 private:
  NodeMap<Role> Roles() const {
    NodeMap<Role> roles(graph_, Role::kLarge);
    for (const Node* input : graph_.inputs()) roles[input] = Role::kAvailable;
    roles[graph_.output()] = Role::kLater;
    return roles;
  }

  Graph graph_;
  Signatures signatures_;
  Propagation cuts_;
};

TEST(PropagateTest, ReachesSiblingsAndProducers) {
  const Cutting cuts(R"(
def forward(self, x: "f32[10, 4]", unused: "f32[1]"):
    e = aten.exp(x)
    et = aten.permute(e, [1, 0])
    ones = aten.full([10, 6], 1.0)
    dw = aten.mm(et, ones)
    log = aten.log(dw)
    return log)",
                     "e");
  EXPECT_EQ(cuts["et"], "dim 1");
  EXPECT_EQ(cuts["ones"], "dim 0");
  EXPECT_EQ(cuts["dw"], "sum");
  EXPECT_EQ(cuts["x"], "read");
  EXPECT_EQ(cuts["unused"], "unused");
  EXPECT_THAT(cuts["log"], HasSubstr("does not reach"));
}

TEST(PropagateTest, AnInnerFactorPassesThroughAMergedDim) {
  const Cutting cuts(R"(
def forward(self, x: "f32[b, t, 8]"):
    e = aten.exp(x)
    flat = aten.view.default(e, [-1, 8])
    row = aten.amax(flat, [1])
    total = aten.sum(e, [0])
    return row, total)",
                     "e", /*axis=*/1);
  EXPECT_EQ(cuts["row"], "dim 0 in b");
  EXPECT_EQ(cuts["total"], "dim 0");
}

TEST(PropagateTest, StopsAtWhatNeedsTheWholeAxis) {
  const Cutting cuts(R"(
def forward(self, x: "f32[6, 6]"):
    e = aten.exp(x)
    scan = aten.cumsum(e, -2)
    across = aten.cumsum(e, 1)
    total = aten.sum(e, [0])
    share = aten.div(e, total)
    et = aten.t(e)
    symmetric = aten.add(e, et)
    other: "f32[6, 6]" = mylib.f(e)
    return scan, across, share, symmetric, other)",
                     "e");
  EXPECT_EQ(cuts["scan"], "aten.cumsum needs all of dim 0 at once");
  EXPECT_EQ(cuts["across"], "dim 0");
  EXPECT_EQ(cuts["share"], "aten.div needs the finished `total`");
  EXPECT_THAT(cuts["symmetric"], HasSubstr("needs other parts of `et`"));
  EXPECT_THAT(cuts["other"], HasSubstr("no rule"));
}

// Whether `call` is the scalar times something, given that `g` is.
bool IsScaled(const std::string& call) {
  const Graph graph = Parse(R"(
def forward(self, s: "f32[]", x: "f32[3, 3]", m: "b8[3, 3]"):
    g = aten.mul(x, s)
    zero = aten.scalar_tensor(0)
    r = )" + call + "\n    return r");
  return PropagateScaleBy(graph, RuleRegistry::BuiltIn(),
                          graph.Find("s"))[graph.Find("r")]
             .value()
             .scale_by != nullptr;
}

TEST(ScaleByTest, PassesThroughWhatIsLinear) {
  for (const char* call :
       {"aten.add(g, g)", "aten.sub(zero, g)", "aten.div(g, x)",
        "aten.where(m, g, zero)", "aten.mm(x, g)", "prims.fma(x, g, g)",
        "aten.cat([g, g])", "aten.sum(g)"}) {
    EXPECT_TRUE(IsScaled(call)) << call;
  }
}

TEST(ScaleByTest, StopsAtItsNearMisses) {
  for (const char* call :
       {"aten.add(g, x)", "aten.add(g, 1e-05)", "aten.div(x, g)",
        "aten.where(m, g, x)", "aten.mul(g, g)", "aten.mm(g, g)",
        "prims.fma(x, g, x)", "aten.cat([g, x])", "aten.amax(g)", "aten.abs(g)",
        "aten.div.Tensor_mode(g, x, rounding_mode = 'floor')",
        "prims.convert_element_type(g, torch.int32)"}) {
    EXPECT_FALSE(IsScaled(call)) << call;
  }
}

}  // namespace

}  // namespace autochunk
