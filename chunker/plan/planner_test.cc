// The planner on made-up costs.

#include "chunker/plan/planner.h"

#include "chunker/plan/chunk_plans.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace autochunk {
namespace {

using ::testing::ElementsAre;

constexpr double kMiB = 1 << 20;

// A region of 1024 rows that takes one second whole, and `slowdown` more in a
// loop, besides `per_chunk`.
struct MadeUp {
  double mib;
  double slowdown = 0;
  double per_chunk = 1e-3;
};

// The regions run one after another, beside `others` MiB that stay.
Costs CostsOf(const std::vector<MadeUp>& regions, double others = 0) {
  Costs costs{.baseline = std::vector(2 * regions.size() + 1, others * kMiB)};
  for (const MadeUp& each : regions) {
    const double bytes = each.mib * kMiB;
    const LoopCost loop{.extent = 1024,
                        .bytes_per_step = bytes / 1024,
                        .seconds_per_chunk = each.per_chunk,
                        .seconds_per_step = (1 + each.slowdown) / 1024};
    costs.regions.push_back({{2 * static_cast<int>(costs.regions.size()) + 1},
                             {{{bytes}, {0}, 1}, {{0}, {0}, 0, {loop}}},
                             bytes});
  }
  return costs;
}

// With estimates that are `error` MiB too low.
Plan Chosen(const Costs& costs, Goal goal, double error = 0) {
  goal.unchunked_peak = Ledger(costs).peak();
  Frontier frontier(costs);
  return ChoosePlan(frontier, goal,
                    [&](const Plan& plan) { return plan.peak + error * kMiB; })
      .value();
}

std::vector<int64_t> ChunkCounts(const Plan& plan) {
  std::vector<int64_t> counts;
  for (const Choice& choice : plan.choices)
    counts.push_back(choice.way == 0 ? 0 : (1023 / choice.chunk_sizes[0]) + 1);
  return counts;
}

TEST(LedgerTest, WhatIsHeldBetweenPhasesWeighsOnTheRegionsThere) {
  const Costs costs{.baseline = {0, 1, 0, 2, 0, 1, 0},
                    .other_seconds = 5,
                    .regions = {{{1, 5}, {{{30, 40}, {25, 0}, 1}}, 30},
                                {{3}, {{{20}, {0}, 2}}, 20}}};
  const Ledger ledger(costs);
  EXPECT_EQ(ledger.peak(), 2 + 25 + 20);
  EXPECT_EQ(ledger.seconds(), 5 + 1 + 2);
  EXPECT_THAT(ledger.RoomFor(1, 100).peak, ElementsAre(100 - 2 - 25));
  EXPECT_EQ(ledger.RoomFor(0, 100).held[0], 100 - 2 - 20);
}

TEST(PlannerTest, ByDefaultASlowerHostCostsNoMoreThanTheSlack) {
  Costs costs = CostsOf({{.mib = 1024}});
  EXPECT_THAT(ChunkCounts(PlanByDefault(costs)), ElementsAre(47));
  // The host could issue 50 chunks in the device's time, and a slow one 33.
  costs.regions[0].ways[1].loops[0].least_seconds_per_chunk = 0.02;
  EXPECT_THAT(ChunkCounts(PlanByDefault(costs)), ElementsAre(32));
  // If it sets the pace in any case, the fewest are the fastest.
  costs.regions[0].ways[1].loops[0].least_seconds_per_chunk = 0.13;
  EXPECT_THAT(ChunkCounts(PlanByDefault(costs)), ElementsAre(8));
}

TEST(FrontierTest, ChunkingAndRecomputingEachDoWhatTheOtherCannot) {
  const Costs costs = CostsOf({{.mib = 1024, .slowdown = 0.2}}, 500);
  // Recomputing frees up to 400 of the other 500 MiB, in a tenth of a second.
  Frontier frontier(costs, [](const Plan& plan) {
    return std::vector<RecomputeStep>{
        {plan.peak}, {plan.peak - 400 * kMiB, 0.1, 400 * kMiB}};
  });
  const Plan loose = frontier.Within(1400 * kMiB);
  EXPECT_TRUE(loose.recomputes_to);
  EXPECT_THAT(ChunkCounts(loose), ElementsAre(0));
  const Plan middle = frontier.Within(900 * kMiB);
  EXPECT_FALSE(middle.recomputes_to);
  EXPECT_GT(ChunkCounts(middle)[0], 1);
  const Plan tight = frontier.Within(200 * kMiB);
  EXPECT_LE(tight.recomputes_to.value(), 200 * kMiB);
  EXPECT_GT(ChunkCounts(tight)[0], 8);
}

TEST(PlannerTest, UnderABudgetNoPlanThatFitsIsClearlyFaster) {
  const Costs costs = CostsOf({{.mib = 1024, .per_chunk = 0.05}}, 10);
  for (const int64_t mib : {20, 50, 139, 300, 600}) {
    const Plan plan = Chosen(costs, {.budget = mib << 20});
    EXPECT_LE(plan.peak, mib * kMiB);
    // A row takes 1 MiB, and rounding to aligned rows may add an eighth.
    const int64_t fewest = 1023 / (mib - 10) + 1;
    EXPECT_LE(ChunkCounts(plan)[0], fewest + fewest / 8) << mib;
  }
}

TEST(PlannerTest, OfSizesThatTieItTakesOneThatFillsItsTiles) {
  Costs costs = CostsOf({{.mib = 1024, .per_chunk = 5e-3}});
  auto size = [&] {
    return Chosen(costs, {.budget = 260 << 20}).choices[0].chunk_sizes[0];
  };
  EXPECT_LT(size(), 256);
  costs.regions[0].ways[1].loops[0].rows_per_tile = 256;
  EXPECT_EQ(size(), 256);
}

TEST(PlannerTest, WhatFitsTheBudgetIsLeftAlone) {
  const Costs costs = CostsOf({{1024, 0.1}, {100, 0.1}});
  EXPECT_THAT(ChunkCounts(Chosen(costs, {.budget = 1024 << 20})),
              ElementsAre(0, 0));
  EXPECT_THAT(ChunkCounts(Chosen(costs, {.budget = 128 << 20})),
              ElementsAre(testing::Ge(8), 0));
}

TEST(PlannerTest, AnImpossibleBudgetGivesAboutTheSmallestPlan) {
  EXPECT_NEAR(Chosen(CostsOf({{1024}}, 100), {.budget = 1}).peak / kMiB, 103,
              2);
}

TEST(PlannerTest, AnEstimateThatWasTooLowIsMadeUpFor) {
  const Costs costs = CostsOf({{.mib = 1024, .per_chunk = 0.05}});
  EXPECT_LE(Chosen(costs, {.budget = 130 << 20}, /*error=*/30).peak,
            130 * kMiB);
}

TEST(PlannerTest, APlanThatWouldRaiseThePeakIsNotTaken) {
  EXPECT_THAT(
      ChunkCounts(Chosen(CostsOf({{1024}}), {.num_chunks = 8}, /*error=*/900)),
      ElementsAre(0));
}

TEST(PlannerTest, ACountAppliesToTheRegionsThatMatter) {
  EXPECT_THAT(
      ChunkCounts(Chosen(CostsOf({{1024}, {900}, {20}}), {.num_chunks = 4})),
      ElementsAre(4, 4, 0));
}

TEST(PlannerTest, ByDefaultChunksShrinkWhileThatIsNearlyFree) {
  // 8 chunks take 1.008 s, and 5% more pays for 50 more chunks.
  const int64_t count = ChunkCounts(Chosen(CostsOf({{1024, 0, 1e-3}}), {}))[0];
  EXPECT_LE(count, 58);
  EXPECT_GT(count, 58 * 2 / 3);
  EXPECT_THAT(ChunkCounts(Chosen(CostsOf({{1024, 0, 5e-2}}), {})),
              ElementsAre(8));
}

TEST(PlannerTest, APreferredBudgetIsKeptUnlessThatIsTooSlow) {
  auto peak = [](double per_chunk) {
    return Chosen(CostsOf({{1024, 0, per_chunk}}),
                  {.budget = 512 << 20, .preferred_budget = {{32 << 20, 1.5}}})
        .peak;
  };
  EXPECT_LE(peak(1e-3), 32 * kMiB);
  EXPECT_GE(peak(1e-1), 256 * kMiB);
}

TEST(PlannerTest, ByDefaultMemoryHasToBeWorthItsTime) {
  auto is_chunked = [](MadeUp region, double others, bool is_keen = false) {
    return ChunkCounts(
               Chosen(CostsOf({region}, others), {.is_keen = is_keen}))[0] > 0;
  };
  EXPECT_TRUE(is_chunked({100, 0.1}, 100));
  EXPECT_FALSE(
      is_chunked({100, 0.4}, 100));  // Half the peak for 40% more time.
  EXPECT_TRUE(is_chunked({100, 0.4}, 100, /*is_keen=*/true));
  EXPECT_TRUE(is_chunked({100, 0.4}, 0));
  EXPECT_FALSE(is_chunked({100, 0.55}, 0));
  EXPECT_FALSE(is_chunked({100, 1.2}, 0));
  EXPECT_FALSE(is_chunked({100}, 1000));
  EXPECT_FALSE(is_chunked({0.5}, 0));
}

TEST(PlannerTest, AKeenGoalThatPaysForALoopAlsoTakesWhatIsThenCheap) {
  // Any loop takes 1.8 times as long, and 64 chunks only 3% more than that.
  EXPECT_THAT(ChunkCounts(Chosen(CostsOf({{100, 0.8}}), {.is_keen = true})),
              ElementsAre(testing::AllOf(testing::Ge(32), testing::Le(128))));
}

TEST(PlannerTest, EqualLayersAreChunkedTogether) {
  EXPECT_THAT(ChunkCounts(Chosen(CostsOf(std::vector<MadeUp>(100, {64})), {})),
              testing::Each(testing::Ge(8)));
}

}  // namespace

}  // namespace autochunk
