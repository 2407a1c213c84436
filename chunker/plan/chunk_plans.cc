#include "chunker/plan/chunk_plans.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/bytes.h"

namespace autochunk {
namespace {

// With a given number of chunks only fixed buffers differ, and they matter once
// they defeat the purpose.
constexpr double kPeakTieOfCount = 2;
// The tile that matrix kernels work in.
constexpr int64_t kAlignedRows = 128;

// The rest is what memory is worth without a budget. Savings are shares of the
// unchunked peak, and slowdowns of the unchunked time.

// A loop has this many chunks, and more if they cost only a slight slowdown.
constexpr int64_t kEnoughChunks = 8;
constexpr double kSlightSlowdown = 0.05;
// Where chunking saves time, this share of that is spent on memory.
constexpr double kShareOfGain = 0.3;
// That has to hold on a host that takes this many times its estimate, as one
// host does in some runs and not in others.
constexpr double kSlowHost = 1.5;
// Less than this is not worth a loop, however cheap.
constexpr double kLeastBytes = 1 << 20;
constexpr double kLeastSaving = 0.1;
constexpr double kLeastSavingOfFewChunks = 0.2;
// One percent of time has to buy this many of memory.
constexpr double kSavingPerSlowdown = 2;
// But to cut the peak to this share, any slowdown will do.
constexpr double kShareWorthMostTime = 0.25;
// No plan may take more than this many times the unchunked time.
constexpr double kMostTime = 1.5;
// Once something is chunked, more than a slight slowdown has to cut what is
// left to this share.
constexpr double kShareWorthMoreLoops = 0.5;

// Recomputation builds on plans that chunk up to this many groups of regions,
// in enough chunks and in this many times more.
constexpr int kMostGroupsToBuildOn = 3;
constexpr int64_t kThinner = 4;

// A size for about `count` chunks that keeps their rows aligned.
int64_t AlignedSize(const LoopCost& loop, int64_t count) {
  const int64_t size = CeilDiv(loop.extent, count);
  // Rounding up may add an eighth at most.
  const auto most = static_cast<int64_t>(
      std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(size / 8, 1))));
  const int64_t step =
      std::min(kAlignedRows / std::gcd(kAlignedRows, loop.rows_per_step), most);
  return std::min(CeilDiv(size, step) * step, loop.extent);
}

// 2, 3, 4, 6, 8, 12, 16, ...
int64_t NextCount(int64_t count) {
  return count +
         static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))) / 2;
}

// The fastest size for `count` or more chunks that takes at most `bytes`.
int64_t SizeWithin(const LoopCost& loop, int64_t count, double bytes) {
  auto next = [](int64_t from) { return from + 1 + from / 16; };
  while (count < loop.extent &&
         LoopBytes(loop, AlignedSize(loop, count)) > bytes)
    count = next(count);
  const double limit = kTimeTie * LoopSeconds(loop, AlignedSize(loop, count));
  // The estimates do not see what a tile that is half full wastes.
  auto roundness = [&](int64_t size) {
    return std::gcd(size * loop.rows_per_step, loop.rows_per_tile);
  };
  int64_t best = AlignedSize(loop, count);
  while (count < loop.extent) {
    count = next(count);
    const int64_t size = AlignedSize(loop, count);
    if (LoopSeconds(loop, size) > limit) break;
    if (roundness(size) >= roundness(best)) best = size;
  }
  return best;
}

int64_t LongestExtent(const WayCost& way) {
  int64_t longest = 1;
  for (const LoopCost& loop : way.loops)
    longest = std::max(longest, loop.extent);
  return longest;
}

int64_t ShortestExtent(const WayCost& way) {
  return way.loops.empty()
             ? std::numeric_limits<int64_t>::max()
             : std::ranges::min(way.loops, {}, &LoopCost::extent).extent;
}

template <typename SizeOf>
Priced PriceWith(const RegionCost& region, size_t way, const SizeOf& size_of) {
  Choice choice{way};
  for (const LoopCost& loop : region.ways[way].loops)
    choice.chunk_sizes.push_back(size_of(loop));
  return Price(region, std::move(choice));
}

// The ways whose every axis has room for `count` chunks, or else for the most.
std::vector<size_t> RoomyWays(const RegionCost& region, int64_t count) {
  int64_t most = 0;
  for (size_t way = 1; way < region.ways.size(); ++way)
    most = std::max(most, ShortestExtent(region.ways[way]));
  std::vector<size_t> ways;
  for (size_t way = 1; way < region.ways.size(); ++way) {
    if (ShortestExtent(region.ways[way]) >= std::min(count, most))
      ways.push_back(way);
  }
  return ways;
}

