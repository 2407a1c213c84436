#include "chunker/stages/splits.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "chunker/forms/compute_again.h"
#include "chunker/regions/large_values.h"
#include "chunker/regions/sensitivity.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

const Subsystem kSplits(Backend::kChunking, "splits", Subsystem::Kind::kSwitch,
                        "cuts a region around values that stay whole");

constexpr int kMostTrials = 48;
constexpr int kMostCopies = 6;
constexpr size_t kMostGrowthByTables = 8;
constexpr size_t kMostSplittings = 3;

// By the names of nodes, which a copy of a graph keeps.
struct SplitTrial {
  std::shared_ptr<const Graph> graph;
  std::set<std::string> kept;
  std::set<std::string> outside;
  int64_t floor = 0;  // Up to this many elements, only tables are large.
  int copies = 0;

  Split In(const Graph& copy) const {
    Split split;
    for (const std::string& name : kept) split.kept.push_back(copy.Find(name));
    for (const std::string& name : outside)
      split.outside.push_back(copy.Find(name));
    // A value that has been copied may be gone.
    std::erase(split.kept, nullptr);
    std::erase(split.outside, nullptr);
    return split;
  }

  bool operator==(const SplitTrial&) const = default;
};

// No loop computes `node`, and so it reads whole values.
SplitTrial WithOutside(SplitTrial trial, const Staging& staging,
                       const Node* node) {
  if (IsTupleElement(*node)) node = node->inputs()[0];
  trial.outside.insert(node->name());
  for (const Node* user : node->users()) {
    if (IsTupleElement(*user)) trial.outside.insert(user->name());
  }
  for (const Node* input : node->inputs()) {
    if (staging.large[input]) trial.kept.insert(input->name());
  }
  return trial;
}

// Whether a node that can tell their last place sees both computations.
bool MeetsItsCopy(const Node* original, const Node* copy,
                  const Boundary& boundary) {
  const Graph& graph = original->graph();
  NodeMap<bool> is_first(graph);
  NodeMap<bool> is_second(graph);
  for (std::vector<std::pair<const Node*, const Node*>> pairs = {{original,
                                                                  copy}};
       !pairs.empty();) {
    const auto [first, second] = pairs.back();
    pairs.pop_back();
    if (first == second || std::exchange(is_second[second], true)) continue;
    is_first[first] = true;
    for (size_t i = 0; i < first->inputs().size(); ++i)
      pairs.emplace_back(first->inputs()[i], second->inputs()[i]);
  }
  auto carrying = [&](const NodeMap<bool>& marked) {
    return CarryingBitsOf(graph, [&](const Node* node) {
      return marked[node] && RoundsByShape(*node);
    });
  };
  const NodeMap<bool> first = carrying(is_first);
  const NodeMap<bool> second = carrying(is_second);
  return std::ranges::any_of(
      FindTells(graph, boundary.is_sensitive_result), [&](const Tell& tell) {
        return tell.ReadsAny(first) && tell.ReadsAny(second);
      });
}

// The refused node gets a computation of its own of the operand.
std::optional<SplitTrial> WithCopy(SplitTrial trial, const Staging& staging,
                                   const Refusal& refusal, const Scope& scope) {
  const Node* operand = refusal.operand;
  if (operand->users().size() < 2 ||
      std::ranges::count(refusal.node->inputs(), operand) == 0 ||
      WouldMeetItself(
          refusal.node, staging.large,
          FindTells(staging.graph, scope.boundary.is_sensitive_result),
          [](const Node*) { return false; }))
    return std::nullopt;
  Graph graph = trial.graph->Clone();
  Node* user = graph.Find(refusal.node->name());
  const Node* original = graph.Find(operand->name());
  Node* copy = ComputeAgain(graph, original, user, [&](const Node* node) {
    return staging.large[staging.graph.Find(node->name())] &&
           !trial.kept.contains(node->name()) &&
           !trial.outside.contains(node->name());
  });
  NodeSpec call = user->MapSlots([&](const Argument& slot) {
    return slot.node() == original ? Argument(copy) : slot;
  });
  user->SetArguments(std::move(call.args), std::move(call.kwargs));
  if (MeetsItsCopy(original, copy, scope.boundary)) return std::nullopt;
  trial.graph = std::make_shared<Graph>(std::move(graph));
  ++trial.copies;
  return trial;
}

