
#include "absl/strings/substitute.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// With two rows, only the normalised dim is worth cutting.
TEST(DecomposeTest, NormalisationsAreCutAlongTheirOwnDim) {
  for (const char* call :
       {"y = aten._softmax(z, 1, False)", "y = aten._log_softmax(z, -1, False)",
        "y = aten._softmax_backward_data(z, t, 1, torch.float32)",
        "y = aten._log_softmax_backward_data(z, t, 1, torch.float32)",
        "n = aten.native_layer_norm(z, [900], b, b, 1e-5); y = n[0]"}) {
    const Chunked chunked = ChunkAndCheck(Parse(absl::Substitute(R"(
def forward(self, x: f32[2, 1], w: f32[1, 900], b: f32[900]):
    z = aten.mm(x, w)
    t = aten.tanh(z)
    $0
    s = aten.mul(y, t)
    r = aten.amax(s, [1])
    return r)",
                                                                 call)),
                                          {.num_chunks = 9});
    ASSERT_EQ(chunked.report.regions.size(), 1) << call;
    EXPECT_EQ(chunked.report.regions[0].loops.back().extent, 900) << call;
  }
}

TEST(DecomposeTest, ASoftmaxStaysOneKernelWhereRowsAreCut) {
  Graph graph = Parse(R"(
def forward(self, x: f32[1024, 16], w: f32[16, 4000], y: i64[1024, 1]):
    z = aten.mm(x, w); p = aten._log_softmax(z, 1, False); r = aten.gather(p, 1, y)
    return r)");
  const Report report = ChunkGraph(graph, {}).value();
  EXPECT_LT(report.peak_after, report.peak_before / 6);
}

}  // namespace
}  // namespace autochunk
