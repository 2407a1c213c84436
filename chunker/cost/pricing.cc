#include "chunker/cost/pricing.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "chunker/cost/liveness.h"
#include "chunker/cost/time_model.h"
#include "chunker/loops/build_loops.h"
#include "chunker/loops/splice.h"
#include "chunker/support/call_text.h"
#include "graph/loop.h"
#include "graph/views.h"

namespace autochunk {
namespace {

constexpr int64_t kUsualChunks = 12;

// By phase, the bytes of the results that are due by its end.
std::vector<double> ResultBytes(const Replacement& replacement,
                                const Phases& phases, const Context& context) {
  std::vector<double> bytes(phases.count);
  absl::flat_hash_set<const Node*> counted;
  const Arguments results = replacement.graph.results();
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* base = ViewBase(results[i].node());
    if (base->op() == Op::kPlaceholder || !counted.insert(base).second)
      continue;
    for (int phase = phases.of_result[i]; phase < phases.count; ++phase)
      bytes[phase] += static_cast<double>(context.Bytes(base));
  }
  return bytes;
}

// By input, the last phase that reads it or a view of it.
std::vector<int> LastReads(const Replacement& replacement,
                           const Phases& phases) {
  std::vector<int> last = phases.of_input;
  for (const Node* node : replacement.graph.nodes()) {
    for (const Node* input : node->inputs()) {
      const Node* base = ViewBase(input);
      if (base->op() == Op::kPlaceholder && node->op() != Op::kOutput)
        last[base->id()] = std::max(last[base->id()], replacement.phase[node]);
    }
  }
  return last;
}

// By input, the last phase in which the rest of the graph counts it as live.
// What backward needs is the partitioner's choice, so there it is the last of
// all.
std::vector<int> LastCounted(const Analysis& analysis, size_t region,
                             const Way& whole, const Context& context) {
  const Phases& phases = analysis.phases[region];
  const Boundary& boundary = analysis.boundaries[region];
  if (phases.count == 1 || boundary.backward_phase < phases.count)
    return std::vector(phases.of_input.size(), phases.count - 1);
  return LastReads(
      BuildLoops(*whole.staging, {}, {}, phases, boundary, context), phases);
}

// A way that computes a value again keeps what that is made from.
void AddLongerReads(const std::vector<int>& read,
                    const std::vector<int>& counted, const Excerpt& excerpt,
                    const Context& context, WayCost& cost) {
  for (size_t i = 0; i < read.size(); ++i) {
    if (ViewBase(excerpt.inputs[i])->op() == Op::kPlaceholder) continue;
    const auto bytes = static_cast<double>(context.Bytes(excerpt.inputs[i]));
    for (int phase = counted[i] + 1; phase <= read[i]; ++phase) {
      cost.held[phase - 1] += bytes;
      cost.peak[phase] += bytes;
      for (LoopCost& loop : cost.loops)
        loop.bytes += loop.phase == phase ? bytes : 0;
    }
  }
}

WayCost CostOf(const Way& way, const Analysis& analysis, size_t region,
               const std::vector<int>& counted, const Context& context) {
  const Phases& phases = analysis.phases[region];
  // A library may take more for each step of a small chunk than of a large one.
  const bool has_windows = std::ranges::any_of(
      way.stages, [](const Stage& stage) { return HasWindows(stage); });
  std::vector<SymInt> usual_sizes;
  for (const Stage& stage : way.stages)
    usual_sizes.emplace_back(
        stage.extent.Evaluate(context.sizes).value() / kUsualChunks + 2);
  const Replacement replacement =
      BuildLoops(*way.staging, way.stages, usual_sizes, phases,
                 analysis.boundaries[region], context);
  const NodeMap<bool> is_gradient =
      Downstream(replacement.graph, [&](const Node& node) {
        return node.op() == Op::kPlaceholder &&
               analysis
                   .is_gradient[analysis.excerpts[region].inputs[node.id()]];
      });
  auto profile = [&](Chunks chunks) {
    return ProfileMemory(replacement.graph, is_gradient, context, chunks);
  };
  const MemoryProfile least = profile(Chunks::kOneStep);
  const MemoryProfile most =
      way.stages.empty() ? least : profile(Chunks::kWholeExtent);
  const MemoryProfile usual = has_windows ? profile(Chunks::kAsGiven) : least;
  const std::vector<double> results = ResultBytes(replacement, phases, context);
  auto earlier_results = [&](int phase) {
    return phase == 0 ? 0 : results[phase - 1];
  };

  WayCost cost{
      std::vector<double>(phases.count), std::vector<double>(phases.count),
      SecondsOutsideLoops(replacement.graph, context, least.recomputed)};
  cost.seconds_of_fresh_pages = FreshPagesOf(least, context).seconds;
  for (const Node* node : replacement.graph.nodes()) {
    const int phase = replacement.phase[node];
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
    const Node* node = replacement.loops[i];
    if (node == nullptr) continue;
    const Loop loop = Loop::Of(*node).value();
    own.rows_per_tile =
        context.target.ProfileOf(loop.values[0]->tensor()).tile_side;
    const auto steps = static_cast<double>(own.extent - 1);
    own.bytes_per_step =
        std::max({(most.during[node] - least.during[node]) / steps,
                  (usual.during[node] - least.during[node]) /
                      static_cast<double>(usual_sizes[i].value() - 1),
                  0.0});
    own.bytes =
        least.during[node] - own.bytes_per_step - earlier_results(stage.phase);
    const ChunkTimes times(loop, context);
    const double one_step = times.OnDevice(1);
    own.seconds_per_step = (times.OnDevice(own.extent) - one_step) / steps;
    own.seconds_per_chunk = one_step - own.seconds_per_step;
    own.least_seconds_per_chunk = times.OnHost();
    const FreshPages pages = FreshPagesPerChunk(loop, own.extent, context);
    own.recycled_share = pages.share;
    own.seconds_of_fresh_pages = pages.seconds;
  }
  AddLongerReads(LastReads(replacement, phases), counted,
                 analysis.excerpts[region], context, cost);
  return cost;
}

// The same for regions that cost the same, as those of equal layers do.
std::string KindOf(const Analysis& analysis, size_t region,
                   const Candidates& candidates) {
  const Phases& phases = analysis.phases[region];
  const Boundary& boundary = analysis.boundaries[region];
  std::string kind = absl::StrCat(absl::StrJoin(phases.of_input, ","), ";",
                                  absl::StrJoin(phases.of_result, ","), ";",
                                  boundary.backward_phase);
  for (size_t i = 0; i < boundary.is_volatile_input.size(); ++i) {
    absl::StrAppend(
        &kind, boundary.is_volatile_input[i] ? "v" : "",
        analysis.is_gradient[analysis.excerpts[region].inputs[i]] ? "g" : "f");
  }
  for (const Boundary::Result& result : boundary.results)
    absl::StrAppend(&kind, result.is_volatile ? "v" : "",
                    result.is_overwritten ? "o" : "", ",");
  for (const Way& way : candidates.ways) {
    for (const Stage& stage : way.stages)
      absl::StrAppend(&kind, stage.phase, ":", stage.cut.dim, ":",
                      stage.extent.ToString(), ":", stage.exits.size(), ",");
    kind += ";";
  }
  for (const Node* node : analysis.excerpts[region].graph.nodes()) {
    if (node->op() != Op::kPlaceholder)
      kind += CallText(*node, [](const Node* input) {
        return absl::StrCat("%", input->id());
      });
    absl::StrAppend(&kind, node->type().ToString(),
                    node->tags().saved ? "s" : "",
                    node->tags().recomputed ? "r" : "", ";");
  }
  return kind;
}

// A region as the rest of the graph sees it: in each phase, one call that reads
// the inputs that count then and returns the results that are due.
Replacement Hollow(const Excerpt& excerpt, const Phases& phases,
                   const std::vector<int>& counted) {
  Replacement hollow;
  std::vector<Node*> inputs;
  for (const Node* input : excerpt.graph.inputs())
    inputs.push_back(hollow.graph.Add(input->spec()));
  Arguments results(excerpt.results.size());
  std::vector<std::pair<const Node*, int>> added;
  for (int phase = 0; phase < phases.count; ++phase) {
    NodeSpec call{.target = "autochunk.region"};
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (phases.of_input[i] <= phase && phase <= counted[i])
        call.args.emplace_back(inputs[i]);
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

void AddBaseline(const Analysis& analysis,
                 const std::vector<std::vector<int>>& counted,
                 const Context& context, Costs& costs) {
  std::vector<Replacement> hollows(costs.regions.size());
  std::vector<const Replacement*> replaced(costs.regions.size());
  for (size_t i = 0; i < hollows.size(); ++i) {
    if (costs.regions[i].ways.empty()) continue;
    hollows[i] = Hollow(analysis.excerpts[i], analysis.phases[i], counted[i]);
    replaced[i] = &hollows[i];
  }
  const Spliced rest = Splice(analysis, replaced, context);
  absl::flat_hash_map<const Node*, RegionCost*> calls;
  for (size_t i = 0; i < hollows.size(); ++i) {
    for (const Node* call : rest.phase_starts[i])
      calls[call] = &costs.regions[i];
  }
  const MemoryProfile memory = ProfileMemory(rest.graph, context);
  costs.other_seconds =
      SecondsOutsideLoops(rest.graph, context, memory.recomputed) +
      FreshPagesOf(memory, context).seconds;
  costs.baseline = {0};
  const NodeMap<bool> is_gradient = DependingOnTangents(rest.graph);
  bool has_turned = context.reserve == 0;
  for (const Node* node : rest.graph.nodes()) {
    if (is_gradient[node] && node->op() != Op::kPlaceholder &&
        !std::exchange(has_turned, true))
      costs.baseline.back() =
          std::max(costs.baseline.back(), memory.held + context.reserve);
    const auto call = calls.find(node);
    if (call == calls.end()) {
      // Until its elements are taken, a call's results are part of its phase.
      const bool is_element =
          IsTupleElement(*node) && calls.contains(node->inputs()[0]);
      if (!is_element)
        costs.baseline.back() =
            std::max(costs.baseline.back(), memory.during[node]);
      continue;
    }
    call->second->slots.push_back(static_cast<int>(costs.baseline.size()));
    costs.baseline.push_back(memory.during[node] -
                             static_cast<double>(context.Bytes(node)));
    costs.baseline.push_back(0);
  }
}

}  // namespace

Costs EstimateCosts(const Analysis& analysis,
                    const std::vector<Candidates>& candidates,
                    const Context& context) {
  Costs costs;
  absl::flat_hash_map<std::string, size_t> first_of_kind;
  std::vector<std::vector<int>> counted(candidates.size());
  for (size_t i = 0; i < candidates.size(); ++i) {
    RegionCost& region = costs.regions.emplace_back();
    region.largest_bytes =
        static_cast<double>(context.Bytes(analysis.regions.list[i].seed));
    if (candidates[i].ways.size() < 2) continue;
    costs.doubt = std::max(
        costs.doubt,
        context.target.ProfileOf(analysis.regions.list[i].seed->tensor())
            .doubt);
    counted[i] = LastCounted(analysis, i, candidates[i].ways[0], context);
    const size_t first =
        first_of_kind.try_emplace(KindOf(analysis, i, candidates[i]), i)
            .first->second;
    region.ways = costs.regions[first].ways;
    if (first != i) continue;
    for (const Way& way : candidates[i].ways)
      region.ways.push_back(CostOf(way, analysis, i, counted[i], context));
  }
  AddBaseline(analysis, counted, context, costs);
  return costs;
}

}  // namespace autochunk
