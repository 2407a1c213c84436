#include <filesystem>
#include <string>

#include "absl/strings/str_replace.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/support/encoding.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

TEST(FrozenTest, VersionOneStillReadsWhole) {
  const std::string text = ReadFile("tests/frozen/graph_v1.fx").value();
  const std::string json = ReadFile("tests/frozen/graph_v1.json").value();
  EXPECT_EQ(PrintJson(Parse(text)), json);
  EXPECT_EQ(PrintText(ParseJson(json).value()), text);
}

TEST(TextTest, KeepsUnknownOpsAndTheirArguments) {
  const std::string call =
      "torch.ops.mylib.op.default(x, -inf, 1e-05, 'it\\'s', (1,), {'k': [None, "
      "True]}, slice(None, x, 2), "
      "how = device(type='cuda', index=1))";
  const Graph graph =
      Parse("def forward(self, x):\n  y = " + call + "\n  return y");
  EXPECT_THAT(PrintText(ParseJson(PrintJson(graph)).value()), HasSubstr(call));
}

TEST(TextTest, ReadsLocations) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[2]):
    # Backward of forward node: File: C:\my dir\a.py:7 in f, code: y = g(x)  # why
    y = aten.exp(x)
    return y)");
  EXPECT_EQ(
      *graph.Find("y")->location(),
      (SourceLocation{"C:\\my dir\\a.py", 7, "f", "y = g(x)  # why", true}));
}

TEST(TextTest, ErrorsGiveLineColumnAndCause) {
  auto error = [](const std::string& body) {
    return ErrorOf(ParseText("def forward(self, x: \"f32[2]\"):\n" + body));
  };
  EXPECT_EQ(error("  y = aten.exp(z)\n  return y"), "2:16: `z` is not defined");
  EXPECT_EQ(error("  y = aten.exp(x\n  return y"),
            "3:3: expected `)`, found `return`");
  EXPECT_EQ(error("  x = aten.exp(x)\n  return x"),
            "2:3: `x` is already defined");
  EXPECT_EQ(error("  y = aten.exp(x)\n"),
            "3:1: expected `return`, found the end of the file");
  EXPECT_THAT(error("  y: \"f32[2\" = aten.exp(x)\n  return y"),
              StartsWith("2:6: `f32[2` is not a tensor type"));
  EXPECT_THAT(error("  y: \"i64[2]\" = aten.exp(x)\n  return y"),
              StartsWith("2:3: `y` (aten.exp): it is declared"));
  EXPECT_THAT(error("  y = f(" + std::string(100000, '[')),
              HasSubstr("nest more than"));
  EXPECT_THAT(ErrorOf(ParseText("# autochunk graph text, version 2\n")),
              HasSubstr("version is 2"));
  EXPECT_THAT(ErrorOf(ParseText("")), StartsWith("1:1: expected `class`"));
}

TEST(TextTest, NoPrefixOfAFileCrashesTheReaders) {
  for (const char* path :
       {"tests/frozen/graph_v1.fx", "tests/frozen/graph_v1.json"}) {
    const std::string whole = ReadFile(path).value();
    for (size_t size = 0; size + 40 < whole.size(); size += 7) {
      const std::string part = whole.substr(0, size);
      EXPECT_FALSE((whole[0] == '{' ? ParseJson(part) : ParseText(part)).ok())
          << part;
    }
  }
}

std::string Document(const std::string& node) {
  return R"({"format": "autochunk.graph", "version": 1, "nodes": [
  {"name": "x", "op": "placeholder", "type": {"dtype": "f32", "shape": [2]}},
  )" + node +
         R"(,
  {"name": "output", "op": "output", "args": [null]}]})";
}

TEST(JsonTest, ErrorsGiveLineColumnAndCause) {
  auto error = [](const std::string& node) {
    return ErrorOf(ParseJson(Document(node)));
  };
  EXPECT_EQ(
      error(
          R"({"name": "y", "op": "call_function", "target": "f", "args": [{"node": "z"}]})"),
      "3:3: \"z\" is not defined");
  EXPECT_EQ(error(R"({"name": "y", "op": "placeholder", "typ": 1})"),
            "3:3: unknown key \"typ\"");
  EXPECT_THAT(error(R"({"name" 1})"), StartsWith("3:11: syntax error"));
  EXPECT_THAT(
      ErrorOf(ParseJson(R"({"format": "autochunk.graph", "version": 2})")),
      HasSubstr("version is 2"));
}

TEST(JsonTest, TextInAFileNeverBecomesCode) {
  EXPECT_THAT(
      ErrorOf(ParseJson(Document(R"({"name": "y; z", "op": "placeholder"})"))),
      HasSubstr("not a valid name"));
  EXPECT_THAT(
      ErrorOf(ParseJson(Document(
          R"({"name": "y", "op": "call_function", "target": "f", "args": [{"expr": "a.b); c(1"}]})"))),
      HasSubstr("not a constant"));
  const std::string node =
      R"({"name": "y", "op": "call_function", "target": "f",
      "location": {"file": "a.py", "line": 1, "code": "x\nboom"}})";
  const Graph graph = ParseJson(Document(node)).value();
  EXPECT_THAT(PrintText(graph), Not(HasSubstr("\nboom")));
}

TEST(JsonTest, NothingHidesBehindAZeroByte) {
  const std::string json =
      PrintJson(Parse("def forward(self, x):\n  return x"));
  EXPECT_THAT(ErrorOf(ParseJson(json + '\0' + json)), HasSubstr("zero byte"));
}

TEST(EncodingTest, AFileAsPeopleSaveItReadsTheSame) {
  const std::string clean = ReadFile("tests/frozen/graph_v1.fx").value();
  std::string utf16 = "\xFF\xFE";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& variant :
       {utf16, "\xEF\xBB\xBF" + clean,
        absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
        absl::StrReplaceAll(clean, {{"    ", "\t"}}),
        "```python\n" + clean + "```\n"}) {
    EXPECT_EQ(PrintText(Parse(PlainText(variant).value())), clean);
  }
}

TEST(EncodingTest, Utf16IsKnownByItsMarkAlone) {
  using std::string_literals::operator""s;
  EXPECT_EQ(PlainText("\xFE\xFF\0a\xD8\x3D\xDE\x00"s).value(), "a\U0001F600");
  EXPECT_THAT(ErrorOf(PlainText("\xFE\xFF\0a\xD8\x3D"s)), HasSubstr("cut off"));
  const std::string path = testing::TempDir() + "/unmarked.fx";
  ASSERT_EQ(ErrorOf(WriteFileAtomically(path, "d\0e\0f\0"s)), "");
  EXPECT_THAT(ErrorOf(ReadGraph(path)),
              HasSubstr("UTF-16 with a byte-order mark"));
}

TEST(FilesTest, WritingReplacesTheFileAndLeavesNothingElse) {
  const std::filesystem::path directory =
      std::filesystem::path(testing::TempDir()) / "atomic";
  std::filesystem::create_directories(directory);
  const std::string path = directory / "g.json";
  ASSERT_EQ(ErrorOf(WriteFileAtomically(path, "old")), "");
  ASSERT_EQ(
      ErrorOf(WriteGraph(Parse("def forward(self, x):\n  return x"), path)),
      "");
  EXPECT_EQ(ReadGraph(path).value().inputs().size(), 1);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory), {}),
            1);
  EXPECT_THAT(ErrorOf(WriteFileAtomically(directory / "missing" / "g.fx", "")),
              HasSubstr("cannot write: No such file"));
}

}  // namespace

}  // namespace autochunk
