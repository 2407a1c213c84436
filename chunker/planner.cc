#include "chunker/planner.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "base/bytes.h"

namespace autochunk {
namespace {

// The knee: how much slower than the fastest chunked plan, where "chunked"
// means in at least so many chunks.
constexpr double kKneeSlowdown = 1.05;
constexpr int64_t kKneeChunks = 8;
// Peaks within this ratio are a tie, which goes to speed.
constexpr double kPeakTie = 1.03;
// Without a budget, a group of regions must save this share of the peak, and
// a share this many times larger than that of the time it adds.
constexpr double kLeastSaving = 0.1;
constexpr double kSavingOverSlowdown = 2;
// With fewer chunks than the knee has, this share.
constexpr double kLeastSavingOfFew = 0.2;
// Nor is a region worth a loop if its largest value is smaller than this.
constexpr double kLeastBytes = 1 << 20;
// Under a budget, plans within this ratio of time are a tie, which goes to the
// smaller: room to spare is worth more.
constexpr double kTimeTie = 1.01;
// The tile that matrix kernels work in.
constexpr int64_t kAlignedRows = 128;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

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

double Bytes(const LoopCost& loop, int64_t size) {
  return loop.bytes + loop.bytes_per_step * static_cast<double>(size);
}

double Seconds(const LoopCost& loop, int64_t size) {
  const auto count = static_cast<double>(CeilDiv(loop.extent, size));
  return std::max(loop.seconds_per_chunk * count +
                      loop.seconds_per_step * static_cast<double>(loop.extent),
                  loop.least_seconds_per_chunk * count);
}

// The fastest size for `count` or more chunks that takes at most `bytes`.
int64_t SizeWithin(const LoopCost& loop, int64_t count, double bytes) {
  auto next = [](int64_t from) { return from + 1 + from / 16; };
  while (count < loop.extent && Bytes(loop, AlignedSize(loop, count)) > bytes)
    count = next(count);
  const double limit = kTimeTie * Seconds(loop, AlignedSize(loop, count));
  while (count < loop.extent &&
         Seconds(loop, AlignedSize(loop, next(count))) <= limit)
    count = next(count);
  return AlignedSize(loop, count);
}

int64_t LongestExtent(const WayCost& way) {
  int64_t longest = 1;
  for (const LoopCost& loop : way.loops)
    longest = std::max(longest, loop.extent);
  return longest;
}

int64_t ShortestExtent(const WayCost& way) {
  return std::ranges::min(way.loops, {}, &LoopCost::extent).extent;
}

// A choice with what it costs.
struct Priced {
  Choice choice;
  std::vector<double> peak;  // By phase.
  const std::vector<double>* held = nullptr;
  double seconds = 0;

