#include "chunker/pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/canonicalize.h"
#include "chunker/exact_repeats.h"
#include "chunker/region_pair.h"
#include "chunker/splice.h"
#include "chunker/unroll.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

const Subsystem kCopies(Backend::kTranslation, "copies",
                        Subsystem::Kind::kCounted,
                        "takes one region out and puts it back");
const Subsystem kCandidates(Backend::kChunking, "candidates",
                            Subsystem::Kind::kCounted,
                            "looks for ways to cut one region");
const Subsystem kRegions(Backend::kChunking, "regions",
                         Subsystem::Kind::kCounted,
                         "turns one region into loops");
const Subsystem kAlignedChunks(Backend::kChunking, "aligned_chunks",
                               Subsystem::Kind::kConfig,
                               "chunks are even in size rather than aligned");
const Subsystem kUnroll(Backend::kTidying, "unroll", Subsystem::Kind::kSwitch,
                        "expands loops into plain ATen");

// The planner's sums are estimates. If the rewritten graph is over the budget,
// it plans again for that much less, this many times.
constexpr int kMaxAttempts = 4;
constexpr int kMaxCurvePoints = 10;

// By region; null for one that stays as it is.
std::vector<const Rewrite*> RewritesOf(const Outcome& outcome) {
  std::vector<const Rewrite*> rewrites;
  rewrites.reserve(outcome.rewrites.size());
  for (const std::optional<Rewrite>& rewrite : outcome.rewrites)
    rewrites.push_back(rewrite ? &*rewrite : nullptr);
  return rewrites;
}

}  // namespace

Pass::Pass(const Graph& graph, const Options& options, const Context& context,
           MemoryProfile unchunked)
    : options_(options),
      context_(context),
      survey_(graph, context),
      unchunked_(std::move(unchunked)),
      candidates_(survey_.excerpts.size()) {
  for (int region = 0; region < std::ssize(candidates_); ++region) {
    if (survey_.IsMovable(region) &&
        context.Allows(kCandidates, survey_.regions.list[region].seed))
      candidates_[region] = FindCandidates(survey_, region, context);
  }
  costs_ = EstimateCosts(survey_, candidates_, context.AllOn());
}

absl::StatusOr<Outcome> Pass::Decide(std::optional<int64_t> budget) const {
  if (!context_.Reaches(Backend::kChunking)) return RewriteWithoutLoops();
  absl::StatusOr<Outcome> outcome = Choose(budget);
  if (context_.switchboard == nullptr || !outcome.ok()) return outcome;
  // The same plan, whatever is left of its saving.
  return CarryOut(std::move(outcome->plan), context_);
}

absl::StatusOr<Outcome> Pass::Choose(std::optional<int64_t> budget) const {
  if (!budget)
    return Try(options_.num_chunks ? PlanForCount(costs_, *options_.num_chunks)
                                   : PlanAtKnee(costs_));
  const auto limit = static_cast<double>(*budget);
  if (unchunked_.peak <= limit) return Try(PlanUnchunked(costs_));
  double target = std::min(limit, PlanUnchunked(costs_).peak - 1);
  for (int attempt = 1;; ++attempt) {
    AC_ASSIGN_OR_RETURN(Outcome outcome, Try(PlanForBudget(costs_, target)));
    if (outcome.memory.peak <= limit || outcome.plan.peak > target ||
        attempt == kMaxAttempts)
      return outcome;
    target = outcome.plan.peak - (outcome.memory.peak - limit);
  }
}

absl::Status Pass::AddPairs(const Outcome& outcome, const WorkingCopy& copy,
                            std::vector<internal::RegionPair>& pairs) const {
  if (!outcome.graph) return absl::OkStatus();
  const Spliced spliced = Splice(survey_, RewritesOf(outcome), context_);
  for (int region = 0; region < std::ssize(outcome.rewrites); ++region) {
    if (!outcome.rewrites[region]) continue;
    internal::RegionPair& pair =
        pairs.emplace_back(CutOutRegion(survey_, spliced, region, copy));
    AC_ASSIGN_OR_RETURN(pair.after, Finish(std::move(pair.after), context_));
  }
  return absl::OkStatus();
}