// The fastest of those whose footprint ties with the smallest.
Priced Smallest(std::vector<Priced> options, double tie) {
  const double least =
      std::ranges::min(options, {}, &Priced::Footprint).Footprint();
  std::erase_if(options, [&](const Priced& option) {
    return option.Footprint() > least * tie;
  });
  return std::ranges::min(options, {}, &Priced::seconds);
}

// Each of `ways` at each count from `first` on.
std::vector<Priced> Ladder(const RegionCost& region,
                           const std::vector<size_t>& ways, int64_t first) {
  std::vector<Priced> options;
  for (const size_t way : ways) {
    const int64_t last = std::max(first, 2 * LongestExtent(region.ways[way]));
    for (int64_t count = first; count <= last; count = NextCount(count)) {
      options.push_back(PriceWith(region, way, [&](const LoopCost& loop) {
        return AlignedSize(loop, count);
      }));
    }
  }
  return options;
}

double SecondsOnSlowHost(const RegionCost& region, const Priced& option) {
  const std::vector<LoopCost>& loops = region.ways[option.choice.way].loops;
  double seconds = option.seconds;
  for (size_t i = 0; i < loops.size(); ++i) {
    LoopCost slow = loops[i];
    slow.least_seconds_per_chunk *= kSlowHost;
    const int64_t size = option.choice.chunk_sizes[i];
    seconds += LoopSeconds(slow, size) - LoopSeconds(loops[i], size);
  }
  return seconds;
}

// The smallest option that is only slightly slower than the fastest.
Priced AtTheKnee(const RegionCost& region, int64_t least_count) {
  std::vector<Priced> options =
      Ladder(region, RoomyWays(region, least_count), least_count);
  const double fastest =
      std::ranges::min(options, {}, &Priced::seconds).seconds;
  // What fresh pages cost depends on the allocator, so that gain is not spent.
  const double whole = region.ways[0].seconds;
  const double slack = std::max(kSlightSlowdown * std::max(fastest, whole),
                                kShareOfGain * (whole - fastest));
  std::erase_if(options, [&](const Priced& option) {
    return option.seconds > fastest &&
           SecondsOnSlowHost(region, option) > fastest + slack;
  });
  return Smallest(std::move(options), kPeakTie);
}

Priced WithCount(const RegionCost& region, int64_t count) {
  std::vector<Priced> options;
  for (const size_t way : RoomyWays(region, count)) {
    options.push_back(PriceWith(region, way, [&](const LoopCost& loop) {
      return CeilDiv(loop.extent, count);
    }));
  }
  // The fastest, unless its fixed buffers defeat the purpose.
  return Smallest(std::move(options), kPeakTieOfCount);
}

// Leaves alone, smallest first, each region that fits under `limit` as it is.
void UnchunkWhatFits(Ledger& ledger, double limit) {
  for (auto index = ledger.order().rbegin(); index != ledger.order().rend();
       ++index) {
    Priced whole = Price(ledger.region(*index), {});
    if (ledger.RoomFor(*index, limit).Admits(whole))
      ledger.Choose(*index, std::move(whole));
  }
}

// Gives each chunked region the fastest way and sizes that fit, with at least
// `least_count` chunks.
void SpeedUp(Ledger& ledger, double limit, int64_t least_count) {
  for (const size_t index : ledger.order()) {
    if (ledger.chosen(index).choice.way == 0) continue;
    const RegionCost& region = ledger.region(index);
    const Ledger::Room room = ledger.RoomFor(index, limit);
    for (size_t way = 1; way < region.ways.size(); ++way) {
      Priced option = PriceWith(region, way, [&](const LoopCost& loop) {
        return SizeWithin(loop, least_count, room.peak[loop.phase]);
      });
      if (room.Admits(option) && option.seconds < ledger.chosen(index).seconds)
        ledger.Choose(index, std::move(option));
    }
  }
}

// Whether a step from the plan `before` to the plan `after` is worth taking.
using Judge = absl::FunctionRef<bool(const Plan& whole, const Plan& before,
                                     const Plan& after)>;

bool SavesEnough(const Plan& whole, const Plan& before, const Plan& after) {
  return (before.peak - after.peak) / whole.peak >
         (before.peak < whole.peak ? kLeastSaving : 0);
}

bool IsWorthItsTime(const Plan& whole, const Plan& before, const Plan& after) {
  const double saving = (before.peak - after.peak) / whole.peak;
  const double slowdown = (after.seconds - before.seconds) / whole.seconds;
  const bool outweighs = saving >= kSavingPerSlowdown * slowdown ||
                         after.peak <= kShareWorthMostTime * before.peak;
  const bool is_first = before.peak == whole.peak;
  return saving >= kLeastSaving && outweighs &&
         (is_first || slowdown <= kSlightSlowdown ||
          after.peak <= kShareWorthMoreLoops * before.peak);
}

