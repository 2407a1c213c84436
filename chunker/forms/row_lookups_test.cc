#include <string>

#include "absl/strings/substitute.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// `rows` counts from `start`, and `y` may be negative.
std::string Chunk(const std::string& lines, int start = 0) {
  return PrintText(ChunkAndCheck(Parse(absl::Substitute(R"(
def forward(self, x: f32[60, 4], w: f32[4, 60], v: f32[60], u: f32[60]):
    z = aten.mm(x, w)
    rows = prims.iota(60, start = $1, step = 1, dtype = torch.int64, device = device(type='cpu'), requires_grad = False)
    scaled = aten.mul(u, 50)
    bounded = aten.clamp(scaled, -60, 59)
    y = prims.convert_element_type(bounded, torch.int64)
    $0
    return r)",
                                                        lines, start)),
                                 {.num_chunks = 7})
                       .graph);
}

TEST(RowLookupTest, OneFromEachRowOrColumnIsAGather) {
  EXPECT_THAT(Chunk("r = aten.index(z, [rows, y])"),
              Not(HasSubstr("aten.index")));
  EXPECT_THAT(Chunk("r = aten.index(z, [y, rows])"),
              Not(HasSubstr("aten.index")));
  EXPECT_THAT(Chunk("r = aten.index(z, [rows, y])", /*start=*/-1),
              HasSubstr("aten.index"));
}

TEST(RowLookupTest, SeveralFromEachRow) {
  const std::string picks =
      "column = aten.unsqueeze(rows, 1)\n    few = aten.slice(y, 0, 0, 3)\n   "
      " ";
  EXPECT_THAT(Chunk(picks + "r = aten.index(z, [column, few])"),
              Not(HasSubstr("aten.index")));
  // Here the rows run along the result's last dim.
  EXPECT_THAT(
      Chunk(
          picks +
          "tall = aten.unsqueeze(few, 1)\n    r = aten.index(z, [rows, tall])"),
      HasSubstr("aten.index"));
}

TEST(RowLookupTest, WritingOneToEachRowIsASelect) {
  for (const char* accumulate : {"True", "False"}) {
    const std::string text =
        Chunk(absl::Substitute("p = aten.index_put(z, [rows, y], v, $0)\n    r "
                               "= aten.sum.dim_IntList(p, [1])",
                               accumulate));
    EXPECT_THAT(text, HasSubstr("autochunk.loop"));
    EXPECT_THAT(text, Not(HasSubstr("index_put")));
    EXPECT_THAT(text, Not(HasSubstr("scatter")));
  }
}

TEST(RowLookupTest, AnyPairsAreReadAndAddedToChunkByChunk) {
  const std::string text = Chunk(R"(other = aten.flip(y, [0])
    p = aten.index_put(z, [y, other], v, True); q = aten.tanh(p)
    r = aten.index(q, [other, y]))");
  EXPECT_THAT(text, HasSubstr("autochunk.loop"));
  EXPECT_THAT(text, Not(HasSubstr("[60, 60]")));
}

}  // namespace
}  // namespace autochunk
