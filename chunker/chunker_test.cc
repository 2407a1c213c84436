#include "chunker/chunker.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"
#include "chunker/cost/fusion.h"
#include "chunker/cost/time_model.h"
#include "chunker/lower/lower.h"
#include "diagnose/compare.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

// `lines` has `z`, which is x @ w and large.
Graph WithProduct(const std::string& lines, const std::string& dtype = "f32") {
  return Parse(absl::StrReplaceAll(
      R"(def forward(self, x: "f32[90, 4]", w: "f32[4, 70]", y: "i64[90, 1]", tangents_1: "f32[]"):
    z = aten.mm(x, w))" +
          lines,
      {{"f32", dtype}}));
}

// The gradient of sum(exp(z)) by w, where `call` makes `g` from the tangent.
Graph Training(const std::string& call, const std::string& dtype = "f32") {
  return WithProduct(R"(
    e = aten.exp(z)
    loss = aten.mean(e)
    s = aten.mul(e, tangents_1)
    g = )" + call + R"(
    xt = aten.t(x)
    dw = aten.mm(xt, g)
    return loss, dw)",
                     dtype);
}

const Options kEight = {.num_chunks = 8};

TEST(ChunkerTest, GradientsShareTheForwardLoopOnlyIfLinearInTheTangent) {
  EXPECT_EQ(ChunkAndCheck(Training("aten.neg(s)"), kEight).Stages(),
            "merged 1");
  EXPECT_EQ(ChunkAndCheck(Training("aten.tanh(s)"), kEight).Stages(), "1+1");
  EXPECT_EQ(ChunkAndCheck(Training("aten.add(s, 0.5)"), kEight).Stages(),
            "1+1");
}

TEST(ChunkerTest, Float16WaitsForItsLossScale) {
  EXPECT_EQ(ChunkAndCheck(Training("aten.neg(s)", "f16"), kEight).Stages(),
            "1+1");
  const Chunked wide = ChunkAndCheck(Training("aten.neg(s)", "bf16"), kEight);
  EXPECT_EQ(wide.Stages(), "merged 1");
  EXPECT_EQ(wide.graph.Find("r0_loop")->type().Brief(), "(f32[], f32[4, 70])");
}

TEST(ChunkerTest, ChunksCoverTheAxisWhateverTheirNumber) {
  for (const int64_t count : {3, 7, 89, 90, 1000}) {
    for (const bool unroll : {false, true}) {
      EXPECT_NE(ChunkAndCheck(Training("aten.neg(s)"),
                              {.num_chunks = count, .unroll = unroll})
                    .Stages(),
                "")
          << count;
    }
  }
  EXPECT_EQ(ChunkAndCheck(Training("aten.neg(s)"), {.num_chunks = 1}).Stages(),
            "");
}

TEST(ChunkerTest, ReductionsAlongBothAxesShareOneLoop) {
  EXPECT_EQ(ChunkAndCheck(WithProduct(R"(
    rows = aten.min.dim(z, 1); columns = aten.min.dim(z, 0)
    a = rows[0]; b = rows[1]; c = columns[0]; d = columns[1]
    return a, b, c, d)"),
                          kEight)
                .Stages(),
            "1");
}

TEST(ChunkerTest, AFinishedSumNeedsASecondLoop) {
  EXPECT_EQ(ChunkAndCheck(WithProduct(R"(
    stats = aten.var_mean.correction(z)
    variance = stats[0]; mean = stats[1]
    return variance, mean)"),
                          kEight)
                .Stages(),
            "2");
}

TEST(ChunkerTest, ASliceAndItsGradientMoveOffTheLargeValue) {
  const Graph original = WithProduct(R"(
    t = aten.tanh(z)
    part = aten.slice(t, 0, 10, -1)
    scan = aten.cumsum(part, 1)
    loss = aten.amax(scan, [1])
    g = aten.mul(scan, tangents_1)
    zeros = aten.full([90, 70], 0.0)
    padded = aten.slice_scatter(zeros, g, 0, 10, -1)
    dz = aten.tanh_backward(padded, t)
    xt = aten.t(x); wt = aten.t(w)
    dw = aten.mm(xt, dz); dx = aten.mm(dz, wt)
    return loss, dw, dx)");
  const Chunked chunked = ChunkAndCheck(original, kEight);
  EXPECT_EQ(chunked.Stages(), "merged 1");
  EXPECT_LT(MatmulFlops(chunked.graph, {}), MatmulFlops(original, {}));
}

