// Which nodes are taken to belong together.

#include <string>

#include "tests/support.h"

namespace autochunk {
namespace {

constexpr const char* kProduct = R"(
def forward(self, x: "f64[90, 2]", w: "f64[2, 170]", tangents_1: "f64[90, 1]"):
    z = aten.mm(x, w))";

constexpr const char* kGradients = R"(
    xt = aten.t(x); dw = aten.mm(xt, g)
    wt = aten.t(w); dx = aten.mm(g, wt)
    return y, dx, dw)";

TEST(RegionsTest, ADropoutMaskTiesABackwardToItsForward) {
  const Chunked chunked = ChunkAndCheck(Parse(std::string(kProduct) + R"(
    noise: "f32[170, 90]" = aten.rand.default([170, 90])
    turned = aten.t(noise); strided = aten.clone(turned); mask = aten.gt(strided, 0.5)
    kept = aten.mul(mask, z); y = aten.sum(kept, [1], True)
    scale = prims.convert_element_type(mask, torch.float64); g = aten.mul(tangents_1, scale))" +
                                              kGradients),
                                        {.num_chunks = 10});
  EXPECT_EQ(chunked.Stages(), "1+1");
  EXPECT_NE(chunked.graph.Find("mask"), nullptr);
}

TEST(RegionsTest, AScatterIntoZerosStartsARegion) {
  const Report report = ChunkAndCheck(Parse(std::string(kProduct) + R"(
    best = aten.topk(z, 1); y = best[0]; index = best[1]
    zeros = aten.full([90, 170], 0, dtype = torch.float64)
    g = aten.scatter.src(zeros, 1, index, tangents_1))" +
                                            kGradients),
                                      {.num_chunks = 10})
                            .report;
  EXPECT_LT(report.peak_after, report.peak_before / 3);
}

TEST(RegionsTest, TheGradientOfOneRowStartsARegion) {
  const Graph graph = Parse(R"(
def forward(self, x: f64[90, 4], w: f64[4, 170], tangents_1: f64[170]):
    z = aten.mm(x, w); row = aten.select(z, 0, -1); y = aten.neg(row)
    zeros = aten.full([90, 170], 0, dtype = torch.float64)
    part = aten.neg(tangents_1)
    g = aten.select_scatter(zeros, part, 0, -1))" +
                            std::string(kGradients));
  const Report report = ChunkAndCheck(graph, {.num_chunks = 10}).report;
  EXPECT_LT(report.peak_after, report.peak_before / 3);
}

// The logits have only three times the elements of their weights.
TEST(RegionsTest, StackedLogitsStayWithTheirProducts) {
  const Graph graph = Parse(R"(
def forward(self, x: f64[48, 16], w: f64[16, 900], v: f64[16, 900]):
    a = aten.mm(x, w); b = aten.mm(x, v); both = aten.cat([a, b])
    pair = aten.view.default(both, [2, 48, 900]); mixed = aten.logsumexp(pair, [0])
    gap = aten.sub(mixed, a); y = aten.sum(gap)
    return y)");
  const Report report = ChunkAndCheck(graph, {.num_chunks = 10}).report;
  EXPECT_LT(report.peak_after, report.peak_before / 5);
}

// With few rows, the gradient of the logits could pass for a weight.
TEST(RegionsTest, ZerosOfASymbolicSizeAreNoWeight) {
  const Graph graph = Parse(R"fx(
def forward(self, n: "Sym(s0)", x: "f64[s0, 4]", w: "f64[4, 2000]", index: "i64[s0, 1]", tangents_1: "f64[]"):
    z = aten.mm(x, w); e = aten.exp(z); y = aten.sum(e)
    zeros = aten.full([n, 2000], 0, dtype = torch.float64)
    picked = aten.scatter.value(zeros, 1, index, -1.0)
    slope = aten.add(picked, e); g = aten.mul(slope, tangents_1))fx" +
                            std::string(kGradients));
  const Report report =
      ChunkAndCheck(graph, {.num_chunks = 10, .sizes = {{"s0", 120}}}).report;
  EXPECT_LT(report.peak_after, report.peak_before / 5);
}

// Edges outnumber the weights' elements, but are no weights themselves.
TEST(RegionsTest, MessagesAlongEdgesAreOneRegion) {
  const Report report = ChunkAndCheck(Parse(R"(
def forward(self, x: f64[20, 32], a: i64[3000], b: i64[3000], w: f64[96, 32], v: f64[32, 32]):
    near = aten.index(x, [a]); far = aten.index(x, [b]); gap = aten.sub(near, far)
    joined = aten.cat([near, far, gap], 1); first = aten.mm(joined, w)
    bent = aten.tanh(first); message = aten.mm(bent, v)
    zeros = aten.full([20, 32], 0, dtype = torch.float64)
    column = aten.unsqueeze(b, 1); targets = aten.expand(column, [3000, 32])
    y = aten.scatter_add(zeros, 0, targets, message)
    return y)"),
                                      {.num_chunks = 10})
                            .report;
  EXPECT_EQ(report.regions.size(), 1);
  EXPECT_LT(report.peak_after, report.peak_before / 6);
}

}  // namespace
}  // namespace autochunk
