// Each rewrite does what it says, and the results are the same without it.

#include "chunker/support/subsystem.h"

#include <memory>
#include <string>

#include "absl/strings/str_replace.h"
#include "chunker/lower/lower.h"
#include "diagnose/compare.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr absl::string_view kLoss = R"(
def forward(self, x: "bf16[ROWS, 64]DEVICE", w: "bf16[64, 1031]DEVICE", y: "i64[ROWS, 1]DEVICE", tangents_1: "bf16[]DEVICE"):
    z = aten.mm(x, w)
    e = aten.exp(z)
    s = aten.sum.dim_IntList(e, [1], True)
    l = aten.log(s)
    loss = aten.sum(l)
    zero = aten.full([ROWS, 1031], 0, dtype = torch.bfloat16, device = device(type='KIND'))
    hot = aten.scatter.value(zero, 1, y, 1.0)
    n = aten.sub(z, l)
    p = aten.exp(n)
    d = aten.sub(p, hot)
    g = aten.mul(d, tangents_1)
    xt = aten.permute(x, [1, 0])
    dw = aten.mm(xt, g)
    wt = aten.permute(w, [1, 0])
    dx = aten.mm(g, wt)
    return (loss, dx, dw))";

Graph Loss(const char* device = "cpu", const char* rows = "200") {
  return Parse(absl::StrReplaceAll(
      kLoss, {{"DEVICE", device}, {"KIND", device}, {"ROWS", rows}}));
}

Options With(const Step& step) {
  return {.num_chunks = 4, .switchboard = std::make_shared<Switchboard>(step)};
}

Options Without(const char* subsystem) {
  return With(Step::Parse("", subsystem, "").value());
}

std::string Text(Graph graph, const Options& options) {
  EXPECT_EQ(ErrorOf(ChunkGraph(graph, options)), "");
  return PrintText(graph);
}

// The program of the graph's last loop.
std::string ProgramText(Graph graph, Options options) {
  options.memory_model = MemoryModel::kFused;
  EXPECT_EQ(ErrorOf(ChunkGraph(graph, options)), "");
  return PrintText(LowerLoops(graph, Context::For(options, Target::Inductor()))
                       .back()
                       .graph);
}

TEST(SubsystemTest, EveryStepComputesTheSame) {
  std::vector<Step> steps;
  for (const Subsystem* subsystem : Subsystem::All()) {
    steps.push_back({subsystem->backend});
    steps.push_back({subsystem->backend, subsystem});
    steps.push_back({.subsystem = subsystem, .max = 0});
  }
  for (const Step& step : steps) {
    const Graph chunked = Parse(Text(Loss(), With(step)));
    EXPECT_TRUE(CompareGraphs(Loss(), chunked, {}).value().agree)
        << step.ToString();
  }
}

TEST(SubsystemTest, BackendsGoOnlySoFar) {
  EXPECT_EQ(Text(Loss(), With({Backend::kOff})), PrintText(Loss()));
  EXPECT_THAT(Text(Loss(), With({Backend::kTranslation})), HasSubstr("r0_hot"));
  const std::string canonical = Text(Loss(), With({Backend::kCanonicalize}));
  EXPECT_THAT(canonical, Not(HasSubstr("scatter")));
  EXPECT_THAT(canonical, Not(HasSubstr("autochunk.loop")));
  EXPECT_THAT(Text(Loss(), With({Backend::kChunking})),
              HasSubstr("autochunk.loop"));
  EXPECT_EQ(Text(Loss(), With({})), Text(Loss(), {.num_chunks = 4}));
}

TEST(SubsystemTest, EachSwitchChangesTheGraph) {
  for (const char* name : {"scale_by", "accumulators", "inline_constants",
                           "hoisting", "single_rounding", "regions"})
    EXPECT_NE(Text(Loss(), Without(name)), Text(Loss(), With({}))) << name;
}

