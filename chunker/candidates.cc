#include "chunker/candidates.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "chunker/canonicalize.h"
#include "chunker/factor_tangent.h"
#include "chunker/memory.h"
#include "chunker/rewriter.h"
#include "chunker/splice.h"
#include "chunker/time_model.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// By phase, the bytes of the results that are due by its end.
std::vector<double> ResultBytes(const Rewrite& rewrite, const Phases& phases,
                                const Context& context) {
  std::vector<double> bytes(phases.count);
  absl::flat_hash_set<const Node*> counted;
  const Arguments results = rewrite.graph.results();
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* base = ViewBase(results[i].node());
    if (base->op() == Op::kPlaceholder || !counted.insert(base).second)
      continue;
    for (int phase = phases.of_result[i]; phase < phases.count; ++phase)
      bytes[phase] += static_cast<double>(context.Bytes(base));
  }
  return bytes;
}

WayCost CostOf(const Way& way, const Phases& phases, const Boundary& boundary,
               const Context& context) {
  const Rewrite rewrite = RewriteStages(
      *way.staging, way.stages, std::vector<SymInt>(way.stages.size(), 1),
      phases, boundary, context);
  const MemoryProfile least =
      ProfileMemory(rewrite.graph, context, Chunks::kOneStep);
  const MemoryProfile most =
      way.stages.empty()
          ? least
          : ProfileMemory(rewrite.graph, context, Chunks::kWholeExtent);
  const std::vector<double> results = ResultBytes(rewrite, phases, context);
  auto earlier_results = [&](int phase) {
    return phase == 0 ? 0 : results[phase - 1];
  };

  WayCost cost{std::vector<double>(phases.count),
               std::vector<double>(phases.count),
               SecondsOutsideLoops(rewrite.graph, context)};
  for (const Node* node : rewrite.graph.nodes()) {
    const int phase = rewrite.phase[node];
    if (phase == phases.count) break;
    cost.peak[phase] =
        std::max(cost.peak[phase], least.during[node] - earlier_results(phase));
    std::fill(cost.held.begin() + phase, cost.held.end(),
              std::max(least.after[node] - results[phase], 0.0));
  }
  for (size_t i = 0; i < way.stages.size(); ++i) {
    const Stage& stage = way.stages[i];
    LoopCost& own = cost.loops.emplace_back();
    own.phase = stage.phase;
    own.extent = stage.extent.Evaluate(context.sizes).value();
    own.rows_per_step =
        (stage.cut.outer * stage.cut.inner).Evaluate(context.sizes).value();
    const Node* node = rewrite.loops[i];
    if (node == nullptr) continue;
    const Loop loop = Loop::Of(*node).value();
    const auto steps = static_cast<double>(own.extent - 1);
    own.bytes_per_step =
        std::max(most.during[node] - least.during[node], 0.0) / steps;
    own.bytes =
        least.during[node] - own.bytes_per_step - earlier_results(stage.phase);
    const double one_step = SecondsPerChunk(loop, 1, context);
    own.seconds_per_step =
        (SecondsPerChunk(loop, own.extent, context) - one_step) / steps;
    own.seconds_per_chunk = one_step - own.seconds_per_step;
    own.least_seconds_per_chunk = HostSecondsPerChunk(loop, context);
  }
  return cost;
}

// A region as the rest of the graph sees it: in each phase, one call that reads
// the inputs available by then and returns the results that are due.
Rewrite Hollow(const Excerpt& excerpt, const Phases& phases) {
  Rewrite hollow;
  std::vector<Node*> inputs;
  for (const Node* input : excerpt.graph.inputs())
    inputs.push_back(hollow.graph.Add(input->spec()));
  Arguments results(excerpt.results.size());
  std::vector<std::pair<const Node*, int>> added;
  for (int phase = 0; phase < phases.count; ++phase) {
    NodeSpec call{.target = "autochunk.region"};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (phases.of_input[i] <= phase) call.args.emplace_back(inputs[i]);
    }
    std::vector<size_t> due;
    std::vector<Type> types;
    for (size_t i = 0; i < results.size(); ++i) {
      if (phases.of_result[i] != phase) continue;
      due.push_back(i);
      types.push_back(excerpt.results[i]->type());
    }
    call.type = Type::Tuple(std::move(types));
    Node* node = hollow.graph.Add(std::move(call));
    added.emplace_back(node, phase);
    for (size_t i = 0; i < due.size(); ++i) {
      Node* element =
          hollow.graph.Add({.target = "operator.getitem",
                            .args = {node, i},
                            .type = excerpt.results[due[i]]->type()});
      results[due[i]] = element;
      added.emplace_back(element, phase);
    }
  }
  hollow.graph.AddOutput(std::move(results));
  hollow.phase = NodeMap<int>(hollow.graph);
  for (const auto& [node, phase] : added) hollow.phase[node] = phase;
  return hollow;
}

