#include "chunker/report/describe.h"

#include <algorithm>

#include "base/bytes.h"
#include "chunker/report/memory_summary.h"
#include "chunker/report/remarks.h"
#include "chunker/report/words.h"
#include "graph/tiles.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

constexpr int kMaxCurvePoints = 10;

RegionReport DescribeRegion(const Analysis& analysis, int region,
                            const Way& way, const Choice& choice,
                            const Context& context) {
  RegionReport report{
      DescribeValue(analysis.regions.list[region].seed, context),
      {},
      way.factors_tangent};
  const std::vector<const Node*>& inputs = analysis.excerpts[region].inputs;
  for (size_t i = 0; i < way.stages.size(); ++i) {
    const Stage& stage = way.stages[i];
    const int64_t extent = stage.extent.Evaluate(context.sizes).value();
    bool backward = false;
    for (size_t input = 0; input < inputs.size(); ++input) {
      backward |= analysis.phases[region].of_input[input] <= stage.phase &&
                  analysis.is_gradient[inputs[input]];
    }
    report.loops.push_back({stage.largest->type().Brief(), stage.cut.dim,
                            extent, choice.chunk_sizes[i],
                            CeilDiv(extent, choice.chunk_sizes[i]), backward,
                            stage.needed != nullptr});
  }
  const Graph& form = way.staging->graph;
  const NodeMap<bool> is_gradient = Downstream(form, [&](const Node& node) {
    return node.op() == Op::kPlaceholder &&
           analysis.is_gradient[inputs[node.id()]];
  });
  for (const Node* node : form.nodes()) {
    if (!IsTiles(*node)) continue;
    const Tiles tiles = Tiles::Of(*node).value();
    // That is only a guard of the kernel before it.
    if (tiles.updates) continue;
    report.kernels.push_back(
        {ToString({tiles.frame.begin() + (tiles.frame[kBatch] == 1 ? 1 : 0),
                   tiles.frame.end()}),
         is_gradient[node], tiles.stores, !tiles.bounds.empty()});
  }
  return report;
}

// Plans that other budgets would give, from the largest peak to the smallest.
std::vector<CurvePoint> Curve(Frontier& frontier, int64_t unchunked_peak) {
  const Plan whole = Ledger(frontier.costs()).ToPlan();
  std::vector<CurvePoint> curve = {{unchunked_peak, 1}};
  for (double peak = whole.peak; std::ssize(curve) < kMaxCurvePoints;) {
    const Plan plan = frontier.Within(peak * 0.6);
    if (plan.peak >= peak * 0.95) break;
    peak = plan.peak;
    curve.push_back({SaturatedBytes(peak), plan.seconds / whole.seconds,
                     std::ranges::count_if(
                         plan.choices,
                         [](const Choice& choice) { return choice.way != 0; }),
                     SaturatedBytes(plan.recomputed_bytes)});
  }
  return curve;
}

}  // namespace

void DescribeOutcome(const Analysis& analysis,
                     const std::vector<Candidates>& candidates,
                     Frontier& frontier, const Goal& goal,
                     const Outcome& outcome, PeakIfFixed peak_if_fixed,
                     const Options& options, const Context& context,
                     Report& report) {
  report.peak_after = SaturatedBytes(outcome.memory.peak);
  report.after = DescribeMemory(outcome.graph ? *outcome.graph : analysis.graph,
                                outcome.memory);
  report.curve = Curve(frontier, SaturatedBytes(goal.unchunked_peak));
  for (int region = 0; region < std::ssize(candidates); ++region) {
    const Choice& choice = outcome.choices[region];
    if (choice.way != 0)
      report.regions.push_back(
          DescribeRegion(analysis, region, candidates[region].ways[choice.way],
                         choice, context));
  }
  report.recomputed = KindsOfValues(outcome.recomputed);
  report.remarks = RemarksOn(analysis, candidates, outcome, goal.budget,
                             peak_if_fixed, options, context);
  if (report.regions.empty() && report.masks.empty() && report.remarks.empty())
    report.remarks.push_back(
        {"nothing-large", "no value is larger than those it is computed from"});
}

}  // namespace autochunk