  // Memory that is held between phases weighs on other regions too.
  double Footprint() const {
    return std::ranges::max(peak) + std::ranges::max(*held) / 2;
  }
};

Priced Price(const RegionCost& region, Choice choice) {
  const WayCost& way = region.ways[choice.way];
  Priced priced{std::move(choice), way.peak, &way.held, way.seconds};
  for (size_t i = 0; i < way.loops.size(); ++i) {
    const LoopCost& loop = way.loops[i];
    const int64_t size = priced.choice.chunk_sizes[i];
    priced.peak[loop.phase] =
        std::max(priced.peak[loop.phase], Bytes(loop, size));
    priced.seconds += Seconds(loop, size);
  }
  return priced;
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

Priced AtKnee(const RegionCost& region, int64_t least_count) {
  std::vector<Priced> options =
      Ladder(region, RoomyWays(region, least_count), least_count);
  const double fastest =
      std::ranges::min(options, {}, &Priced::seconds).seconds;
  std::erase_if(options, [&](const Priced& option) {
    return option.seconds > fastest * kKneeSlowdown;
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
  return Smallest(std::move(options), /*tie=*/2);
}

// The memory over time under a set of choices.
class Ledger {
 public:
  explicit Ledger(const Costs& costs)
      : costs_(&costs), usage_(costs.timeline), chosen_(costs.regions.size()) {
    for (size_t index = 0; index < chosen_.size(); ++index) {
      if (costs.regions[index].ways.empty()) continue;
      order_.push_back(index);
      chosen_[index] = Price(region(index), {});
      Apply(index, 1);
    }
    std::ranges::stable_sort(order_, std::greater<>(), [&](size_t index) {
      return region(index).largest_bytes;
    });
  }

  // The regions that can be chunked, largest first.
  const std::vector<size_t>& order() const { return order_; }
  const RegionCost& region(size_t index) const {
    return costs_->regions[index];
  }
  const Priced& chosen(size_t index) const { return chosen_[index]; }
  double peak() const { return std::ranges::max(usage_); }

  double seconds() const {
    double total = costs_->other_seconds;
    for (const size_t index : order_) total += chosen_[index].seconds;
    return total;
  }

  void Choose(size_t index, Priced priced) {
    Apply(index, -1);
    chosen_[index] = std::move(priced);
    Apply(index, 1);
  }

  // What one region may use without the total passing `limit`.
  struct Room {
    std::vector<double> peak;
    std::vector<double> held;

    bool Admits(const Priced& priced) const {
      return std::ranges::equal(priced.peak, peak, std::less_equal<>()) &&
             std::ranges::equal(*priced.held, held, std::less_equal<>());
    }
  };

  Room RoomFor(size_t index, double limit) const {
    const std::vector<int>& slots = region(index).slots;
    const Priced& own = chosen_[index];
    Room room{{}, std::vector<double>(slots.size(), kInfinity)};
    for (size_t phase = 0; phase < slots.size(); ++phase) {
      room.peak.push_back(limit - usage_[slots[phase]] + own.peak[phase]);
      if (phase + 1 == slots.size()) break;
      const double between = *std::max_element(
          usage_.begin() + slots[phase] + 1, usage_.begin() + slots[phase + 1]);
      room.held[phase] = limit - between + (*own.held)[phase];
    }
    return room;
  }

  Plan ToPlan() const {
    Plan plan{{}, peak(), seconds()};
    for (const Priced& priced : chosen_) plan.choices.push_back(priced.choice);
    return plan;
  }

 private:
  void Apply(size_t index, double sign) {
    const std::vector<int>& slots = region(index).slots;
    for (size_t phase = 0; phase < slots.size(); ++phase) {
      usage_[slots[phase]] += sign * chosen_[index].peak[phase];
      if (phase + 1 == slots.size()) break;
      const double held = sign * (*chosen_[index].held)[phase];
      for (int slot = slots[phase] + 1; slot < slots[phase + 1]; ++slot)
        usage_[slot] += held;
    }
  }

  const Costs* costs_;
  std::vector<double> usage_;
  std::vector<Priced> chosen_;
  std::vector<size_t> order_;
};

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

// Tries the regions in groups of about one size, largest first: with a hundred
// equal layers, no single one saves anything.
Plan PlanByGroups(const Costs& costs,
                  const std::function<Priced(const RegionCost&)>& choose,
                  bool minds_time) {
  Ledger trial(costs);
  Ledger best = trial;
  const double whole_peak = trial.peak();
  const double whole_seconds = trial.seconds();
  bool any = false;
  const std::vector<size_t> order = trial.order();
  for (size_t next = 0; next < order.size();) {
    const double largest = trial.region(order[next]).largest_bytes;
    if (minds_time && largest < kLeastBytes) break;
    for (; next < order.size() &&
           trial.region(order[next]).largest_bytes * 2 > largest;
         ++next) {
      const RegionCost& region = trial.region(order[next]);
      Priced chunked = choose(region);
      if (chunked.Footprint() < trial.chosen(order[next]).Footprint())
        trial.Choose(order[next], std::move(chunked));
    }
    const double saving = (best.peak() - trial.peak()) / whole_peak;
    const double slowdown = (trial.seconds() - best.seconds()) / whole_seconds;
    const bool is_cheap = !any || slowdown <= kKneeSlowdown - 1 ||
                          2 * trial.peak() <= best.peak();
    const bool outweighs = saving >= kSavingOverSlowdown * slowdown ||
                           (4 * trial.peak() <= best.peak() && slowdown <= 1);
    const bool pays = minds_time
                          ? saving >= kLeastSaving && outweighs && is_cheap
                          : saving > (any ? kLeastSaving : 0);
    if (!pays) continue;
    best = trial;
    any = true;
  }
  UnchunkWhatFits(best, best.peak());
  return best.ToPlan();
}

}  // namespace

Plan PlanUnchunked(const Costs& costs) { return Ledger(costs).ToPlan(); }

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
  SpeedUp(ledger, limit, 2 * kKneeChunks);
  UnchunkWhatFits(ledger, limit);
  SpeedUp(ledger, limit, 2);
  return ledger.ToPlan();
}

Plan PlanForCount(const Costs& costs, int64_t count) {
  return PlanByGroups(
      costs, [&](const RegionCost& region) { return WithCount(region, count); },
      /*minds_time=*/false);
}

Plan PlanAtKnee(const Costs& costs) {
  // With few rows, so many chunks are too thin to pay. Fewer may still save a
  // good part.
  Plan whole = PlanUnchunked(costs);
  for (int64_t count = kKneeChunks; count > 1; count /= 2) {
    Plan plan = PlanByGroups(
        costs, [&](const RegionCost& region) { return AtKnee(region, count); },
        /*minds_time=*/true);
    if (plan.peak <
        whole.peak * (count == kKneeChunks ? 1 : 1 - kLeastSavingOfFew))
      return plan;
  }
  return whole;
}

}  // namespace autochunk
