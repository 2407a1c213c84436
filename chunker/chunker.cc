#include "chunker/chunker.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/candidates.h"
#include "chunker/memory.h"
#include "chunker/planner.h"
#include "chunker/prepare.h"
#include "chunker/remarks.h"
#include "chunker/rewriter.h"
#include "chunker/splice.h"
#include "chunker/survey.h"
#include "chunker/unroll.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

// The planner's sums are estimates. If the rewritten graph is over the budget,
// it plans again for that much less, this many times.
constexpr int kMaxAttempts = 4;
constexpr int kMaxCurvePoints = 10;

absl::Status CheckOptions(const Graph& graph, const Options& options) {
  if (options.memory_budget && options.num_chunks)
    return Invalid("give a memory budget or a number of chunks, not both");
  if (options.num_chunks.value_or(1) < 1)
    return Invalid("the number of chunks must be at least 1");
  if (options.rules == nullptr) return Invalid("there are no rules");
  if (options.sizes.empty()) return absl::OkStatus();
  std::set<std::string> symbols;
  for (const Node* node : graph.nodes()) node->type().CollectSymbols(symbols);
  for (const auto& [name, size] : options.sizes) {
    if (!symbols.contains(name))
      return Invalid("the graph has no size `", name, "`; it has ",
                     symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
    if (size < 1) return Invalid("the size `", name, "` must be at least 1");
  }
  return absl::OkStatus();
}

// A plan, carried out.
struct Outcome {
  Plan plan;
  std::vector<std::optional<Rewrite>> rewrites;  // By region.
  std::optional<Graph> graph;                    // None if nothing was chunked.
  MemoryProfile memory;
};

class Pass {
 public:
  Pass(const Graph& graph, const Options& options, const Context& context,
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

  absl::StatusOr<Outcome> Decide(std::optional<int64_t> budget) const {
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

  void Describe(const Outcome& outcome, std::optional<int64_t> budget,
                Report& report) const {
    report.peak_after = SaturatedBytes(outcome.memory.peak);
    for (int region = 0; region < std::ssize(candidates_); ++region) {
      const Choice& choice = outcome.plan.choices[region];
      if (choice.way != 0)
        report.regions.push_back(DescribeRegion(
            survey_, region, candidates_[region].ways[choice.way], choice,
            context_));
    }
    if (budget && report.peak_after > *budget)
      report.remarks.push_back(RemarkOnUnmetBudget(*budget, outcome.memory));
    if (std::optional<Remark> remark =
            RemarkOnUnknownSizes(survey_.graph, context_))
      report.remarks.push_back(*std::move(remark));
    for (Remark& remark :
         RemarksOnWholeValues(survey_, candidates_, outcome.plan,
                              budget.has_value(), context_)) {
      report.remarks.push_back(std::move(remark));
    }
    if (report.regions.empty() && report.remarks.empty()) {
      report.remarks.push_back(
          {"nothing-large",
           "no value is larger than those it is computed from"});
    }
    report.curve = Curve();
  }

  absl::Status AddPairs(Outcome& outcome,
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

 private:
  // With symbolic sizes, a budget fixes the elements in a chunk, and anything
  // else the number of chunks.
  SymInt ChunkSize(const Stage& stage, int64_t planned) const {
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

  absl::StatusOr<Graph> Finish(Graph graph) const {
    if (options_.unroll) return Unroll(graph, context_);
    return graph;
  }

  absl::StatusOr<Outcome> CarryOut(Plan plan) const {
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

  std::vector<CurvePoint> Curve() const {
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

  const Options& options_;
  const Context& context_;
  Survey survey_;
  MemoryProfile unchunked_;
  std::vector<Candidates> candidates_;
  Costs costs_;
};

}  // namespace

absl::StatusOr<Report> internal::ChunkGraph(Graph& graph,
                                            const Options& options,
                                            std::vector<RegionPair>* pairs) {
  AC_RETURN_IF_ERROR(Verify(graph));
  AC_RETURN_IF_ERROR(CheckOptions(graph, options));
  const Context context{*options.rules, options.sizes, options.memory_model};
  MemoryProfile memory = ProfileMemory(graph, context);
  Report report{.peak_before = SaturatedBytes(memory.peak)};
  std::optional<int64_t> budget;
  if (options.memory_budget)
    budget = options.memory_budget->Resolve(report.peak_before);

  const bool drops = !options.drop_outputs.empty();
  std::optional<Graph> prepared;
  if (drops || HasSizeQueries(graph)) {
    prepared = graph.Clone();
    if (drops) {
      AC_RETURN_IF_ERROR(DropOutputs(*prepared, options.drop_outputs));
    }
    ResolveSizeQueries(*prepared);
    memory = ProfileMemory(*prepared, context);
  }

  const Pass pass(prepared ? *prepared : graph, options, context,
                  std::move(memory));
  AC_ASSIGN_OR_RETURN(Outcome outcome, pass.Decide(budget));
  pass.Describe(outcome, budget, report);
  if (pairs != nullptr) {
    AC_RETURN_IF_ERROR(pass.AddPairs(outcome, *pairs));
  }
  if (outcome.graph) {
    graph = *std::move(outcome.graph);
  } else if (drops && prepared) {
    graph = *std::move(prepared);
  }
  return report;
}

absl::StatusOr<Report> ChunkGraph(Graph& graph, const Options& options) {
  return internal::ChunkGraph(graph, options, nullptr);
}

}  // namespace autochunk