void AddTimeline(const Survey& survey, const Context& context, Costs& costs) {
  std::vector<Rewrite> hollows(costs.regions.size());
  std::vector<const Rewrite*> replaced(costs.regions.size());
  for (size_t i = 0; i < hollows.size(); ++i) {
    if (costs.regions[i].ways.empty()) continue;
    hollows[i] = Hollow(survey.excerpts[i], survey.phases[i]);
    replaced[i] = &hollows[i];
  }
  const Spliced rest = Splice(survey, replaced, context);
  absl::flat_hash_map<const Node*, RegionCost*> calls;
  for (size_t i = 0; i < hollows.size(); ++i) {
    for (const Node* call : rest.phase_starts[i])
      calls[call] = &costs.regions[i];
  }
  const MemoryProfile memory = ProfileMemory(rest.graph, context);
  costs.other_seconds = SecondsOutsideLoops(rest.graph, context);
  costs.timeline = {0};
  for (const Node* node : rest.graph.nodes()) {
    const auto call = calls.find(node);
    if (call == calls.end()) {
      // Until its elements are taken, a call's results are part of its phase.
      const bool is_element =
          IsTupleElement(*node) && calls.contains(node->inputs()[0]);
      if (!is_element)
        costs.timeline.back() =
            std::max(costs.timeline.back(), memory.during[node]);
      continue;
    }
    call->second->slots.push_back(static_cast<int>(costs.timeline.size()));
    costs.timeline.push_back(memory.during[node] -
                             static_cast<double>(context.Bytes(node)));
    costs.timeline.push_back(0);
  }
}

}  // namespace

Candidates FindCandidates(const Survey& survey, int region,
                          const Context& context) {
  const Graph& original = survey.excerpts[region].graph;
  const Phases& phases = survey.phases[region];
  const Boundary& boundary = survey.boundaries[region];
  const int64_t floor = survey.regions.list[region].floor;
  Candidates candidates;
  candidates.ways.push_back(
      {candidates.forms.emplace_back(new Staging{original.Clone()}).get()});
  auto add = [&](Graph form, bool factors_tangent) {
    const Staging* staging =
        candidates.forms
            .emplace_back(
                FindStages(std::move(form), phases, boundary, floor, context))
            .get();
    for (const std::vector<Stage>& stages : staging->ways)
      candidates.ways.push_back({staging, stages, factors_tangent});
  };
  auto add_both = [&](Graph form) {
    std::optional<Graph> factored =
        FactorOutTangent(form, phases, floor, context);
    add(std::move(form), /*factors_tangent=*/false);
    if (factored) add(*std::move(factored), /*factors_tangent=*/true);
  };
  Graph canonical = original.Clone();
  Canonicalize(canonical, floor, context);
  // Moving slices may repeat work, or be needless, so it is a choice.
  Graph moved = canonical.Clone();
  add_both(std::move(canonical));
  if (MoveSlices(moved, floor, boundary, context)) add_both(moved.Clone());
  // Without a compiler, a softmax that is written out is several passes.
  if (context.model == MemoryModel::kEager &&
      std::ranges::any_of(original.nodes(), [](const Node* node) {
        return node->Is("aten._softmax") || node->Is("aten._log_softmax");
      }))
    add_both(original.Clone());
  // This always repeats work, so it is the last resort.
  if (candidates.ways.size() == 1 &&
      SeparateTransposes(moved, floor, boundary, context))
    add_both(std::move(moved));
  return candidates;
}

Costs EstimateCosts(const Survey& survey,
                    const std::vector<Candidates>& candidates,
                    const Context& context) {
  Costs costs;
  for (size_t i = 0; i < candidates.size(); ++i) {
    RegionCost& region = costs.regions.emplace_back();
    region.largest_bytes =
        static_cast<double>(context.Bytes(survey.regions.list[i].seed));
    if (candidates[i].ways.size() < 2) continue;
    for (const Way& way : candidates[i].ways)
      region.ways.push_back(
          CostOf(way, survey.phases[i], survey.boundaries[i], context));
  }
  AddTimeline(survey, context, costs);
  return costs;
}

}  // namespace autochunk
