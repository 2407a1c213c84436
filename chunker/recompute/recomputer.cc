#include "chunker/recompute/recomputer.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "chunker/cost/partitioner.h"
#include "chunker/cost/time_model.h"
#include "chunker/recompute/repeatable.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A group that frees less than this share of the peak is not tried.
constexpr double kLeastShareToFree = 0.005;
// Each try profiles the whole graph.
constexpr int kMostGroups = 32;
// Times within about a percent are alike.
constexpr double kStepsPerDoubling = 64;

double TotalOf(const std::vector<const Node*>& nodes,
               const NodeMap<double>& amounts) {
  double total = 0;
  for (const Node* node : nodes) total += amounts[node];
  return total;
}

}  // namespace

Recomputer::Recomputer(const Graph& graph, const Context& context)
    : context_(context),
      joint_(graph, DependingOnTangents(graph)),
      least_(LeastKept(joint_, context)),
      seconds_(SecondsByNode(graph, context)),
      has_failed_(graph) {
  // What the partitioner repeats or saves anyway stays so.
  const NodeMap<Keep> usual = KeptByPartitioner(joint_, context);
  const Schedule schedule = joint_.Split(usual);
  NodeMap<Keep> keep = least_;
  for (const Node* node : schedule.recomputed) keep[node] = Keep::kRecompute;
  for (const Node* node : schedule.saved) keep[node] = Keep::kSave;
  for (const Node* node : graph.nodes()) {
    if (node->tags().recomputed) keep[node] = Keep::kRecompute;
  }
  first_saved_ = schedule.saved;
  first_seconds_ = TotalOf(schedule.recomputed, seconds_);
  state_ = StateOf(std::move(keep));
}

Recomputer::State Recomputer::StateOf(NodeMap<Keep> keep) const {
  MemoryProfile memory = ProfileMemory(joint_, keep, context_);
  const double peak = memory.PeakWith(context_.reserve);
  return {std::move(keep), std::move(memory), peak};
}

Recomputer::State Recomputer::Without(
    const std::vector<const Node*>& values) const {
  NodeMap<Keep> keep = state_.keep;
  for (const Node* value : values) keep[value] = Keep::kRecompute;
  return StateOf(std::move(keep));
}

RecomputeStep Recomputer::CurrentStep() const {
  RecomputeStep step{state_.peak, TotalOf(state_.memory.recomputed, seconds_) -
                                      first_seconds_};
  for (const Node* node : Dropped())
    step.bytes += static_cast<double>(context_.Bytes(node));
  return step;
}

Recomputer::Move Recomputer::Price(const Node* value,
                                   const NodeMap<bool>& is_at_hand) const {
  Move move{static_cast<double>(context_.Bytes(value))};
  absl::flat_hash_set<const Node*> seen;
  for (std::vector<const Node*> pending = {value}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    move.seconds += seconds_[node];
    for (const Node* given : node->inputs()) {
      const Node* input = joint_.Same(given);
      if (is_at_hand[input] || !seen.insert(input).second) continue;
      const Keep keep = state_.keep[input];
      if (keep == Keep::kRecompute) {
        pending.push_back(input);
      } else if (keep == Keep::kSnapshot || input->op() > Op::kGetAttr) {
        move.bytes -= static_cast<double>(context_.Bytes(input));
      }
    }
  }
  return move;
}

std::vector<const Node*> Recomputer::BestGroup() const {
  const MemoryProfile& memory = state_.memory;
  NodeMap<bool> is_at_hand(joint_.graph());
  for (const Node* node : memory.saved) is_at_hand[node] = true;
  for (const Node* node : memory.recomputed) is_at_hand[node] = true;
  NodeMap<bool> is_in_the_way(joint_.graph(), state_.peak > memory.peak);
  for (const MemoryProfile::Allocation& live : memory.LiveAtPeak())
    is_in_the_way[live.node] = true;

  struct Group {
    Move each;
    std::vector<const Node*> values;
    bool lowers_peak = false;
  };
  std::map<std::pair<double, double>, Group> groups;
  for (const Node* node : memory.saved) {
    if (least_[node] != Keep::kRecompute || has_failed_[node] ||
        node->type().tensor() == nullptr)
      continue;
    const Move move = Price(node, is_at_hand);
    Group& group = groups[{
        move.bytes, std::round(kStepsPerDoubling * std::log2(move.seconds))}];
    group.each = move;
    group.values.push_back(node);
    group.lowers_peak |= is_in_the_way[node];
  }
  const Group* best = nullptr;
  for (const auto& [key, group] : groups) {
    const double bytes =
        group.each.bytes * static_cast<double>(group.values.size());
    if (group.lowers_peak && bytes >= kLeastShareToFree * state_.peak &&
        (best == nullptr || group.each.bytes * best->each.seconds >
                                best->each.bytes * group.each.seconds))
      best = &group;
  }
  return best == nullptr ? std::vector<const Node*>() : best->values;
}

