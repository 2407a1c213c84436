// The fastest plan for any peak, where chunking and recomputing both have a
// part. Each lowers what the other cannot: recomputing leaves a large value
// whole, and chunking leaves what is saved around it.

#ifndef AUTOCHUNK_CHUNKER_PLAN_FRONTIER_H_
#define AUTOCHUNK_CHUNKER_PLAN_FRONTIER_H_

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "chunker/plan/ledger.h"

namespace autochunk {

class Frontier {
 public:
  // What recomputing more and more does to a plan that only chunks, starting
  // with nothing. Any point between two steps can be had too.
  using StepsFn = std::function<std::vector<RecomputeStep>(const Plan&)>;

  // Keeps a reference to `costs`. Without `steps_of`, nothing is recomputed.
  explicit Frontier(const Costs& costs, StepsFn steps_of = nullptr)
      : costs_(costs), steps_of_(std::move(steps_of)) {}

  const Costs& costs() const { return costs_; }

  // The fastest plan that stays within `bytes`, or else the smallest.
  Plan Within(double bytes);

 private:
  struct Base {
    Plan plan;
    std::optional<std::vector<RecomputeStep>> steps;  // Once they are needed.
  };

  const Costs& costs_;
  StepsFn steps_of_;
  std::vector<Base> bases_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_FRONTIER_H_