// Marks all but the tables, which are made from integers and constants alone,
// like the offsets between positions.
NodeMap<bool> WithData(const Graph& graph) {
  return Downstream(graph, [](const Node& node) {
    const TensorType* type = node.type().leading_tensor();
    return type != nullptr &&
           (node.op() == Op::kPlaceholder ? IsFloat(type->dtype)
                                          : node.schema() == nullptr);
  });
}

void RaiseFloor(Staging& staging, int64_t floor, const Context& context) {
  const NodeMap<bool> above = LargeValues(staging.graph, floor, context);
  const NodeMap<bool> has_data = WithData(staging.graph);
  for (const Node* node : staging.graph.nodes()) {
    if ((has_data[node] || Has(*node, Trait::kFills)) &&
        context.Numel(node) <= floor)
      staging.large[node] &= above[node];
  }
}

// Tables are cheap, so each use gets its own.
Graph WithTablesPerUse(const Graph& form, const Scope& scope) {
  Graph graph = form.Clone();
  const std::vector<Node*> nodes = graph.nodes();
  const NodeMap<bool> large = LargeValues(graph, scope.floor, scope.context);
  const NodeMap<bool> has_data = WithData(graph);
  auto is_table = [&](const Node* node) {
    return large[node] && !has_data[node];
  };
  for (Node* user : nodes) {
    if (!has_data[user] || user->op() == Op::kOutput ||
        graph.size() > kMostGrowthByTables * form.size())
      continue;
    NodeSpec call = user->MapSlots([&](const Argument& slot) {
      return is_table(slot.node())
                 ? Argument(ComputeAgain(graph, slot.node(), user, is_table))
                 : slot;
    });
    user->SetArguments(std::move(call.args), std::move(call.kwargs));
  }
  graph.EliminateDeadCode();
  return graph;
}

std::vector<SplitTrial> Remedies(const SplitTrial& trial,
                                 const Staging& staging, const Found& found,
                                 const Scope& scope) {
  std::vector<SplitTrial> remedies;
  for (const Refusal& refusal : found.refusals) {
    const Node* operand = refusal.operand;
    if (operand == nullptr || !staging.large[operand] ||
        operand->type().tensor() == nullptr ||
        trial.kept.contains(operand->name())) {
      remedies.push_back(WithOutside(trial, staging, refusal.node));
      continue;
    }
    if (std::optional<SplitTrial> copied =
            WithCopy(trial, staging, refusal, scope))
      remedies.push_back(*std::move(copied));
    remedies.emplace_back(trial).kept.insert(operand->name());
    // Others of its size tend to be in the way as well.
    if (const int64_t numel = scope.context.Numel(operand); numel > trial.floor)
      remedies.emplace_back(trial).floor = numel;
  }
  return remedies;
}

}  // namespace

// The trials that keep the least whole go first.
std::vector<Splitting> FindSplits(const Graph& form, const Scope& scope) {
  if (!scope.context.Allows(kSplits)) return {};
  auto price = [&](const SplitTrial& trial) {
    // Just below what keeping one value of float32 would come to.
    int64_t bytes = 4 * trial.floor - (trial.floor > 0 ? 1 : 0);
    const Split split = trial.In(*trial.graph);
    for (const auto* nodes : {&split.kept, &split.outside}) {
      for (const Node* node : *nodes) bytes += scope.context.Bytes(node);
    }
    return std::pair(bytes, trial.copies);
  };
  std::vector<Splitting> splittings;
  std::vector<SplitTrial> open = {
      {std::make_shared<Graph>(WithTablesPerUse(form, scope))}};
  std::vector<SplitTrial> seen = open;
  for (int count = 0; count < kMostTrials && !open.empty() &&
                      splittings.size() < kMostSplittings;
       ++count) {
    const auto best = std::ranges::min_element(open, {}, price);
    const SplitTrial trial = std::move(*best);
    open.erase(best);
    std::unique_ptr<Staging> staging = Prepare(trial.graph->Clone(), scope);
    RaiseFloor(*staging, trial.floor, scope.context);
    Found found = FindStages(*staging, scope, trial.In(staging->graph));
    if (!found.ways.empty()) {
      const bool keeps_whole = !trial.kept.empty() || !trial.outside.empty();
      splittings.push_back(
          {std::move(staging), std::move(found.ways), keeps_whole});
      if (!keeps_whole) break;
    } else if (found.goal != nullptr) {
      for (SplitTrial& next : Remedies(trial, *staging, found, scope)) {
        if (next.copies > kMostCopies || std::ranges::count(seen, next) > 0)
          continue;
        seen.push_back(next);
        open.push_back(std::move(next));
      }
    }
  }
  return splittings;
}

}  // namespace autochunk