// With symbolic sizes, a budget fixes the elements in a chunk, and anything
// else the number of chunks.
SymInt Pass::ChunkSize(const Stage& stage, int64_t planned,
                       const Context& context) const {
  const int64_t extent = stage.extent.Evaluate(context.sizes).value();
  if (!options_.num_chunks && !context.Allows(kAlignedChunks))
    planned = CeilDiv(extent, CeilDiv(extent, planned));
  if (options_.memory_budget) {
    const SymInt per_step = SymInt::Call(
        "FloorDiv", {stage.largest->tensor().numel(), stage.extent});
    return SymInt::Call(
        "Max",
        {SymInt::Call("FloorDiv",
                      {planned * per_step.Evaluate(context_.sizes).value(),
                       context.bounds.Max(per_step, 1)}),
         1});
  }
  if (stage.extent.is_constant()) return planned;
  const int64_t count = options_.num_chunks.value_or(CeilDiv(extent, planned));
  return context.bounds.Max(
      SymInt::Call("FloorDiv", {stage.extent + (count - 1), count}), 1);
}

absl::StatusOr<Graph> Pass::Finish(Graph graph, const Context& context) const {
  if (options_.unroll && context.Allows(kUnroll)) return Unroll(graph, context);
  return graph;
}

absl::StatusOr<Outcome> Pass::Try(Plan plan) const {
  AC_ASSIGN_OR_RETURN(Outcome outcome,
                      CarryOut(std::move(plan), context_.AllOn()));
  if (outcome.memory.peak < unchunked_.peak) return outcome;
  outcome.plan.choices.assign(candidates_.size(), {});
  return Outcome{std::move(outcome.plan), {}, std::nullopt, unchunked_};
}

absl::StatusOr<Outcome> Pass::CarryOut(Plan plan,
                                       const Context& context) const {
  Outcome outcome{std::move(plan),
                  std::vector<std::optional<Rewrite>>(candidates_.size())};
  // In the order of the program, which is how people count them.
  std::vector<size_t> order(candidates_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t region) {
    return survey_.regions.position[survey_.regions.list[region].seed];
  });
  for (const size_t region : order) {
    Choice& choice = outcome.plan.choices[region];
    if (choice.way == 0 ||
        !context.Allows(kRegions, survey_.regions.list[region].seed)) {
      choice = {};
      continue;
    }
    const Way& way = candidates_[region].ways[choice.way];
    EqualiseRepeats(way.stages, choice.chunk_sizes);
    std::vector<SymInt> sizes;
    sizes.reserve(way.stages.size());
    for (size_t i = 0; i < way.stages.size(); ++i)
      sizes.push_back(ChunkSize(way.stages[i], choice.chunk_sizes[i], context));
    EqualiseRepeats(way.stages, sizes);
    outcome.rewrites[region] =
        RewriteStages(*way.staging, way.stages, sizes, survey_.phases[region],
                      survey_.boundaries[region], context);
  }
  AC_RETURN_IF_ERROR(Assemble(outcome, context));
  return outcome;
}

absl::StatusOr<Outcome> Pass::RewriteWithoutLoops() const {
  Outcome outcome{PlanUnchunked(costs_),
                  std::vector<std::optional<Rewrite>>(candidates_.size())};
  for (int index = 0; index < std::ssize(candidates_); ++index) {
    const Region& region = survey_.regions.list[index];
    if (!survey_.IsMovable(index) || !context_.Allows(kCopies, region.seed))
      continue;
    Staging form{survey_.excerpts[index].graph.Clone()};
    if (context_.Reaches(Backend::kCanonicalize)) {
      Canonicalize(form.graph, region.floor, context_);
      MoveSlices(form.graph, region.floor, survey_.boundaries[index], context_);
    }
    outcome.rewrites[index] =
        RewriteStages(form, {}, {}, survey_.phases[index],
                      survey_.boundaries[index], context_);
  }
  AC_RETURN_IF_ERROR(Assemble(outcome, context_));
  return outcome;
}

absl::Status Pass::Assemble(Outcome& outcome, const Context& context) const {
  const std::vector<const Rewrite*> rewrites = RewritesOf(outcome);
  if (std::ranges::count(rewrites, nullptr) == std::ssize(rewrites)) {
    outcome.memory = unchunked_;
    return absl::OkStatus();
  }
  AC_ASSIGN_OR_RETURN(
      Graph graph, Finish(Splice(survey_, rewrites, context).graph, context));
  if (const absl::Status status = Verify(graph); !status.ok()) {
    return absl::InternalError(
        absl::StrCat("the rewriter made an invalid graph, which is a bug: ",
                     status.message()));
  }
  outcome.memory = ProfileMemory(graph, context);
  outcome.graph = std::move(graph);
  return absl::OkStatus();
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