bool Recomputer::TryDropping(std::vector<const Node*> values, double bytes,
                             bool may_chain) {
  State best = Without(values);
  // If each is made from the one before, backward would compute all of them at
  // once. Every other one can still go.
  std::vector<const Node*> half;
  double freed_by_half = 0;
  for (size_t i = 0; i < values.size(); i += 2) {
    half.push_back(values[i]);
    freed_by_half += static_cast<double>(context_.Bytes(values[i]));
  }
  if (values.size() > 1 && best.peak > state_.peak - freed_by_half) {
    if (!may_chain) return false;
    if (State state = Without(half); state.peak < best.peak) {
      best = std::move(state);
      values = std::move(half);
    }
  }
  if (best.peak >= state_.peak) return false;
  // `low` are too few, and `high` enough.
  for (ptrdiff_t low = 0, high = std::ssize(values);
       best.peak <= bytes && high - low > 1;) {
    const ptrdiff_t middle = (low + high) / 2;
    State state = Without({values.begin(), values.begin() + middle});
    (state.peak <= bytes ? high : low) = middle;
    if (high == middle) best = std::move(state);
  }
  state_ = std::move(best);
  return true;
}

std::vector<RecomputeStep> Recomputer::Lower(double bytes) {
  std::vector<RecomputeStep> steps = {CurrentStep()};
  // Each chain makes later groups costlier to hold at once, so chains come
  // last.
  for (const bool may_chain : {false, true}) {
    has_failed_ = NodeMap<bool>(joint_.graph());
    for (int tries = 0; tries < kMostGroups && state_.peak > bytes; ++tries) {
      const std::vector<const Node*> group = BestGroup();
      if (group.empty()) break;
      if (TryDropping(group, bytes, may_chain)) {
        steps.push_back(CurrentStep());
      } else {
        for (const Node* value : group) has_failed_[value] = true;
      }
    }
  }
  return steps;
}

std::vector<const Node*> Recomputer::Dropped() const {
  std::vector<const Node*> dropped = first_saved_;
  std::erase_if(dropped, [&](const Node* node) {
    return state_.keep[node] != Keep::kRecompute;
  });
  return dropped;
}

Graph Recomputer::Tagged() const {
  const Graph& graph = joint_.graph();
  NodeMap<bool> is_saved(graph);
  NodeMap<bool> is_recomputed(graph);
  for (const Node* node : state_.memory.saved) is_saved[node] = true;
  for (const Node* node : state_.memory.recomputed) is_recomputed[node] = true;
  Graph tagged;
  tagged.ReserveNamesOf(graph);
  for (const auto& [name, subgraph] : graph.subgraphs())
    tagged.AddSubgraph(name, subgraph);
  NodeMap<Node*> copies(graph);
  NodeMap<Node*> snapshots(graph);
  for (const Node* node : graph.nodes()) {
    const Node* same = joint_.Same(node);
    // Forward reads the snapshot too, since the node is one and the same.
    NodeSpec spec = node->MapSlots([&](const Argument& slot) {
      const Node* input = joint_.Same(slot.node());
      if (!is_recomputed[same] || state_.keep[input] != Keep::kSnapshot)
        return Argument(copies[slot.node()]);
      if (snapshots[input] == nullptr) {
        snapshots[input] =
            tagged.Add({.target = "aten.clone.default",
                        .args = {copies[input]},
                        .type = input->tensor().With(input->shape()),
                        .location = node->location(),
                        .tags = {.snapshot = true, .saved = true}});
      }
      return Argument(snapshots[input]);
    });
    if (node->op() == Op::kCallFunction && node->type().size() == nullptr) {
      spec.tags.recomputed |= is_recomputed[same];
      spec.tags.saved = (spec.tags.saved && !is_recomputed[same]) ||
                        (is_saved[same] && state_.keep[same] == Keep::kSave);
    }
    copies[node] = tagged.Add(std::move(spec));
  }
  return tagged;
}

}  // namespace autochunk
