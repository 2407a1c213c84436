#include <string>

#include "absl/strings/substitute.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// `b` and `t` name rows of `z`, some of them twice.
Report ChunkSelection(const std::string& lines) {
  return ChunkAndCheck(Parse(absl::Substitute(R"(
def forward(self, x: f64[3, 40, 4], w: f64[4, 200], u: f64[2, 90], g: f64[90, 1]):
    flat = aten.view.default(x, [120, 4]); m = aten.mm(flat, w)
    rows = aten.view.default(m, [3, 40, 200]); z = aten._log_softmax(rows, 2, False)
    scaled = aten.mul(u, 30); bounded = aten.clamp(scaled, -40, 39)
    both = prims.convert_element_type(bounded, torch.int64)
    t = aten.select(both, 0, 0); other = aten.select(both, 0, 1)
    b = aten.clamp(other, -3, 2)
    $0
    return r)",
                                              lines)),
                       {.num_chunks = 10})
      .report;
}

bool IsOneLoop(const Report& report) {
  return report.regions.size() == 1 && report.regions[0].loops.size() == 1;
}

TEST(SelectedRowsTest, TheirSumNeedsOneLoop) {
  const std::string select = "s = aten.index(z, [b, t]); r = ";
  EXPECT_TRUE(IsOneLoop(ChunkSelection(select + "aten.sum(s)")));
  EXPECT_TRUE(IsOneLoop(ChunkSelection(select + "aten.mean(s)")));
  EXPECT_TRUE(IsOneLoop(ChunkSelection(select + "aten.mean(s, [1], True)")));
  EXPECT_FALSE(IsOneLoop(ChunkSelection(select + "aten.sum(s, [0])")));
}

TEST(SelectedRowsTest, SoDoesItsGradient) {
  const std::string put = R"(
    zeros = aten.full([3, 40, 200], 0, dtype = torch.float64)
    p = aten.index_put(zeros, [b, t], v, True); q = aten.mul(p, z)
    r = aten.sum(q, [2]))";
  EXPECT_TRUE(IsOneLoop(ChunkSelection(
      "e = aten.expand(g, [90, 200]); v = aten.div(e, 7)" + put)));
  EXPECT_FALSE(IsOneLoop(ChunkSelection(
      "row = aten.select(w, 0, 0); v = aten.mul(g, row)" + put)));
}

}  // namespace
}  // namespace autochunk
