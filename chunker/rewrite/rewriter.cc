#include "chunker/rewrite/rewriter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/loops/splice.h"
#include "chunker/recompute/recomputer.h"
#include "chunker/rewrite/unroll.h"
#include "chunker/stages/exact_repeats.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

const Subsystem kCopies(Backend::kTranslation, "copies",
                        Subsystem::Kind::kCounted,
                        "takes one region out and puts it back");
const Subsystem kRegions(Backend::kChunking, "regions",
                         Subsystem::Kind::kCounted,
                         "turns one region into loops");
const Subsystem kAlignedChunks(Backend::kChunking, "aligned_chunks",
                               Subsystem::Kind::kConfig,
                               "chunks are even in size rather than aligned");
const Subsystem kRecompute(Backend::kChunking, "recompute",
                           Subsystem::Kind::kSwitch,
                           "recomputes saved values to meet a budget");
const Subsystem kUnroll(Backend::kTidying, "unroll", Subsystem::Kind::kSwitch,
                        "expands loops into plain ATen");

// By region; null for one that stays as it is.
std::vector<const Replacement*> ReplacementsOf(const Outcome& outcome) {
  std::vector<const Replacement*> all;
  for (const std::optional<Replacement>& each : outcome.replacements)
    all.push_back(each ? &*each : nullptr);
  return all;
}

absl::StatusOr<Graph> ForTarget(Graph graph, const Context& context) {
  if (context.target.unrolls && context.Allows(kUnroll))
    return Unroll(graph, context);
  return graph;
}

}  // namespace

absl::StatusOr<double> Rewriter::ExactPeak(const Plan& plan) {
  trial_.reset();
  tried_ = plan;
  AC_ASSIGN_OR_RETURN(trial_, Build(plan, context_.AllOn()));
  return trial_->memory.PeakWith(context_.reserve);
}

std::vector<RecomputeStep> Rewriter::RecomputeSteps(const Plan& plan) const {
  const Context context = context_.AllOn();
  const absl::StatusOr<Outcome> outcome = Build(plan, context);
  if (!outcome.ok()) return {};
  return Recomputer(outcome->graph ? *outcome->graph : analysis_.graph, context)
      .Lower(0);
}

absl::StatusOr<Outcome> Rewriter::CarryOut(const Plan& plan) {
  std::optional<Outcome> trial = std::exchange(trial_, std::nullopt);
  if (trial && tried_.choices == plan.choices &&
      tried_.recomputes_to == plan.recomputes_to &&
      context_.switchboard == nullptr)
    return *std::move(trial);
  return Build(plan, context_);
}

absl::Status Rewriter::AddPairs(const Outcome& outcome,
                                const ExpandedGraph& expanded,
                                std::vector<RegionPair>& pairs) const {
  if (!outcome.graph) return absl::OkStatus();
  const Spliced spliced = Splice(analysis_, ReplacementsOf(outcome), context_);
  for (int region = 0; region < std::ssize(outcome.replacements); ++region) {
    if (!outcome.replacements[region]) continue;
    RegionPair& pair =
        pairs.emplace_back(CutOutRegion(analysis_, spliced, region, expanded));
    AC_ASSIGN_OR_RETURN(pair.after, ForTarget(std::move(pair.after), context_));
  }
  return absl::OkStatus();
}

absl::StatusOr<Outcome> Rewriter::Build(const Plan& plan,
                                        const Context& context) const {
  Outcome outcome{plan.choices,
                  std::vector<std::optional<Replacement>>(candidates_.size())};
  // In the order of the program, which is how people count them.
  std::vector<int> order(candidates_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int region) {
    return analysis_.regions.position[analysis_.regions.list[region].seed];
  });
  for (const int region : order)
    outcome.replacements[region] =
        Replace(region, outcome.choices[region], context);

  const std::vector<const Replacement*> replacements = ReplacementsOf(outcome);
  if (std::ranges::count(replacements, nullptr) < std::ssize(replacements)) {
    AC_ASSIGN_OR_RETURN(
        outcome.graph,
        ForTarget(Splice(analysis_, replacements, context).graph, context));
  }
  if (plan.recomputes_to && context.Reaches(Backend::kChunking) &&
      context.Allows(kRecompute)) {
    Recomputer recomputer(outcome.graph ? *outcome.graph : analysis_.graph,
                          context);
    recomputer.Lower(*plan.recomputes_to);
    for (const Node* node : recomputer.Dropped())
      outcome.recomputed.push_back(DescribeValue(node, context));
    outcome.graph = recomputer.Tagged();
  }
  if (!outcome.graph) {
    outcome.memory = unchunked_;
    return outcome;
  }
  if (const absl::Status status = Verify(*outcome.graph); !status.ok()) {
    return absl::InternalError(
        absl::StrCat("the rewriter made an invalid graph, which is a bug: ",
                     status.message()));
  }
  outcome.memory = ProfileMemory(*outcome.graph, context);
  return outcome;
}

// Also brings `choice` in line with what was done.
std::optional<Replacement> Rewriter::Replace(int region, Choice& choice,
                                             const Context& context) const {
  const Node* seed = analysis_.regions.list[region].seed;
  auto build = [&](const Staging& form, const std::vector<Stage>& stages,
                   const std::vector<SymInt>& sizes) {
    return BuildLoops(form, stages, sizes, analysis_.phases[region],
                      analysis_.boundaries[region], context);
  };
  if (!context.Reaches(Backend::kChunking)) {
    choice = {};
    if (!analysis_.IsMovable(region) || !context.Allows(kCopies, seed))
      return std::nullopt;
    return build({context.Reaches(Backend::kCanonicalize)
                      ? FullyRewritten(analysis_, region, context)
                      : analysis_.excerpts[region].graph.Clone()},
                 {}, {});
  }
  if (choice.way == 0 || !context.Allows(kRegions, seed)) {
    choice = {};
    return std::nullopt;
  }
  const Way& way = candidates_[region].ways[choice.way];
  EqualiseRepeats(way.stages, choice.chunk_sizes);
  std::vector<SymInt> sizes;
  for (size_t i = 0; i < way.stages.size(); ++i)
    sizes.push_back(ChunkSize(way.stages[i], choice.chunk_sizes[i], context));
  EqualiseRepeats(way.stages, sizes);
  // Where a formula is too long to write, the planned sizes are right too.
  if (std::ranges::any_of(sizes, &SymInt::overflowed))
    sizes.assign(choice.chunk_sizes.begin(), choice.chunk_sizes.end());
  return build(*way.staging, way.stages, sizes);
}

// With symbolic sizes, a budget fixes the elements in a chunk, and anything
// else the number of chunks. A deployed model meets larger inputs with no new
// plan, so there the elements stay unless a number was asked for.
SymInt Rewriter::ChunkSize(const Stage& stage, int64_t planned,
                           const Context& context) const {
  const int64_t extent = stage.extent.Evaluate(context.sizes).value();
  if (!options_.num_chunks && !context.Allows(kAlignedChunks))
    planned = CeilDiv(extent, CeilDiv(extent, planned));
  if (options_.memory_budget ||
      (context.target.is_onnx_runtime && !options_.num_chunks)) {
    SymInt per_step = SymInt::Call(
        "FloorDiv", {stage.largest->tensor().numel(), stage.extent});
    if (per_step.overflowed()) return per_step;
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

}  // namespace autochunk
