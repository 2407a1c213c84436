// The executor lacks these ops, so PyTorch's tests compare the numbers.

#include "chunker/prepare/partial_writes.h"

#include <string>

#include "absl/strings/substitute.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// `line` makes `r`, of the type of `z`.
bool IsRespelled(const std::string& line) {
  Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: f32[6, 8][8, 1]cpu, row: b8[8][1]cpu, turned: b8[6, 8][1, 6]cpu, c: f32[][]cpu, d: f32[6][1]cpu):
    z: f32[6, 8][8, 1]cpu = aten.exp(x)
    $0
    y = aten.copy(r, z)
    return y)",
                                       line));
  const Options options;
  const Context context = Context::For(options);
  if (!HasPartialWrites(graph, context)) return false;
  SpellOutPartialWrites(graph, context);
  EXPECT_EQ(Parse(PrintText(graph)).Find("r"), nullptr);
  return true;
}

std::string Result(const std::string& call) {
  return "r: f32[6, 8][8, 1]cpu = aten." + call;
}

TEST(RespellTest, EmptyTensorsThatAreContiguousAndThatWeFill) {
  const std::string blank =
      Result("new_empty_strided.default(z, [6, 8], [8, 1])");
  EXPECT_TRUE(IsRespelled(blank));
  EXPECT_FALSE(IsRespelled(blank + "; n = mylib.fill.default(r)"));
  EXPECT_FALSE(IsRespelled(
      "r: f32[6, 8]cpu = aten.new_empty_strided.default(z, [6, 8], [1, 6])"));
}

TEST(RespellTest, ScalarsWrittenThroughAMask) {
  EXPECT_TRUE(IsRespelled(Result("index_put.default(z, [None, row], c)")));
  EXPECT_FALSE(IsRespelled(Result("index_put.default(z, [None, row], d)")));
  EXPECT_FALSE(
      IsRespelled(Result("index_put.default(z, [None, row], c, True)")));
  EXPECT_FALSE(IsRespelled(Result("index_put.default(z, [turned], c)")));
}

TEST(RespellTest, StridesThatRunDownTheDiagonal) {
  auto scatter = [](const std::string& arguments) {
    return Result("as_strided_scatter.default(" + arguments + ")");
  };
  EXPECT_TRUE(IsRespelled(scatter("z, d, [6], [9], 0")));
  EXPECT_FALSE(IsRespelled(scatter("z, d, [6], [8], 0")));
  EXPECT_FALSE(IsRespelled(scatter("z, d, [6], [9], 1")));
  // Its storage starts a row earlier.
  EXPECT_FALSE(
      IsRespelled("twice = aten.cat([z, z]); late: f32[6, 8][8, 1]cpu = "
                  "aten.slice(twice, 0, 1, 7); " +
                  scatter("late, d, [6], [9], 0")));
}

}  // namespace
}  // namespace autochunk
