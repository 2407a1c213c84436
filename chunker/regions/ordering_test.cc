#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/substitute.h"
#include "chunker/pass.h"
#include "diagnose/compare.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// Three places for a write to `bias`: before, within and after its region.
Graph WithWrites(const char* before, const char* within, const char* after) {
  return Parse(absl::Substitute(R"(
def forward(self, x: f32[64, 4], w: f32[4, 80], given: f32[80]):
    bias = aten.clone(given); zeros = aten.full([80], 0.0)
    $0
    z = aten.mm(x, w); shifted = aten.add(z, bias); both = aten.add(shifted, zeros)
    $1
    y = aten.logsumexp(both, [1])
    $2
    return (y, bias))",
                                before, within, after));
}

// The code of the first remark, or "chunked".
std::string FateOf(Graph graph) {
  const Report report = ChunkGraph(graph, {.num_chunks = 8}).value();
  return report.regions.empty() ? report.remarks.at(0).code : "chunked";
}

TEST(OrderingTest, AWriteMayComeBeforeOrAfterARegionButNotWithin) {
  for (const char* write :
       {"r = aten.add_.Tensor(bias, 1)",
        "r: f32[80] = mylib.op(bias); s = aten.neg(r)",
        "r = aten.mul.out(given, given, out=bias)",
        "r = aten.broadcast_tensors([given, bias]); s: f32[80] = r[1]; t = "
        "aten.zero_(s)",
        "r = aten.native_batch_norm(given, None, None, bias, zeros, True, 0.1, "
        "0.1)",
        "r = streams.wait_stream(0, 1)"}) {
    EXPECT_EQ(FateOf(WithWrites(write, "", "")), "chunked") << write;
    EXPECT_EQ(FateOf(WithWrites("", write, "")), "mutation") << write;
    EXPECT_EQ(FateOf(WithWrites("", "", write)), "chunked") << write;
  }
  EXPECT_EQ(FateOf(WithWrites("", "r = aten.median(bias)", "")), "chunked");
}

TEST(OrderingTest, AConstantThatWasWrittenToIsNoConstant) {
  const Graph graph =
      WithWrites("r = aten.copy_.default(zeros, given)", "", "");
  EXPECT_EQ(ChunkAndCheck(graph, {.num_chunks = 8}).Stages(), "1");
}

TEST(OrderingTest, ResultsThatWereApartStayApart) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[64, 4], w: f32[4, 80]):
    z = aten.mm(x, w); copy = aten.clone(z)
    last = aten.select(z, 0, -1); banned = aten.select(copy, 0, -1)
    other = aten.neg(banned); r = aten.copy_.default(banned, other)
    return (last, banned))");
  EXPECT_EQ(ChunkAndCheck(graph, {.num_chunks = 8}).Stages(), "1");
}

TEST(OrderingTest, AResultMayBeWrittenToOnceTheOriginalIsDoneWithIt) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[64, 4], w: f32[4, 80]):
    z = aten.mm(x, w); top = aten.amax(z, [0]); gap = aten.sub(z, top)
    other = aten.neg(top); written = aten.copy_.default(top, other)
    both = aten.mul(gap, written); y = aten.sum(both, [1])
    return (y, top))");
  EXPECT_EQ(ChunkAndCheck(graph, {.num_chunks = 8}).Stages(), "2");
}

// Backward has to compute the teacher's logits again. It reads `x` and `w`
// anyway.
constexpr const char* kDistillation = R"(
def forward(self, x: f32[64, 4], w: f32[4, 80], teacher: f32[4, 80], tangents_1: f32[64, 1]):
    z = aten.mm(x, w); target = aten.mm(x, teacher); terms = aten.mul(z, target)
    loss = aten.sum(terms, [1], True)
    dz = aten.mul(tangents_1, target); xt = aten.t(x); wt = aten.t(w)
    dw = aten.mm(xt, dz); dx = aten.mm(dz, wt)
    return (loss, dx, dw))";

TEST(OrderingTest, BackwardReadsASnapshotOfWhatTheOriginalDidNotRead) {
  const Chunked chunked =
      ChunkAndCheck(Parse(kDistillation), {.num_chunks = 16});
  std::vector<std::string> copied;
  for (const Node* node : chunked.graph.nodes()) {
    if (node->tags().snapshot) copied.push_back(node->inputs()[0]->name());
  }
  EXPECT_EQ(copied, std::vector<std::string>{"teacher"});
}

TEST(OrderingTest, VerifyingSeesALateReadOfWhatTheCallerOverwrites) {
  Graph graph = Parse(kDistillation);
  std::vector<RegionPair> pairs;
  ASSERT_TRUE(RunPass(graph, {.num_chunks = 16}, Target(), &pairs).ok());
  RegionPair& pair = pairs.at(0);
  EXPECT_TRUE(CompareGraphs(pair.before, pair.after, {}).value().agree);
  for (Node* node : pair.after.nodes()) {
    if (node->tags().snapshot) node->ReplaceAllUsesWith(node->inputs()[0]);
  }
  EXPECT_FALSE(CompareGraphs(pair.before, pair.after, {}).value().agree);
}

TEST(OrderingTest, VerifyingHasTheWritesOfUnknownOpsAndTheUsersOwnOps) {
  Graph graph = Parse(R"(
def forward(self, x: f16[64, 4], w: f16[4, 80], bias: f16[80]):
    z = aten.mm(x, w); shifted = aten.add(z, bias); y = aten.std.dim(shifted, [1])
    r = mylib.update(bias)
    return (y,))");
  std::vector<RegionPair> pairs;
  ASSERT_TRUE(RunPass(graph, {.num_chunks = 8}, Target(), &pairs).ok());
  const RegionPair& pair = pairs.at(0);
  for (const char* target : {"aten.std.dim", "aten.copy_.default"})
    EXPECT_EQ(std::ranges::count(pair.before.nodes(), target, &Node::target), 1)
        << target;
  EXPECT_TRUE(CompareGraphs(pair.before, pair.after, {}).value().agree);
}

}  // namespace
}  // namespace autochunk