TEST(ChunkerTest, ALookupIsCutAlongTheDimThatItLooksUpIn) {
  const Chunked chunked = ChunkAndCheck(WithProduct(R"(
    scan = aten.cumsum(z, 0)
    picked = aten.gather(scan, 1, y)
    zeros = aten.full([90, 70], 0.0)
    hot = aten.scatter_add(zeros, 1, y, picked)
    weighted = aten.mul(hot, scan)
    total = aten.sum(weighted)
    return (total,))"),
                                        kEight);
  EXPECT_EQ(chunked.Stages(), "2");
  EXPECT_EQ(chunked.report.regions.at(0).loops[0].dim, 1);
}

TEST(ChunkerTest, ASliceOfAOneHotRowMayLackItsHit) {
  EXPECT_NE(ChunkAndCheck(WithProduct(R"(
    best = aten.amax(z, [1], True)
    zeros = aten.full([90, 70], 0.0)
    hot = aten.scatter_add(zeros, 1, y, best)
    part = aten.slice(hot, 1, 0, 30)
    rows = aten.sum(part, [1], True)
    shifted = aten.sub(z, rows)
    least = aten.amin(shifted, [1])
    return (least,))"),
                          kEight)
                .Stages(),
            "");
}

TEST(ChunkerTest, AResultKeepsItsStrides) {
  const Chunked chunked = ChunkAndCheck(Parse(R"(
def forward(self, a: "f32[40, 3, 1]", b: "f32[1, 3, 50]"):
    d = aten.sub(a, b)
    r: "f32[40, 3][1, 40]" = aten.amax(d, [2])
    t = aten.t(r)
    flat = aten.view.default(t, [120])
    return (flat,))"),
                                        kEight);
  EXPECT_THAT(PrintText(chunked.graph), HasSubstr("contiguous_format"));
}

TEST(ChunkerTest, ARefusalNamesTheOpAndItsLine) {
  const Chunked chunked = ChunkAndCheck(WithProduct(R"(
    # File: rank.py:43 in f, code: z.cumsum(0).cumsum(1)
    down = aten.cumsum(z, 0)
    across = aten.cumsum(down, 1)
    total = aten.sum(across)
    return (total,))"),
                                        kEight);
  EXPECT_EQ(chunked.report.remarks.at(0).code, "needs-whole-axis");
  EXPECT_THAT(
      chunked.report.ToText(),
      HasSubstr("rank.py:43: note: aten.cumsum needs all of dim 0 at once"));
}

TEST(ChunkerTest, WhatIsNotAmplifiedIsLeftAlone) {
  const Graph graph = Parse(
      "def forward(self, x: \"f32[900, 64]\", w: \"f32[64, 8]\"):\n  z = "
      "aten.mm(x, w)\n  s = aten.sum(z)\n  return s");
  EXPECT_EQ(ChunkAndCheck(graph, kEight).report.remarks.at(0).code,
            "nothing-large");
}

size_t PositionOf(const Graph& graph, const char* name) {
  const std::vector<Node*> nodes = graph.nodes();
  return std::ranges::find(nodes, graph.Find(name)) - nodes.begin();
}

TEST(EffectsTest, AWriteInTheMidstOfARegionStopsIt) {
  Graph graph = WithProduct(R"(
    view = aten.t(x)
    write = aten.mul_.Tensor(view, 2)
    total = aten.sum(z)
    return (total,))");
  EXPECT_EQ(ChunkGraph(graph, kEight).value().remarks.at(0).code, "mutation");
}

TEST(EffectsTest, EffectsRunOnceInOrderAndALaterWriteWaits) {
  Graph graph = WithProduct(R"(
    first: "f32[90, 70]" = aten.rand.default([90, 70])
    mask = aten.gt(first, 0.5)
    kept = aten.mul(z, mask)
    rows = aten.sum(kept, [1])
    second: "f32[90]" = c10d.all_reduce(rows)
    third: "f32[70]" = aten.rand.default([70])
    e = aten.exp(kept); p = aten.mul(e, e); q = aten.mul(p, z); scaled = aten.mul(q, third)
    total = aten.sum(scaled)
    write = aten.copy_.default(x, x)
    return second, total)");
  ASSERT_EQ(ChunkGraph(graph, kEight).value().regions.at(0).loops.size(), 2);
  std::vector<size_t> order;
  for (const char* name : {"first", "mask", "r0_loop", "second", "third",
                           "r0_loop_1", "write", "output"})
    order.push_back(PositionOf(graph, name));
  EXPECT_TRUE(std::ranges::is_sorted(order)) << PrintText(graph);
}