// A result that is large fills the first phase either way, and is then still
// there in the later ones.
bool IsSmaller(const Priced& a, const Priced& b) {
  auto total = [](const Priced& priced) {
    return std::reduce(priced.peak.begin(), priced.peak.end());
  };
  return a.Footprint() < b.Footprint() ||
         (total(a) < total(b) &&
          std::ranges::max(*a.held) <= std::ranges::max(*b.held) + kLeastBytes);
}

using ChooseFn = absl::FunctionRef<Priced(const RegionCost&)>;

// Chunks the regions in groups of about one size, largest first: with a hundred
// equal layers, no single one saves anything. Visits the ledger after each.
void ChunkByGroups(const Costs& costs, double least_bytes, ChooseFn choose,
                   absl::FunctionRef<void(const Ledger&)> visit) {
  Ledger trial(costs);
  const std::vector<size_t> order = trial.order();
  for (size_t next = 0; next < order.size();) {
    const double largest = trial.region(order[next]).largest_bytes;
    if (largest < least_bytes) break;
    for (; next < order.size() &&
           trial.region(order[next]).largest_bytes * 2 > largest;
         ++next) {
      Priced chunked = choose(trial.region(order[next]));
      if (IsSmaller(chunked, trial.chosen(order[next])))
        trial.Choose(order[next], std::move(chunked));
    }
    visit(trial);
  }
}

Plan PlanByGroups(const Costs& costs, double least_bytes, Judge pays,
                  ChooseFn choose) {
  Ledger best(costs);
  const Plan whole = best.ToPlan();
  ChunkByGroups(costs, least_bytes, choose, [&](const Ledger& trial) {
    if (pays(whole, best.ToPlan(), trial.ToPlan())) best = trial;
  });
  UnchunkWhatFits(best, best.peak());
  return best.ToPlan();
}

}  // namespace

Plan PlanForBudget(const Costs& costs, double bytes) {
  Ledger ledger(costs);
  Plan whole = ledger.ToPlan();
  if (whole.peak <= bytes) return whole;
  for (const size_t index : ledger.order()) {
    std::vector<size_t> ways(ledger.region(index).ways.size());
    std::iota(ways.begin(), ways.end(), 0);
    ledger.Choose(index,
                  Smallest(Ladder(ledger.region(index), ways, 2), /*tie=*/1));
  }
  if (ledger.peak() >= whole.peak) return whole;
  const double limit =
      ledger.peak() <= bytes ? bytes : ledger.peak() * kPeakTie;
  // Room goes first to leaving the steep end of each curve, then to saving
  // recomputation, and only then to chunks that are larger still.
  SpeedUp(ledger, limit, 2 * kEnoughChunks);
  UnchunkWhatFits(ledger, limit);
  SpeedUp(ledger, limit, 2);
  return ledger.ToPlan();
}

Plan PlanForCount(const Costs& costs, int64_t count) {
  return PlanByGroups(costs, 0, SavesEnough, [&](const RegionCost& region) {
    return WithCount(region, count);
  });
}

// With few rows, so many chunks are too thin to pay. Fewer may still save a
// good part.
Plan PlanByDefault(const Costs& costs) {
  Plan whole = Ledger(costs).ToPlan();
  auto pays = [&](const Plan&, const Plan& before, const Plan& after) {
    return after.seconds * costs.doubt <= kMostTime * whole.seconds &&
           IsWorthItsTime(whole, before, after);
  };
  for (int64_t count = kEnoughChunks; count > 1; count /= 2) {
    Plan plan = PlanByGroups(
        costs, kLeastBytes, pays,
        [&](const RegionCost& region) { return AtTheKnee(region, count); });
    if (plan.peak <
        whole.peak * (count == kEnoughChunks ? 1 : 1 - kLeastSavingOfFewChunks))
      return plan;
  }
  return whole;
}

std::vector<Plan> PlansToBuildOn(const Costs& costs) {
  std::vector<Plan> plans = {Ledger(costs).ToPlan()};
  auto add = [&](const Plan& plan) {
    if (std::ranges::count(plans, plan.choices, &Plan::choices) == 0)
      plans.push_back(plan);
  };
  for (const int64_t count : {kEnoughChunks, kEnoughChunks * kThinner}) {
    int groups = 0;
    ChunkByGroups(
        costs, kLeastBytes,
        [&](const RegionCost& region) { return AtTheKnee(region, count); },
        [&](const Ledger& ledger) {
          if (++groups <= kMostGroupsToBuildOn) add(ledger.ToPlan());
        });
  }
  add(PlanForBudget(costs, 0));
  std::ranges::stable_sort(plans, {}, &Plan::seconds);
  return plans;
}

}  // namespace autochunk
