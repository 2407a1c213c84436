#include <string>

#include "absl/strings/substitute.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// Writes to columns 2 to 30, then to `second`, and reads `read`.
bool KeepsAScatter(const char* second, const char* read) {
  const Graph graph = Parse(absl::Substitute(R"(
def forward(self, x: f32[60, 4], w: f32[4, 32]):
    z = aten.mm(x, w)
    part = aten.slice(z, 1, 2, 30); cooled = aten.div(part, 3); copied = aten.copy(part, cooled)
    once = aten.slice_scatter(z, copied, 1, 2, 30)
    bent = aten.tanh(cooled); twice = aten.slice_scatter(once, bent, 1, $0)
    seen = aten.slice(twice, 1, $1)
    y = aten.sum.dim_IntList(seen, [1])
    return y)",
                                             second, read));
  return PrintText(ChunkAndCheck(graph, {.num_chunks = 7}).graph)
             .find("slice_scatter") != std::string::npos;
}

TEST(OverwritesTest, OnlyTheSamePartIsReadBack) {
  EXPECT_FALSE(KeepsAScatter("2, 30", "2, 30"));
  EXPECT_TRUE(KeepsAScatter("2, 30", "1, 29"));
  EXPECT_TRUE(KeepsAScatter("4, 32", "2, 30"));
}

}  // namespace
}  // namespace autochunk
