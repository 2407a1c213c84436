#include "chunker/plan/deferral.h"

#include "gtest/gtest.h"

namespace autochunk {
namespace {

constexpr int64_t kMebibyte = 1 << 20;

Options Within(absl::string_view budget) {
  Options options;
  options.memory_budget = MemoryBudget::Parse(budget).value();
  return options;
}

TEST(DeferralTest, AFasterDeviceLeavesLargerValuesAlone) {
  EXPECT_EQ(PolicyFor({}, ProfileFor("cpu")).least_bytes, kMebibyte);
  EXPECT_GT(PolicyFor({}, ProfileFor("cuda")).least_bytes, 32 * kMebibyte);
}

TEST(DeferralTest, OnlyABudgetReachesTheNarrowerWeights) {
  EXPECT_GT(PolicyFor({}, ProfileFor("cuda")).narrowest, 0);
  const DeferralPolicy policy = PolicyFor(Within("100MiB"), ProfileFor("cuda"));
  EXPECT_EQ(policy.narrowest, 0);
  EXPECT_EQ(policy.least_bytes, 25 * kMebibyte);
}

TEST(DeferralTest, ABudgetInBytesLeavesOutTheResults) {
  const EagerCost eager{.peak = 1000, .results = 30, .largest = 400};
  EXPECT_EQ(WithRoomForResults(Within("100"), eager).memory_budget->Resolve(0),
            130);
  EXPECT_EQ(WithRoomForResults(Within("50%"), eager).memory_budget->Resolve(80),
            40);
}

TEST(DeferralTest, GradientsShouldFitInToo) {
  const EagerCost eager{.peak = 1000, .results = 30, .gradients = 20};
  EXPECT_EQ(WithRoomForResults(Within("100"), eager).preferred_budget->bytes,
            110);
}

TEST(DeferralTest, ARecordWithoutLoopsIsCompiledOnlyForAGain) {
  const EagerCost eager{.peak = 1000, .results = 30, .largest = 400};
  EXPECT_TRUE(PaysToCompile(eager, 500, {}));
  EXPECT_FALSE(PaysToCompile(eager, 900, {}));
  EXPECT_TRUE(PaysToCompile(eager, 900, Within("950")));
  EXPECT_FALSE(PaysToCompile(eager, 500, Within("1000")));
}

TEST(DeferralTest, LoopsDoNotExcuseALargeValueThatIsLeftWhole) {
  const EagerCost eager{.peak = 1000, .results = 30, .largest = 400};
  Report report{.peak_after = 500, .regions = {{}}};
  EXPECT_FALSE(StoresWhole(eager, report));
  report.remarks.push_back({.value = {.bytes = 400}});
  EXPECT_TRUE(StoresWhole(eager, report));
  report.peak_after = 100;  // It is fused away.
  EXPECT_FALSE(StoresWhole(eager, report));
}

}  // namespace
}  // namespace autochunk
