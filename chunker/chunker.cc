#include "chunker/chunker.h"

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/cost/pricing.h"
#include "chunker/masks/masks.h"
#include "chunker/pass.h"
#include "chunker/prepare/drop_outputs.h"
#include "chunker/report/describe.h"
#include "chunker/report/memory_summary.h"
#include "chunker/report/remarks.h"
#include "chunker/rewrite/unroll.h"
#include "chunker/tiles/tiler.h"
#include "graph/loop.h"
#include "graph/tiles.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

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
  for (const Node* node : graph.nodes()) {
    const TensorType* type = node->type().tensor();
    if (type != nullptr &&
        (type->numel().Substitute(options.sizes) * ItemSize(type->dtype))
            .overflowed())
      return Invalid("at these sizes, `", node->name(), "` (",
                     node->type().Brief(),
                     ") has more bytes than 64 bits can count");
  }
  return absl::OkStatus();
}

// None if no size has a typical value, as in the run that this makes.
std::optional<int64_t> PeakAtFixedSizes(const Graph& graph, Options options,
                                        const Target& target) {
  if (options.sizes.empty()) return std::nullopt;
  Graph fixed = graph.Clone(std::exchange(options.sizes, {}));
  options.least_sizes.clear();
  options.switchboard = nullptr;
  const absl::StatusOr<Report> report = RunPass(fixed, options, target);
  return report.ok() ? std::optional(report->peak_after) : std::nullopt;
}

}  // namespace

// Each step is a folder. docs/how-it-works.md follows one graph through them.
absl::StatusOr<Report> RunPass(Graph& graph, const Options& options,
                               const Target& target,
                               std::vector<RegionPair>* pairs) {
  AC_RETURN_IF_ERROR(CheckOptions(graph, options));
  const Context context = Context::For(options, target);
  const bool had_loops = std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return Iterates(*node); });
  const bool drops = !options.drop_outputs.empty();

  // prepare/
  ExpandedGraph expanded(graph, context);
  MemoryProfile unchunked = ProfileMemory(expanded.graph(), context);
  Report report{.peak_before = SaturatedBytes(unchunked.peak),
                .before = DescribeMemory(expanded.graph(), unchunked)};
  if (drops) {
    AC_RETURN_IF_ERROR(DropOutputs(expanded.Editable(), options.drop_outputs,
                                   options.output_names));
  }
  // masks/
  const bool has_masks = HasMasks(expanded.graph(), context);
  if (has_masks) report.masks = RemoveMasks(expanded.Editable(), context);
  const bool is_edited = drops || !report.masks.empty();
  if (drops || has_masks) unchunked = ProfileMemory(expanded.graph(), context);
  Goal goal{.num_chunks = options.num_chunks,
            .preferred_budget = options.preferred_budget,
            .is_keen = drops || options.is_keen,
            .unchunked_peak = unchunked.PeakWith(context.reserve)};
  if (options.memory_budget)
    goal.budget = options.memory_budget->Resolve(report.peak_before);

  std::optional<Graph> result;
  {
    // regions/
    const Analysis analysis(expanded.graph(), context);
    // forms/
    std::vector<RegionForms> forms = FindForms(analysis, context);
    // tiles/
    AddTiledForms(forms, analysis, context);
    // stages/
    const std::vector<Candidates> candidates =
        FindCandidates(analysis, std::move(forms), context);
    // loops/ and cost/
    const Costs costs = EstimateCosts(analysis, candidates, context.AllOn());
    // recompute/ and plan/
    Rewriter rewriter(analysis, candidates, unchunked, options, context);
    Frontier::StepsFn steps_of;
    if (target.recomputes && analysis.is_gradient[analysis.graph.output()])
      steps_of = std::bind_front(&Rewriter::RecomputeSteps, &rewriter);
    Frontier frontier(costs, std::move(steps_of));
    AC_ASSIGN_OR_RETURN(const Plan plan,
                        ChoosePlan(frontier, goal, [&](const Plan& trial) {
                          return rewriter.ExactPeak(trial);
                        }));
    // rewrite/
    AC_ASSIGN_OR_RETURN(Outcome outcome, rewriter.CarryOut(plan));
    if (pairs != nullptr) {
      AC_RETURN_IF_ERROR(rewriter.AddPairs(outcome, expanded, *pairs));
    }
    // report/
    DescribeOutcome(
        analysis, candidates, frontier, goal, outcome,
        [&] { return PeakAtFixedSizes(graph, options, target); }, options,
        context, report);
    expanded.UseOriginalNames(report);
    result = std::move(outcome.graph);
  }

  if (result || is_edited) {
    Graph edited = result ? *std::move(result) : std::move(expanded.Editable());
    graph = std::move(expanded).Restore(std::move(edited));
  }
  if (target.unrolls && had_loops) {
    AC_ASSIGN_OR_RETURN(graph, Unroll(graph, context));
  }
  return report;
}

absl::StatusOr<Report> ChunkGraph(Graph& graph, const Options& options) {
  AC_RETURN_IF_ERROR(Verify(graph));
  return RunPass(graph, options, Target::For(graph, options));
}

}  // namespace autochunk
