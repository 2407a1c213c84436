// Files that end too soon, as after a full disk or a partial copy.

#include <filesystem>
#include <fstream>
#include <set>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "formats/archive/safetensors.h"
#include "formats/files.h"
#include "formats/json.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

std::string Saved(absl::string_view bytes) {
  std::string path = testing::TempDir() + "/cut";
  std::filesystem::remove(path);  // Quicker than overwriting it.
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

// Expects each prefix to be refused, or to give a graph that the file holds.
void ExpectNoOtherGraph(const std::string& whole) {
  std::set<std::string> graphs;
  for (const int64_t choice : {1, 2})
    graphs.insert(PrintJson(OpenGraph(Saved(whole), choice).value().graph));
  for (size_t size = 0; size < whole.size(); ++size) {
    const absl::string_view part = absl::string_view(whole).substr(0, size);
    // Without the classes of its subgraphs, it is what `gm.code` gives.
    if (absl::StartsWith(absl::StripLeadingAsciiWhitespace(whole.substr(size)),
                         "class submod"))
      continue;
    const absl::StatusOr<GraphFile> file = OpenGraph(Saved(part), 2);
    EXPECT_TRUE(!file.ok() || graphs.contains(PrintJson(file->graph)))
        << "read as another graph: " << part;
  }
}

constexpr const char* kBody = R"(def forward(self, x: "f32[4]"):
    y = aten.exp.default(x)
    y_1 = aten.sin.default(y)
)";

TEST(CutOffTest, NoPrefixOfASampleIsAnotherGraph) {
  for (const char* path :
       {"tests/frozen/graph_v1.fx", "tests/frozen/graph_v1.json",
        "tests/printed/export.txt", "tests/printed/runnable.txt",
        "tests/printed/torch_logs.txt"}) {
    SCOPED_TRACE(path);
    ExpectNoOtherGraph(ReadFile(path).value());
  }
}

TEST(CutOffTest, AReproScriptSaysWhatItLacks) {
  const std::string whole = ReadFile("tests/printed/runnable.txt").value();
  const size_t end = whole.find("def load_args");
  EXPECT_THAT(ErrorOf(OpenGraph(Saved(whole.substr(0, end)))),
              HasSubstr("cut off before `load_args`"));
  // Its class alone is a graph without types, as `gm.code` is.
  const size_t start = whole.find("class Repro");
  EXPECT_EQ(ErrorOf(OpenGraph(Saved(whole.substr(start, end - start)))), "");
}

TEST(CutOffTest, NoFormOfReturnIsTakenInPart) {
  for (const char* last : {
           "return pytree.tree_unflatten([y_1, x], self._out_spec)",
           "return torch_return_types_max(y_1, y)",
           "return (y_1, None)",
           "return [y_1,\n        y]",
           "return {'loss': y_1}",
           "return y_1",
           "z = aten.add_.Tensor(y_1, 1);  y = z = None\n    return y_1",
       }) {
    const std::string text = absl::StrCat(kBody, "    ", last, "\n");
    ExpectNoOtherGraph(text);
    ExpectNoOtherGraph(absl::StrReplaceAll("[rank0]: " + text + "end\n",
                                           {{"\n ", "\r\n[rank0]:  "}}));
  }
  EXPECT_THAT(ErrorOf(OpenGraph(Saved(absl::StrCat(kBody, "    return y,")))),
              ContainsRegex(":4:12: .*may be cut off"));
  EXPECT_THAT(ErrorOf(ParseText(absl::StrCat(kBody, "    return pytree.t\n"))),
              HasSubstr("not complete"));
}

TEST(CutOffTest, AWholeFileNeedsNoFinalLineBreak) {
  for (const char* last : {"y_1", "y, y_1", "x, y, y_1,", "(y,)", "x", "None",
                           "y  # The rest is dead.", "y_1, torch.float32"}) {
    const std::string text = absl::StrCat(kBody, "    return ", last);
    EXPECT_EQ(PrintJson(OpenGraph(Saved(text)).value().graph),
              PrintJson(Parse(text + "\n")));
  }
  // With one, it is whole whatever else it computes; in a log too.
  EXPECT_EQ(ErrorOf(OpenGraph(Saved(absl::StrReplaceAll(
                absl::StrCat("> ", kBody, "    return y\nbye"),
                {{"\n ", "\n>  "}})))),
            "");
}

TEST(CutOffTest, BinaryFilesSayThatTheyAreCutShort) {
  const std::string archive = ReadFile("tests/printed/export.pt2").value();
  const std::string path = Saved(archive);
  const std::string whole = PrintJson(OpenGraph(path).value().graph);
  for (size_t size = archive.size() - 1; size >= 4; --size) {
    std::filesystem::resize_file(path, size);
    const absl::StatusOr<GraphFile> file = OpenGraph(path);
    // The last bytes only repeat what the ZIP64 record says.
    ASSERT_TRUE(file.ok() ? PrintJson(file->graph) == whole
                          : absl::StrContains(ErrorOf(file), "cut short"))
        << size << ": " << ErrorOf(file);
  }
  const std::string inputs =
      ReadFile("tests/printed/inputs.safetensors").value();
  for (size_t size = 0; size < inputs.size(); ++size)
    EXPECT_FALSE(OpenSafetensors(Saved(inputs.substr(0, size))).ok()) << size;
}

}  // namespace
}  // namespace autochunk