TEST(RegionsTest, RegionsThatFeedEachOtherMakeNoCycle) {
  const Chunked chunked = ChunkAndCheck(WithProduct(R"(
    other = aten.mm(x, w); b = aten.sin(other)
    a1 = aten.amax(z, [1], True); b1 = aten.amax(b, [1], True)
    ua = aten.t(a1); ub = aten.t(b1); ga = aten.mm(ua, a1); gb = aten.mm(ub, b1)
    za = aten.mul(z, gb); zb = aten.mul(b, ga)
    a2 = aten.amax(za, [0]); b2 = aten.amax(zb, [0])
    return a2, b2)"),
                                        kEight);
  EXPECT_EQ(chunked.report.regions.size(), 2);
}

// Layers of softmax-free attention that share one causal mask.
Graph Layers(int count) {
  std::string text = R"(def forward(self, x0: "f32[128, 4]"):
    n = prims.iota(128); column = aten.unsqueeze(n, 1); causal = aten.le(n, column))";
  for (int i = 0; i < count; ++i) {
    absl::SubstituteAndAppend(&text, R"(
    t$0 = aten.t(x$0); s$0 = aten.mm(x$0, t$0); p$0 = aten.tanh(s$0); m$0 = aten.mul(p$0, causal)
    o$0 = aten.mm(m$0, x$0); x$1 = aten.div(o$0, 50))",
                              i, i + 1);
  }
  return Parse(absl::StrCat(text, "\n    return (x", count, ",)"));
}

TEST(RegionsTest, EveryLayerIsARegionThoughTheyShareAMask) {
  const Chunked chunked = ChunkAndCheck(Layers(5), kEight);
  EXPECT_EQ(chunked.report.regions.size(), 5);
  EXPECT_EQ(chunked.graph.Find("causal"), nullptr);
}

TEST(RegionsTest, DepthIsNoLimit) {
  std::string lines = "\n    v0 = aten.exp(z)";
  constexpr int kDepth = 10000;
  for (int i = 0; i < kDepth; ++i)
    absl::SubstituteAndAppend(&lines, "\n    v$1 = aten.sin(v$0)", i, i + 1);
  Graph graph = WithProduct(
      absl::StrCat(lines, "\n    s = aten.sum(v", kDepth, ")\n    return s"));
  EXPECT_EQ(ChunkGraph(graph, kEight).value().regions.size(), 1);
}

TEST(BudgetTest, ASmallerBudgetNeverGivesAHigherPeak) {
  const Graph graph = Layers(3);
  int64_t previous =
      ChunkAndCheck(graph,
                    {.memory_budget = MemoryBudget::Parse("100%").value()})
          .report.peak_after;
  for (int64_t bytes = previous - 1; bytes > 12000; bytes = bytes * 2 / 3) {
    const Report report =
        ChunkAndCheck(graph, {.memory_budget = MemoryBudget::Bytes(bytes)})
            .report;
    EXPECT_FALSE(report.has_warning()) << bytes;
    EXPECT_LE(report.peak_after, std::min(bytes, previous));
    previous = report.peak_after;
  }
}

TEST(BudgetTest, OneThatCannotBeMetGivesTheSmallestPlanAndWhatPinsIt) {
  const Report report =
      ChunkAndCheck(Layers(1), {.memory_budget = MemoryBudget::Bytes(100)})
          .report;
  EXPECT_LT(report.peak_after * 20, report.peak_before);
  EXPECT_TRUE(report.has_warning());
  EXPECT_THAT(report.remarks.at(0).notes.at(0).message,
              HasSubstr("(f32[128, 4]) holds 2.0 KiB"));
}

TEST(KneeTest, AligningChunksOfAnOddFactorKeepsThemSmall) {
  Graph graph = Parse(R"(
def forward(self, x: "f32[32, 1023, 8]", w: "f32[32, 8, 5000]"):
    z = aten.bmm(x, w); flat = aten.view.default(z, [-1, 5000]); rows = aten.cumsum(flat, 1)
    back = aten.view.default(rows, [32, 1023, 5000]); scan = aten.cumsum(back, 1)
    total = aten.sum(scan)
    return (total,))");
  const Report report = ChunkGraph(graph, {}).value();
  EXPECT_GE(report.regions.at(0).loops.at(0).chunks, 8);
}

