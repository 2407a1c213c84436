// A budget is for a call, which may be several graphs, and may come again with
// larger inputs. Each graph is planned by itself, for its part of the budget.

#ifndef AUTOCHUNK_CHUNKER_PLAN_CALL_BUDGET_H_
#define AUTOCHUNK_CHUNKER_PLAN_CALL_BUDGET_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/options.h"
#include "chunker/support/target.h"
#include "graph/graph.h"

namespace autochunk {

// Absent without a budget, and for one that is a share of a graph's peak.
std::optional<int64_t> BytesOfBudget(const Options& options);

// What is known of a graph's call when the graph is compiled.
struct PartOfCall {
  int64_t taken = 0;         // Bytes that the call's other graphs hold.
  bool is_followed = false;  // By further graphs, before backward.
  bool is_frugal = false;    // The call has been over its budget before.
  bool trains = false;
  bool has_dynamic_sizes = false;
};

// Requires a budget in bytes.
Options ForPartOfCall(Options options, const PartOfCall& part);

// As much of the options' reserve as fits beside what a planned graph holds.
int64_t ReserveBeside(const Graph& graph, const Options& options,
                      const Target& target);

// What a planned graph takes at any sizes, for the caller to add up.
struct Bill {
  SymInt peak;
  SymInt held;  // From the end of its forward on.
  // Beyond these it needs another plan; see size_limits.h.
  std::vector<Sizes> limits;
};

// `options` are those of ForPartOfCall.
Bill BillFor(const Graph& graph, const Options& options, const Target& target);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_CALL_BUDGET_H_