TEST(SubsystemTest, EachSwitchChangesTheProgram) {
  // So much work that one loop over the rows is the fastest.
  auto loss = [] { return Loss("cuda", /*rows=*/"2000000"); };
  const std::string all_on = ProgramText(loss(), With({}));
  auto expect = [&](const char* name, const char* on_only) {
    EXPECT_THAT(all_on, HasSubstr(on_only));
    EXPECT_THAT(ProgramText(loss(), Without(name)), Not(HasSubstr(on_only)))
        << name;
  };
  expect("padding", "1088]");
  expect("direct_products", "bias = destination");
  expect("segments", "compiled = True");
  EXPECT_THAT(all_on, Not(HasSubstr("buffer_1")));
  EXPECT_THAT(ProgramText(loss(), Without("buffer_reuse")),
              HasSubstr("buffer_1"));
}

TEST(LowerTest, ASlowFunctionIsNotComputedInEachPass) {
  const std::string program = ProgramText(Parse(R"(
def forward(self, x: f32[200, 4], w: f32[4, 300], v: f32[300, 4]):
    z = aten.mm(x, w); t = aten.tanh(z); s = aten.sum.dim_IntList(t, [1], True)
    p = aten.div(t, s); y = aten.mm(p, v)
    return y)"),
                                          With({}));
  EXPECT_THAT(program, HasSubstr("aten.tanh"));
  EXPECT_EQ(program.find("aten.tanh"), program.rfind("aten.tanh"));
}

TEST(LowerTest, OnlyAGpuWritesSeveralBuffersInOneKernel) {
  constexpr absl::string_view kTwoWrites = R"(
def forward(self, x: "f32[90, 4]DEVICE", w: "f32[4, 70]DEVICE", u: "f32[4, 70]DEVICE", v: "f32[70, 4]DEVICE"):
    a = aten.mm(x, w)
    b = aten.mm(x, u)
    sum = aten.add(a, b)
    product = aten.mul(a, b)
    c = aten.mm(sum, v)
    d = aten.mm(product, v)
    return (c, d))";
  auto on = [&](const char* device) {
    return ProgramText(
        Parse(absl::StrReplaceAll(kTwoWrites, {{"DEVICE", device}})),
        {.num_chunks = 9});
  };
  EXPECT_THAT(on("cuda"), Not(HasSubstr("buffer_2")));
  EXPECT_THAT(on("cpu"), HasSubstr("buffer_2"));
}

TEST(LowerTest, ASliceOfAScatterToAHigherRank) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[120, 2], w: f32[2, 120], v: f32[2, 120], a: f32[1, 120, 120], b: f32[1, 120, 118]):
    z = aten.mm(x, w); batch = aten.reshape(z, [1, 120, 120])
    head = aten.slice.Tensor(batch, 2, 0, -2); one = aten.select.int(head, 0, 0)
    part = aten.select_scatter(b, one, 0, 0)
    whole = aten.slice_scatter(a, part, 2, 0, -2)
    middle = aten.slice.Tensor(whole, 2, 1, -1); half = aten.mul(middle, 0.5)
    again = aten.slice_scatter(whole, half, 2, 1, -1)
    flat = aten.reshape(again, [120, 120]); y = aten.mm(v, flat)
    return y)");
  EXPECT_THAT(ProgramText(graph.Clone(), {.num_chunks = 9}),
              HasSubstr("aten.select_scatter"));
}

TEST(AccumulateTest, NativeKeepsProductsInTheirOwnType) {
  const Chunked wide = ChunkAndCheck(Loss(), {.num_chunks = 4});
  const Chunked native = ChunkAndCheck(
      Loss(), {.num_chunks = 4, .accumulate = Accumulate::kNative});
  EXPECT_THAT(PrintText(wide.graph), Not(HasSubstr("native_sum")));
  EXPECT_THAT(PrintText(native.graph), HasSubstr("native_sum"));
  EXPECT_LT(native.report.peak_after, wide.report.peak_after);
}

}  // namespace
}  // namespace autochunk
