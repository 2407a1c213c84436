// Heads over few tokens, whose logits are no larger than their weight.

#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

Graph Head(int tokens) {
  return Parse(absl::Substitute(R"(
def forward(self, x: "f32[$0, 16]", w: "f32[900, 16]", tangents_1: "f32[]", tangents_2: "f32[$0, 900]"):
    wt = aten.t(w)
    logits = aten.mm(x, wt)
    e = aten.exp(logits)
    s = aten.sin(e)
    loss = aten.sum(s)
    c = aten.cos(e)
    ce = aten.mul(c, e)
    g = aten.mul(ce, tangents_1)
    both = aten.add(g, tangents_2)
    gt = aten.t(both)
    dw = aten.mm(gt, x)
    dx = aten.mm(both, w)
    return loss, logits, dx, dw)",
                                tokens));
}

TEST(HeadTest, ReturnedLogitsAreNamedAndChunkedOnceDropped) {
  for (const int tokens : {12, 16, 20, 64}) {
    Graph graph = Head(tokens);
    EXPECT_THAT(ChunkGraph(graph, {}).value().ToText(),
                HasSubstr("--drop-output logits"))
        << tokens;
    ChunkGraph(graph, {.num_chunks = 1, .drop_outputs = {"logits"}}).value();
    const Report report = ChunkAndCheck(graph, {.num_chunks = 4}).report;
    EXPECT_EQ(report.regions.size(), 1) << tokens;
  }
}

TEST(HeadTest, TheLargerPieceOfASplitInputIsAView) {
  const Chunked chunked = ChunkAndCheck(Parse(R"(
def forward(self, p: "f32[9, 80]", a: "f32[9, 1]", b: "f32[1, 16]"):
    pieces = aten.split_with_sizes(p, [16, 64], -1)
    small = pieces[0]
    large = pieces[1]
    outer = aten.add(a, b)
    y = aten.add(small, outer)
    return large, y)"),
                                        {.num_chunks = 3});
  // Only `outer` and `y` take memory.
  EXPECT_EQ(chunked.report.peak_before, 2 * 9 * 16 * 4);
}

}  // namespace
}  // namespace autochunk
