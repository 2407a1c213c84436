#include "diagnose/bisect.h"

#include <string>

#include "absl/strings/substitute.h"
#include "chunker/support/context.h"
#include "diagnose/bisect_search.h"
#include "diagnose/fault.h"
#include "tests/faults/faults.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;
using Verdict = Finding::Verdict;

// Only layer number `odd` has a sine.
Graph Layers(int count, int odd) {
  std::string text =
      "def forward(self, x0: f32[24, 2], w: f32[2, 40], v: f32[40, 2]):\n";
  for (int i = 1; i <= count; ++i) {
    absl::SubstituteAndAppend(
        &text, R"(    # File: model.py:$0 in layer, code: z = x @ w
    z$0 = aten.mm(x$1, w)
    a$0 = aten.$2(z$0)
    x$0 = aten.mm(a$0, v)
)",
        i, i - 1, i == odd ? "sin" : "tanh");
  }
  return Parse(absl::StrCat(text, "    return x", count));
}

TEST(BisectTest, NamesTheMiscompiledRegion) {
  const RuleRegistry rules = RulesWithFault("aten.sin", "wrong");
  const Graph graph = Layers(64, 37);
  int runs = 0;
  const Finding finding =
      Bisect({.num_chunks = 4, .rules = &rules}, [&](const Options& options) {
        ++runs;
        return !FindFault(graph, options, 0).value().has_value();
      });
  EXPECT_EQ(finding.verdict, Verdict::kFound);
  EXPECT_EQ(finding.backend, "chunking");
  EXPECT_EQ(finding.subsystem, "regions");
  EXPECT_EQ(finding.number, 37);
  EXPECT_THAT(finding.where, HasSubstr("`z37`"));
  EXPECT_THAT(finding.where, HasSubstr("model.py:37: z = x @ w"));
  EXPECT_EQ(finding.runs, runs);
  EXPECT_LE(runs, 20);
}

const Subsystem kNewSwitch(Backend::kTidying, "test_switch",
                           Subsystem::Kind::kSwitch, "is new");
const Subsystem kNewCounted(Backend::kTidying, "test_counted",
                            Subsystem::Kind::kCounted, "is new");

TEST(BisectTest, TriesASubsystemThatItHasNeverHeardOf) {
  for (const int culprit : {0, 1, 6, 9}) {
    const Finding finding = Bisect({}, [&](const Options& options) {
      const Context context = Context::For(options);
      bool is_bad = context.Allows(kNewSwitch) && culprit == 0;
      for (int use = 1; use <= 9; ++use)
        is_bad |= context.Allows(kNewCounted) && use == culprit;
      return !is_bad;
    });
    EXPECT_EQ(finding.backend, "tidying");
    EXPECT_EQ(finding.subsystem, culprit == 0 ? "test_switch" : "test_counted");
    EXPECT_EQ(finding.number, culprit);
  }
}

TEST(BisectTest, NamesTheBackendIfNoSubsystemIsToBlame) {
  const Finding finding = Bisect({}, [](const Options& options) {
    return !Context::For(options).Reaches(Backend::kCanonicalize);
  });
  EXPECT_EQ(finding.verdict, Verdict::kFound);
  EXPECT_EQ(finding.backend, "canonicalize");
  EXPECT_EQ(finding.subsystem, "");
}

TEST(BisectTest, SaysWhenThereIsNothingOfOursToFind) {
  EXPECT_EQ(Bisect({}, [](const Options&) { return true; }).verdict,
            Verdict::kNeverFails);
  EXPECT_EQ(Bisect({}, [](const Options&) { return false; }).verdict,
            Verdict::kNotOurs);
}

TEST(BisectTest, NoticesAFlakyPredicate) {
  for (const int period : {2, 3}) {
    for (const int phase : {0, 1}) {
      int run = phase;
      const Finding finding =
          Bisect({}, [&](const Options&) { return run++ % period == 1; });
      EXPECT_EQ(finding.verdict, Verdict::kFlaky) << period << " " << phase;
    }
  }
}

TEST(StepTest, RefusesWhatDoesNotExist) {
  EXPECT_THAT(ErrorOf(Step::Parse("chunk", "", "")),
              HasSubstr("there are eager,"));
  EXPECT_THAT(ErrorOf(Step::Parse("", "region", "")), HasSubstr("regions"));
  EXPECT_THAT(ErrorOf(Step::Parse("", "regions", "-1")), HasSubstr("count"));
  EXPECT_THAT(ErrorOf(Step::Parse("", "scale_by", "3")), HasSubstr("counted"));
}

}  // namespace
}  // namespace autochunk
