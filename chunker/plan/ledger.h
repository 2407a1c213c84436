// The planner's arithmetic: what a set of choices costs. It prefers none.

#ifndef AUTOCHUNK_CHUNKER_PLAN_LEDGER_H_
#define AUTOCHUNK_CHUNKER_PLAN_LEDGER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "chunker/cost/costs.h"

namespace autochunk {

struct Choice {
  size_t way = 0;                    // 0 leaves the region alone.
  std::vector<int64_t> chunk_sizes;  // For each of its loops.

  bool operator==(const Choice&) const = default;
};

struct Plan {
  std::vector<Choice> choices;  // By region.
  double peak = 0;
  double seconds = 0;
  // If set, saved values are recomputed instead until the peak is this.
  std::optional<double> recomputes_to;
  double recomputed_bytes = 0;
};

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

double LoopBytes(const LoopCost& loop, int64_t size);
double LoopSeconds(const LoopCost& loop, int64_t size);
Priced Price(const RegionCost& region, Choice choice);

// The memory over time under a set of choices.
class Ledger {
 public:
  // With every region left alone.
  explicit Ledger(const Costs& costs);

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

  Room RoomFor(size_t index, double limit) const;

  Plan ToPlan() const {
    Plan plan{{}, peak(), seconds()};
    for (const Priced& priced : chosen_) plan.choices.push_back(priced.choice);
    return plan;
  }

 private:
  void Apply(size_t index, double sign);

  const Costs* costs_;
  std::vector<double> usage_;
  std::vector<Priced> chosen_;
  std::vector<size_t> order_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_LEDGER_H_
