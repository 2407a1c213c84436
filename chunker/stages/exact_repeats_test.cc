#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// The gradient of a maximum over `dims`, as autograd writes it.
Graph MaximumAndGradient(const std::string& dims, const std::string& tangent) {
  return Parse(absl::StrCat(
      R"(def forward(self, x: "f32[300, 16]", w: "f32[16, 400]", tangents_1: "f32)",
      tangent, R"("):
    z = aten.mm(x, w); top = aten.amax(z, )",
      dims, R"(, True)
    hits = aten.eq(z, top); count = aten.sum(hits, )",
      dims, R"(, True)
    share = aten.div(tangents_1, count); g = aten.mul(share, hits)
    xt = aten.t(x); dw = aten.mm(xt, g)
    return top, dw)"));
}

// Left to itself, the planner would cut the columns for `dw`, and give each
// loop the chunks that fit it.
TEST(ExactRepeatsTest, AMaximumIsLookedForInTheSameChunksThatGaveIt) {
  for (const auto& [dims, tangent] :
       {std::pair("[1]", "[300, 1]"), std::pair("[0, 1]", "[1, 1]")}) {
    for (const char* budget : {"8%", "20%", "50%"}) {
      const Chunked chunked =
          ChunkAndCheck(MaximumAndGradient(dims, tangent),
                        {.memory_budget = MemoryBudget::Parse(budget).value()});
      const std::vector<LoopReport>& loops = chunked.report.regions.at(0).loops;
      ASSERT_GE(loops.size(), 2);
      for (const LoopReport& loop : loops) {
        EXPECT_EQ(loop.dim, loops[0].dim) << dims << budget;
        EXPECT_EQ(loop.chunk_size, loops[0].chunk_size) << dims << budget;
      }
    }
  }
}

TEST(ExactRepeatsTest, TheFirstOfAPoolsEqualValuesIsFoundWithinOneChunk) {
  const Chunked chunked = ChunkAndCheck(Parse(R"(
def forward(self, x: "f32[1, 12, 4]", w: "f32[1, 4, 400]"):
    z = aten.bmm(x, w); pooled = aten.max_pool2d_with_indices(z, [1, 3], [1])
    values = pooled[0]; first = aten.argmax(values, 2)
    return (first,))"),
                                        {.num_chunks = 32});
  EXPECT_EQ(chunked.report.regions.at(0).loops.at(0).dim, 1);
}

}  // namespace
}  // namespace autochunk
