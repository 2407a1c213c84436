#include "chunker/pass.h"

#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/splice.h"
#include "chunker/unroll.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

// The planner's sums are estimates. If the rewritten graph is over the budget,
// it plans again for that much less, this many times.
constexpr int kMaxAttempts = 4;
constexpr int kMaxCurvePoints = 10;

}  // namespace

Pass::Pass(const Graph& graph, const Options& options, const Context& context,
     MemoryProfile unchunked)
    : options_(options),
      context_(context),
      survey_(graph, context),
      unchunked_(std::move(unchunked)),
      candidates_(survey_.excerpts.size()) {
  for (int region = 0; region < std::ssize(candidates_); ++region) {
    if (survey_.IsMovable(region))
      candidates_[region] = FindCandidates(survey_, region, context);
  }
  costs_ = EstimateCosts(survey_, candidates_, context);
}

absl::StatusOr<Outcome> Pass::Decide(std::optional<int64_t> budget) const {
  if (!budget)
    return CarryOut(options_.num_chunks
                        ? PlanForCount(costs_, *options_.num_chunks)
                        : PlanAtKnee(costs_));
  const auto limit = static_cast<double>(*budget);
  if (unchunked_.peak <= limit) return CarryOut(PlanUnchunked(costs_));
  double target = std::min(limit, PlanUnchunked(costs_).peak - 1);
  for (int attempt = 1;; ++attempt) {
    AC_ASSIGN_OR_RETURN(Outcome outcome,
                        CarryOut(PlanForBudget(costs_, target)));
    if (outcome.memory.peak <= limit || outcome.plan.peak > target ||
        attempt == kMaxAttempts)
      return outcome;
    target = outcome.plan.peak - (outcome.memory.peak - limit);
  }
}

absl::Status Pass::AddPairs(Outcome& outcome,
                      std::vector<internal::RegionPair>& pairs) const {
  for (size_t region = 0; region < outcome.rewrites.size(); ++region) {
    std::optional<Rewrite>& rewrite = outcome.rewrites[region];
    if (!rewrite) continue;
    const Excerpt& excerpt = survey_.excerpts[region];
    AC_ASSIGN_OR_RETURN(const Graph after, Finish(std::move(rewrite->graph)));
    pairs.push_back({survey_.regions.list[region].seed->name(),
                     WithMaskSources(excerpt.graph, excerpt, survey_.regions),
                     WithMaskSources(after, excerpt, survey_.regions)});
  }
  return absl::OkStatus();
}

// With symbolic sizes, a budget fixes the elements in a chunk, and anything
// else the number of chunks.
SymInt Pass::ChunkSize(const Stage& stage, int64_t planned) const {
  if (options_.memory_budget) {
    const SymInt per_step = SymInt::Call(
        "FloorDiv", {stage.largest->tensor().numel(), stage.extent});
    return SymInt::Call(
        "Max",
        {SymInt::Call(
             "FloorDiv",
             {planned * per_step.Evaluate(context_.sizes).value(), per_step}),
         1});
  }
  if (stage.extent.is_constant()) return planned;
  const int64_t count = options_.num_chunks.value_or(
      CeilDiv(stage.extent.Evaluate(context_.sizes).value(), planned));
  return SymInt::Call("FloorDiv", {stage.extent + (count - 1), count});
}

absl::StatusOr<Graph> Pass::Finish(Graph graph) const {
  if (options_.unroll) return Unroll(graph, context_);
  return graph;
}

absl::StatusOr<Outcome> Pass::CarryOut(Plan plan) const {
  Outcome outcome{std::move(plan),
                  std::vector<std::optional<Rewrite>>(candidates_.size())};
  std::vector<const Rewrite*> rewrites(candidates_.size());
  bool any = false;
  for (size_t region = 0; region < candidates_.size(); ++region) {
    const Choice& choice = outcome.plan.choices[region];
    if (choice.way == 0) continue;
    const Way& way = candidates_[region].ways[choice.way];
    std::vector<SymInt> sizes;
    for (size_t i = 0; i < way.stages.size(); ++i)
      sizes.push_back(ChunkSize(way.stages[i], choice.chunk_sizes[i]));
    rewrites[region] = &outcome.rewrites[region].emplace(RewriteStages(
        *way.staging, way.stages, sizes, survey_.phases[region], context_));
    any = true;
  }
  if (any) {
    AC_ASSIGN_OR_RETURN(Graph graph,
                        Finish(Splice(survey_, rewrites, context_).graph));
    if (const absl::Status status = Verify(graph); !status.ok()) {
      return absl::InternalError(
          absl::StrCat("the rewriter made an invalid graph, which is a bug: ",
                       status.message()));
    }
    outcome.memory = ProfileMemory(graph, context_);
    outcome.graph = std::move(graph);
    if (outcome.memory.peak < unchunked_.peak) return outcome;
  }
  // No plan raises the peak.
  outcome.plan.choices.assign(candidates_.size(), {});
  return Outcome{std::move(outcome.plan), {}, std::nullopt, unchunked_};
}

std::vector<CurvePoint> Pass::Curve() const {
  const Plan whole = PlanUnchunked(costs_);
  std::vector<CurvePoint> curve = {{SaturatedBytes(unchunked_.peak), 1}};
  for (double peak = whole.peak; std::ssize(curve) < kMaxCurvePoints;) {
    const Plan plan = PlanForBudget(costs_, peak * 0.6);
    if (plan.peak >= peak * 0.95) break;
    peak = plan.peak;
    curve.push_back({SaturatedBytes(peak), plan.seconds / whole.seconds});
  }
  return curve;
}

}  // namespace autochunk
