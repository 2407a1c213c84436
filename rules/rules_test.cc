// What rules say. That it is true, opcheck/ tests.

#include <map>
#include <string>
#include <vector>

#include "formats/files.h"
#include "graph/schema.h"
#include "rules/registry.h"
#include "rules/user_rules.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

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

TEST(SignatureTest, AnElementOfATupleHasTheAxesOfItsOp) {
  const Graph graph = Parse(R"(
def forward(self, g: "f32[8, 3, 5]", x: "f32[8, 2, 6]", w: "f32[3, 2, 2]"):
    t = aten.convolution_backward.default(g, x, w, [3], [1], [0], [1], False, [0], 1, [True, True, False])
    dx = t[0]; dw = t[1]
    return dx, dw)");
  auto signature = [&](const char* name) {
    return RuleRegistry::BuiltIn()
        .SignatureOf(*graph.Find(name))
        .value()
        .ToString();
  };
  EXPECT_EQ(signature("t"), "a__,a__->a__,___,, a: sum");
  EXPECT_EQ(signature("dx"), "a->a__, a: sum");
  EXPECT_EQ(signature("dw"), "a->___, a: sum");
}

// Under the rules of the frozen sample.
std::string UsersSignatureOf(const std::string& type, const std::string& call) {
  std::vector<UserRule> rules;
  EXPECT_EQ(ErrorOf(ParseUserRules(
                ReadFile("tests/frozen/rules_v1.txt").value(), rules)),
            "");
  const Graph graph = GraphOf("r: \"" + type + "\" = mylib." + call);
  const std::optional<Signature> signature =
      WithUserRules({}, rules).SignatureOf(*graph.Find("r"));
  return signature ? signature->ToString() : "none";
}

TEST(UserRulesTest, ReadsVersion1) {
  EXPECT_EQ(UsersSignatureOf("f64[5, 7]", "project.default(a, w)"),
            "ab,bc->ac, b: sum");
  EXPECT_EQ(UsersSignatureOf("f64[5]", "nearest.default(a, w)"),
            "a_,b_->a, b: min");
  EXPECT_EQ(UsersSignatureOf("f64[4, 5, 7]", "affine.with_bias(x, w, None)"),
            "ab_,_c->abc");
  EXPECT_EQ(UsersSignatureOf("f64[5, 6]", "affine.with_bias(b, a, v)"),
            "a_,_b,b->ab");
  EXPECT_EQ(
      UsersSignatureOf("(f64[5, 3], f64[6, 7])", "grads.default(a, b, w)"),
      "ab,a_,b_->a_,b_, a: sum, b: sum");
}

TEST(UserRulesTest, CutsNothingThatTheAxesDoNotFit) {
  EXPECT_EQ(UsersSignatureOf("f64[5, 7]", "project.default(x, w)"), "none");
  EXPECT_EQ(UsersSignatureOf("f64[5, 7]", "affine.default(a, w)"), "none");
  EXPECT_EQ(UsersSignatureOf("f64[5, 7]", "project.default(b, w)"),
            "ab,bc->ac, b: whole");
  EXPECT_EQ(UsersSignatureOf("f64[1, 7]", "project.default(a, w)"),
            "ab,bc->_c, a: whole, b: sum");
}

TEST(UserRulesTest, AnErrorNamesTheLineAndTheCause) {
  const std::map<std::string, std::string> errors = {
      {"mylib.f", "expected `op | axes`"},
      {"f | a->a", "expected an op"},
      {"aten.mm | mk,kn->mn", "has a built-in rule"},
      {"mylib.f_ | a->a", "writes to an argument"},
      {"mylib.f | ab", "expected one `->`"},
      {"mylib.f | a1->a", "`a1` must be letters"},
      {"mylib.f | ab->a, c: max", "`c` is not a letter of an operand"},
      {"mylib.f | ab->a, b: mean", "`mean` is not sum"},
      {"mylib.f | a->a | linear in {x}", "expected sets of argument positions"},
      {"mylib.g | a->a", "has a rule already"}};
  for (const auto& [line, cause] : errors) {
    std::vector<UserRule> rules;
    EXPECT_THAT(
        ErrorOf(ParseUserRules("mylib.g | a->a\n" + line, rules)),
        ::testing::AllOf(::testing::StartsWith("2: "), HasSubstr(cause)));
  }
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