TEST(BudgetTest, ReadsAsPeopleWriteIt) {
  auto bytes = [](const char* text) {
    return MemoryBudget::Parse(text).value().Resolve(1000);
  };
  EXPECT_EQ(bytes("2GiB"), int64_t{2} << 30);
  EXPECT_EQ(bytes(" 2 GB"), 2'000'000'000);
  EXPECT_EQ(bytes("512m"), 512 << 20);
  EXPECT_EQ(bytes("1.5kib"), 1536);
  EXPECT_EQ(bytes("50%"), 500);
  EXPECT_EQ(bytes("1e6"), 1'000'000);
  for (const char* bad :
       {"", "GiB", "-1", "0", "0.5", "2 gigs", "1,5GB", "nan"}) {
    EXPECT_THAT(ErrorOf(MemoryBudget::Parse(bad)),
                HasSubstr("is not a memory budget"))
        << bad;
  }
}

TEST(DropTest, TheDroppedOutputsTangentIsZero) {
  constexpr char kText[] = R"(
def forward(self, x: "f32[5]", tangents_1: "f32[]", tangents_2: "f32[5]"):
    e = aten.exp(x); loss = aten.sum(e); spread = aten.expand(tangents_1, [5])
    g = aten.add($0, spread); dx = aten.mul(g, e)
    return loss, $1, dx)";
  Graph graph = Parse(absl::Substitute(kText, "tangents_2", "e"));
  ASSERT_EQ(ErrorOf(ChunkGraph(graph, {.drop_outputs = {"1"}})), "");
  EXPECT_TRUE(
      CompareGraphs(Parse(absl::Substitute(kText, "0", "None")), graph, {})
          .value()
          .agree);
}

TEST(DropTest, RefusesToGuessWhichTangent) {
  Graph graph = Parse(R"(
def forward(self, x: "f32[5]", tangents_1: "f32[5]"):
    a = aten.exp(x); b = aten.sin(x); dx = aten.mul(tangents_1, a)
    return a, b, dx)");
  EXPECT_THAT(ErrorOf(ChunkGraph(graph, {.drop_outputs = {"b"}})),
              HasSubstr("do not tell which tangent"));
  EXPECT_THAT(ErrorOf(ChunkGraph(graph, {.drop_outputs = {"dx"}})),
              HasSubstr("the forward outputs are a, b"));
}

TEST(TargetTest, AStandInDeviceReachesThePlanOfABody) {
  Graph graph = Training("aten.neg(s)");
  ASSERT_EQ(ErrorOf(ChunkGraph(
                graph, {.num_chunks = 8, .memory_model = MemoryModel::kFused})),
            "");
  auto segments = [&](const char* device) {
    const Options options;
    const Context context =
        Context::For(options, Target::Inductor(&ProfileFor(device)));
    return LowerLoops(graph, context)[0].graph.subgraphs().size();
  };
  // Only the CPU stores a slow function's result, in a segment of its own.
  EXPECT_LT(segments("cuda"), segments("cpu"));
}

TEST(TargetTest, CompositeOpsAreChunkedUnderEitherMemoryModel) {
  for (const MemoryModel model : {MemoryModel::kEager, MemoryModel::kFused}) {
    Graph graph = Parse(R"(
def forward(self, x: "f32[64, 4]", w: "f32[200, 4]"):
    z = aten.linear.default(x, w)
    best = aten.amax.default(z, [1])
    return (best,))");
    EXPECT_EQ(ChunkGraph(graph, {.num_chunks = 4, .memory_model = model})
                  .value()
                  .regions.size(),
              1);
  }
}

TEST(LowerTest, TheGradientOverwritesTheProduct) {
  Graph graph = Training("aten.neg(s)");
  ASSERT_EQ(ErrorOf(ChunkGraph(
                graph, {.num_chunks = 8, .memory_model = MemoryModel::kFused})),
            "");
  const Loop loop = Loop::Of(*graph.Find("r0_loop")).value();
  const Sizes sizes = loop.SizesOfChunk({}, 0, 8);
  const Context context{RuleRegistry::BuiltIn(), sizes, Target::Inductor()};
  const FusionPlan plan = PlanFusion(loop, context);
  EXPECT_EQ(plan.buffer[loop.body->Find("g")],
            plan.buffer[loop.body->Find("z")].value());
  const Graph program = std::move(LowerLoops(graph, context)[0].graph);
  // `e` over the product, its mean, and `g` over that.
  EXPECT_EQ(plan.buffer[loop.body->Find("e")],
            plan.buffer[loop.body->Find("z")].value());
  EXPECT_EQ(program.subgraphs().size(), 3);
  EXPECT_THAT(PrintText(program), HasSubstr("autochunk.product"));
}

}  // namespace

}  // namespace autochunk
