// Finds a graph's regions, plans them, and carries out the plan.

#ifndef AUTOCHUNK_CHUNKER_PASS_H_
#define AUTOCHUNK_CHUNKER_PASS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "chunker/candidates.h"
#include "chunker/chunker.h"
#include "chunker/memory.h"
#include "chunker/planner.h"
#include "chunker/rewriter.h"
#include "chunker/survey.h"
#include "chunker/working_copy.h"

namespace autochunk {

// A plan, carried out.
struct Outcome {
  Plan plan;
  std::vector<std::optional<Rewrite>> rewrites;  // By region.
  std::optional<Graph> graph;                    // None if nothing was chunked.
  MemoryProfile memory;
};

class Pass {
 public:
  // Keeps references to the first three.
  Pass(const Graph& graph, const Options& options, const Context& context,
       MemoryProfile unchunked);

  const Survey& survey() const { return survey_; }
  const std::vector<Candidates>& candidates() const { return candidates_; }

  absl::StatusOr<Outcome> Decide(std::optional<int64_t> budget) const;

  // Plans that other budgets would give, from the largest peak to the smallest.
  std::vector<CurvePoint> Curve() const;

  // Adds each rewritten region, before and after. `copy` has the graph.
  absl::Status AddPairs(const Outcome& outcome, const WorkingCopy& copy,
                        std::vector<internal::RegionPair>& pairs) const;

 private:
  absl::StatusOr<Outcome> Choose(std::optional<int64_t> budget) const;
  // The plan carried out, unless that would raise the peak.
  absl::StatusOr<Outcome> Try(Plan plan) const;
  absl::StatusOr<Outcome> CarryOut(Plan plan, const Context& context) const;
  // For the backends below chunking.
  absl::StatusOr<Outcome> RewriteWithoutLoops() const;
  absl::Status Assemble(Outcome& outcome, const Context& context) const;
  SymInt ChunkSize(const Stage& stage, int64_t planned,
                   const Context& context) const;
  absl::StatusOr<Graph> Finish(Graph graph, const Context& context) const;

  const Options& options_;
  const Context& context_;
  Survey survey_;
  MemoryProfile unchunked_;
  std::vector<Candidates> candidates_;
  Costs costs_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PASS_H_
