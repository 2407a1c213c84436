#include <string>

#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// With two rows, only the normalised dim is worth cutting.
TEST(DecomposeTest, NormalisationsAreCutAlongTheirOwnDim) {
  for (const char* call :
       {"aten._softmax(z, 1, False)", "aten._log_softmax(z, -1, False)"}) {
    const Chunked chunked = ChunkAndCheck(Parse(absl::Substitute(R"(
def forward(self, x: f32[2, 1], w: f32[1, 900]):
    z = aten.mm(x, w)
    t = aten.tanh(z)
    y = $0
    s = aten.mul(y, t)
    r = aten.amax(s, [1])
    return r)",
                                                                 call)),
                                          {.num_chunks = 9});
    ASSERT_EQ(chunked.report.regions.size(), 1) << call;
    EXPECT_EQ(chunked.report.regions[0].loops.back().extent, 900) << call;
  }
}

}  // namespace
}  // namespace autochunk
