// Text from a file stays text in what we write.

#include <string>

#include "absl/strings/substitute.h"
#include "formats/archive/sympy_text.h"
#include "formats/json.h"
#include "formats/support/encoding.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

absl::StatusOr<Graph> CallInJson(absl::string_view target,
                                 absl::string_view arguments,
                                 absl::string_view size = "4") {
  return ParseJson(absl::Substitute(
      R"({"format": "autochunk.graph", "version": 1, "nodes": [
  {"name": "x", "op": "placeholder", "type": {"dtype": "f32", "shape": [$2]}},
  {"name": "y", "op": "call_function", "target": "$0", $1},
  {"name": "output", "op": "output", "args": [{"node": "y"}]}]})",
      target, arguments, size));
}

// Also expects the text to read back as the same graph.
std::string TextWithArgument(absl::string_view argument) {
  const Graph graph =
      CallInJson("lib.op", absl::StrCat(R"("args": [)", argument, "]")).value();
  std::string text = PrintText(graph);
  EXPECT_EQ(PrintJson(Parse(PlainText(text).value())), PrintJson(graph));
  return text;
}

std::string TextWithConstant(absl::string_view source) {
  return TextWithArgument(absl::StrCat(R"({"expr": ")", source, "\"}"));
}

TEST(SourceTextTest, PlainConstantsAreWrittenAsTheyAre) {
  for (const char* source :
       {"torch.float32", "torch.channels_last", "device(type='cuda', index=1)",
        "torch.Size([2, 3])", "complex(1.0, -inf)", "(1+2j)", "Ellipsis",
        "torch.ops.aten.add.Tensor", "36893488147419103232"}) {
    EXPECT_THAT(TextWithConstant(source),
                HasSubstr(absl::StrCat("lib.op(", source, ")")));
  }
}

TEST(SourceTextTest, OtherConstantsAreKeptInQuotes) {
  for (const char* source :
       {"print(123)", "Shard(dim=0)", "torch.load(1)", "device(type=input())",
        "torch.Size([print(1)])", "self.weight", "lambda.x", "<Foo at 0x7f>"}) {
    const std::string quoted = absl::StrCat("unknown_constant('", source, "')");
    EXPECT_THAT(TextWithConstant(source), HasSubstr("op(" + quoted + ")"));
    EXPECT_THAT(TextWithArgument(absl::Substitute(
                    R"([{"dict": [1, {"expr": "$0"}]}])", source)),
                HasSubstr("op([{1: " + quoted + "}])"));
  }
}

TEST(SourceTextTest, EveryPlaceOfAConstantQuotesIt) {
  const Script script = ParseScript(R"(
class Repro(torch.nn.Module):
    def __init__(self):
        self.c = torch.tensor(unknown_constant('f(0)'))
    def forward(self, x):
        a = x[f(1)]
        b = a + f(2)
        c = b.to(key=f(3))
        return (c, f(4)))")
                            .value();
  const std::string text = PrintText(script.graph, script.attributes);
  for (int place = 0; place <= 4; ++place)
    EXPECT_THAT(text, HasSubstr(absl::StrCat("constant('f(", place, ")')")));
}

TEST(SourceTextTest, StringsSurviveWhatUndoesAnEditorsChanges) {
  EXPECT_THAT(TextWithArgument(R"("a\u00a0\u200b: \u201c\u2019'\n\\")"),
              HasSubstr(R"(op('a\xa0\u200b: \u201c\u2019\'\x0a\\'))"));
}

TEST(SourceTextTest, AnAnnotationIsOneString) {
  Graph graph;
  graph.AddOutput(
      {graph.AddInput("x", TensorType{DType::kF32, {2}, {}, "\"+f()+\""}),
       graph.AddInput("y", Type::Opaque("'+f()+'\n"))});
  EXPECT_THAT(PrintText(graph),
              HasSubstr(R"(x: 'f32[2]"+f()+"', y: '\'+f()+\'\x0a'))"));
}

TEST(NamesTest, WhatWouldBeSpelledAsCodeIsRefused) {
  EXPECT_THAT(ErrorOf(CallInJson("exec", R"("args": ["1"])")),
              HasSubstr("runs text as code"));
  EXPECT_THAT(
      ErrorOf(CallInJson(
          "aten.full.default",
          R"("args": [[2], 1], "kwargs": {"device": "cpu\"; f(); \""})")),
      HasSubstr("is not a device"));
  for (const char* size : {"\"torch\"", "\"2*lambda\"", "\"0.5\""}) {
    EXPECT_THAT(ErrorOf(CallInJson("lib.op", R"("args": [])", size)),
                HasSubstr("not a valid name for a size"));
  }
  EXPECT_THAT(
      ErrorOf(ParseText("def forward(self):\n y = eval('1')\n return y")),
      HasSubstr("runs text as code"));
}

TEST(SympyTest, OnlyExpressionsPass) {
  for (const char* text :
       {"Add(Symbol('s0', positive=True, integer=True), Integer(-1))",
        "floor(Mul(Float('0.5', precision=53), Rational(1, 2)))",
        "Piecewise(ExprCondPair(Integer(1), true))", "2*s0 + 1", "-int_oo"}) {
    EXPECT_EQ(ErrorOf(CheckSympy(text)), "");
  }
  for (const char* text :
       {"print(Integer(1))", "Integer('print(1)')", "Add(s0, 'print(1)')",
        "Symbol('a b')", "Symbol('s0').name", "(print)(1)", "[print][0](1)",
        "Float('print(1)')", "Symbol('s0', x=print(1))", "__builtins__"}) {
    EXPECT_THAT(ErrorOf(CheckSympy(text)), HasSubstr("not a SymPy")) << text;
  }
}

TEST(SympyTest, ASymbolWithoutASpellingIsAString) {
  EXPECT_EQ(PrintSympy(SymInt::Symbol("exit"), {}),
            "Symbol('exit', integer=True)");
}

}  // namespace
}  // namespace autochunk
