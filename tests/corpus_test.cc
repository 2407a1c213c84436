// Real graphs, as PyTorch prints them.

#include <algorithm>
#include <filesystem>
#include <string>
#include <vector>

#include "chunker/cost/time_model.h"
#include "diagnose/compare.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/text.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

Graph Read(const std::string& name) {
  return ReadGraph("tests/graphs/" + name + ".fx").value();
}

std::vector<std::string> Names(const std::string& directory) {
  std::vector<std::string> names;
  for (const auto& entry :
       std::filesystem::directory_iterator("tests/graphs/" + directory)) {
    if (entry.path().extension() == ".fx")
      names.push_back(directory + entry.path().stem().string());
  }
  std::ranges::sort(names);
  return names;
}

TEST(CorpusTest, SurvivesTextAndJsonBeforeAndAfterChunking) {
  ASSERT_GE(Names("").size(), 30);
  for (const std::string& name : Names("")) {
    Graph graph = Read(name);
    for (int round = 0; round < 2; ++round) {
      const std::string text = PrintText(graph);
      EXPECT_EQ(PrintText(ParseJson(PrintJson(Parse(text))).value()), text)
          << name;
      ASSERT_EQ(ErrorOf(ChunkGraph(graph, {})), "") << name;
    }
  }
}

// As fx_graph_runnable.py has them.
TEST(CorpusTest, WithoutAnnotationsTheSameTypesAreInferred) {
  for (const std::string& name : Names("")) {
    const Graph annotated = Read(name);
    Graph bare;
    NodeMap<Node*> copies(annotated);
    for (const Node* node : annotated.nodes()) {
      NodeSpec spec = node->MapInputs(copies);
      if (spec.op == Op::kCallFunction) spec.type = {};
      copies[node] = bare.Add(std::move(spec));
    }
    const Graph inferred = Parse(PrintText(bare));
    for (const Argument& result : annotated.results()) {
      if (result.node() == nullptr) continue;
      EXPECT_EQ(inferred.Find(result.node()->name())->type().Brief(),
                result.node()->type().Brief())
          << name;
    }
  }
}

TEST(CorpusTest, HeadLossesShrinkEightfoldWithNoMoreMatmulWork) {
  for (const char* name :
       {"linear_ce", "linear_ce_bias", "softmax_sum", "ce_ignore_3d",
        "ce_smoothing_weights", "ce_softcap_zloss", "ce_shifted_logits",
        "ce_one_sequence", "ce_sum_over_count", "ce_frozen_head",
        "ce_with_metrics", "ce_tied_embedding", "distill_kl", "distill_jsd",
        "siglip"}) {
    Graph graph = Read(name);
    const double flops = MatmulFlops(graph, {});
    const Report report = ChunkGraph(graph, {.num_chunks = 16}).value();
    EXPECT_LE(report.peak_after * 8, report.peak_before) << name;
    EXPECT_LE(MatmulFlops(graph, {}), flops) << name;
  }
}

TEST(CorpusTest, WholeModelsHaveTheirHeadChunked) {
  for (const char* name : {"hf_gpt2", "hf_llama"}) {
    Graph graph = Read(name);
    const Report report = ChunkGraph(graph, {}).value();
    ASSERT_EQ(report.regions.size(), 1) << name;
    EXPECT_EQ(report.regions[0].value.type, "f32[2048, 16001]");
    EXPECT_TRUE(report.regions[0].merged);
  }
}

TEST(CorpusTest, TrapsStayRight) {
  ASSERT_GE(Names("traps/").size(), 25);
  for (const std::string& name : Names("traps/")) {
    SCOPED_TRACE(name);
    EXPECT_NE(ChunkAndCheck(Read(name), {.num_chunks = 7}).Stages(), "");
  }
}

TEST(CorpusTest, ADynamicGraphIsChunkedOnceForAllSizes) {
  const Graph original = Read("ce_ignore_3d.dynamic");
  const Sizes typical = {{"s75", 3}, {"s12", 50}, {"s80", 8}, {"s15", 200}};
  for (const Options& options :
       {Options{.num_chunks = 8, .sizes = typical},
        Options{.num_chunks = 8, .sizes = typical, .unroll = true},
        Options{.memory_budget = MemoryBudget::Parse("20%").value(),
                .sizes = typical}}) {
    const Chunked chunked = ChunkAndCheck(original, options);
    EXPECT_NE(chunked.Stages(), "");
    for (const int64_t length : {2, 33, 101}) {
      const Sizes sizes = {
          {"s75", 2}, {"s12", length}, {"s80", 5}, {"s15", 77}};
      EXPECT_TRUE(CompareGraphs(original, chunked.graph, sizes).value().agree)
          << length;
    }
  }
}

TEST(CorpusTest, WithoutSizesADynamicGraphIsLeftAloneWithTheReason) {
  Graph graph = Read("linear_ce.dynamic");
  const Report report = ChunkGraph(graph, {.num_chunks = 4}).value();
  EXPECT_TRUE(report.regions.empty());
  EXPECT_THAT(report.ToText(), HasSubstr("--size s12=N"));
}

TEST(CorpusTest, DroppingReturnedLogitsFreesThePass) {
  Graph pinned = Read("traps/logits_returned");
  Graph dropped = pinned.Clone();
  const Report before = ChunkGraph(pinned, {.num_chunks = 16}).value();
  EXPECT_THAT(before.ToText(), HasSubstr("pass --drop-output logits"));
  const Report after =
      ChunkGraph(dropped, {.num_chunks = 16, .drop_outputs = {"mm"}}).value();
  EXPECT_LT(after.peak_after * 4, before.peak_after);
  EXPECT_TRUE(after.regions.at(0).merged);
  EXPECT_TRUE(dropped.results()[1].is_none());
  Graph by_variable = Read("traps/logits_returned");
  EXPECT_EQ(
      ChunkGraph(by_variable, {.num_chunks = 16, .drop_outputs = {"logits"}})
          ->peak_after,
      after.peak_after);
}

}  // namespace

}  // namespace autochunk
