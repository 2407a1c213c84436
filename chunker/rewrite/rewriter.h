// Carries out a plan. It decides nothing.

#ifndef AUTOCHUNK_CHUNKER_REWRITE_REWRITER_H_
#define AUTOCHUNK_CHUNKER_REWRITE_REWRITER_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "chunker/cost/liveness.h"
#include "chunker/plan/ledger.h"
#include "chunker/report.h"
#include "chunker/rewrite/region_pair.h"
#include "chunker/stages/candidates.h"

namespace autochunk {

// A plan, carried out.
struct Outcome {
  std::vector<Choice> choices;  // By region, as are these:
  std::vector<std::optional<Replacement>> replacements;
  std::optional<Graph> graph;  // None if nothing has changed.
  MemoryProfile memory;
  std::vector<ValueReport> recomputed;
};

class Rewriter {
 public:
  // Keeps references to all.
  Rewriter(const Analysis& analysis, const std::vector<Candidates>& candidates,
           const MemoryProfile& unchunked, const Options& options,
           const Context& context)
      : analysis_(analysis),
        candidates_(candidates),
        unchunked_(unchunked),
        options_(options),
        context_(context) {}

  // Carries the plan out for a trial, with every subsystem on.
  absl::StatusOr<double> ExactPeak(const Plan& plan);

  // For a plan that only chunks. Empty if the plan cannot be carried out.
  std::vector<RecomputeStep> RecomputeSteps(const Plan& plan) const;

  absl::StatusOr<Outcome> CarryOut(const Plan& plan);

  // Adds each rewritten region, before and after.
  absl::Status AddPairs(const Outcome& outcome, const ExpandedGraph& expanded,
                        std::vector<RegionPair>& pairs) const;

 private:
  absl::StatusOr<Outcome> Build(const Plan& plan, const Context& context) const;
  std::optional<Replacement> Replace(int region, Choice& choice,
                                     const Context& context) const;
  SymInt ChunkSize(const Stage& stage, int64_t planned,
                   const Context& context) const;

  const Analysis& analysis_;
  const std::vector<Candidates>& candidates_;
  const MemoryProfile& unchunked_;
  const Options& options_;
  const Context& context_;
  // The last trial, which is mostly that of the chosen plan.
  Plan tried_;
  std::optional<Outcome> trial_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REWRITE_REWRITER_H_
