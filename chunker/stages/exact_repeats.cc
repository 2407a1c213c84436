#include "chunker/stages/exact_repeats.h"

#include <algorithm>
#include <initializer_list>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// What one stage has to do with the graph's values.
struct Involvement {
  Involvement(const Graph& graph, const Stage& stage) : computes(graph) {
    NodeMap<bool> is_exit(graph);
    for (const Node* exit : stage.exits) {
      // With windows no repeat is exact. A sum has no element's bits, so only
      // what is picked or kept counts.
      is_exit[exit] = stage.margins == nullptr ||
                      stage.cuts->meta(exit).value().merge != Merge::kSum;
      stage.cuts->MarkComputedFor(exit, computes);
    }
    reaches =
        CarryingBitsOf(graph, [&](const Node* node) { return is_exit[node]; });
  }

  NodeMap<bool> computes;
  NodeMap<bool> reaches;  // With the bits of its exits.
};

// Windows that overlap, as a pool's do, put one element in several places. If
// two chunks compute it, it may no longer tie with itself. Returns a node that
// could see that.
const Node* SeesCopies(const Staging& staging, const Stage& stage,
                       const std::vector<Tell>& tells) {
  if (!HasWindows(stage)) return nullptr;
  const NodeMap<bool> has_copies =
      CarryingBitsOf(staging.graph, [&](const Node* node) {
        if (!stage.margins->Has(node) || Has(*node, Trait::kConvolves))
          return false;
        const Signature& signature = staging.signatures[node].value();
        const int axis = stage.cuts->meta(node).value().axis.value().dim;
        return std::ranges::any_of(signature.operands, [&](const auto& each) {
          const Halo halo = signature.HaloOf(*each.slot, axis);
          return stage.cuts->InLoop(each.slot->node()) &&
                 halo.before + halo.after > 0;
        });
      });
  for (const Node* node : staging.graph.nodes()) {
    const std::optional<Signature>& signature = staging.signatures[node];
    if (!signature ||
        std::ranges::count(signature->axes, Merge::kIndexOfPrevious,
                           &Axis::merge) == 0)
      continue;
    const bool is_within_chunk =
        stage.margins->Has(node) && !stage.cuts->meta(node).value().merge;
    if (!is_within_chunk && has_copies[node->inputs()[0]]) return node;
  }
  for (const Tell& tell : tells) {
    if (tell.node->op() != Op::kOutput) continue;
    for (const Node* result : tell.operands) {
      if (has_copies[result] && staging.large[result]) return result;
    }
  }
  return nullptr;
}

template <typename Size, typename Least>
void Equalise(const std::vector<Stage>& stages, std::vector<Size>& sizes,
              const Least& least) {
  // Each round takes the least size at least one link further.
  for (size_t round = 0; round < stages.size(); ++round) {
    for (size_t i = 0; i < stages.size(); ++i) {
      for (const size_t earlier : stages[i].repeats)
        sizes[i] = sizes[earlier] = least(sizes[earlier], sizes[i]);
    }
  }
}

}  // namespace

ExactRepeats::ExactRepeats(const Staging& staging, const Boundary& boundary)
    : staging_(staging),
      tells_(FindTells(staging.graph, boundary.is_sensitive_result)) {}

std::optional<Refusal> ExactRepeats::Match(const std::vector<Stage>& earlier,
                                           Stage& stage) const {
  if (const Node* node = SeesCopies(staging_, stage, tells_))
    return Refusal{
        "conflicting-cuts", node,
        absl::StrCat("a tie may be decided in or after `", node->name(),
                     "`, between values that overlapping chunks "
                     "would round differently")};
  if (tells_.empty() || (earlier.empty() && !HasWindows(stage)))
    return std::nullopt;
  const Graph& graph = staging_.graph;
  const Involvement own(graph, stage);
  // Two chunks compute what they share, and each may hand its own bits on.
  const bool picks = std::ranges::any_of(stage.exits, [&](const Node* exit) {
    const std::optional<Merge> merge = stage.cuts->meta(exit).value().merge;
    return merge == Merge::kMax || merge == Merge::kMin;
  });
  for (const Tell& tell : tells_) {
    if (!HasWindows(stage)) break;
    const auto reached = [&](const Node* operand) {
      return own.reaches[operand];
    };
    // What follows the region may compare a pick with the rest.
    if (tell.node->op() == Op::kOutput && picks &&
        std::ranges::count_if(tell.operands, reached) > 1)
      return Refusal{"conflicting-cuts",
                     *std::ranges::find_if(tell.operands, reached),
                     "what follows may compare values that overlapping chunks "
                     "round differently"};
    if (Has(*tell.node, Trait::kCompares) &&
        std::ranges::count_if(tell.operands, reached) > 1 &&
        !own.computes[tell.node])
      return Refusal{"conflicting-cuts", tell.node,
                     absl::StrCat(tell.node->target(),
                                  " compares values that overlapping chunks "
                                  "may round differently")};
  }
  for (size_t index = 0; index < earlier.size(); ++index) {
    const Involvement other(graph, earlier[index]);
    std::vector<Tell> meetings;
    std::ranges::copy_if(
        tells_, std::back_inserter(meetings), [&](const Tell& tell) {
          return tell.ReadsAny(other.reaches) &&
                 (tell.ReadsAny(own.reaches) || tell.ReadsAny(own.computes));
        });
    if (meetings.empty()) continue;
    // Rounding before a product matters too: it changes what is multiplied.
    NodeMap<bool> matters = FeedingTells(graph, meetings);
    bool repeats = false;
    for (const Node* node : Reversed(graph)) {
      if (!matters[node] || !own.computes[node] || !other.computes[node])
        continue;
      for (const Node* input : node->inputs()) matters[input] = true;
      if (!RoundsByShape(*node)) continue;
      repeats = true;
      // With windows, its chunks would reach further in one than in the other.
      if (earlier[index].cuts->meta(node)->axis !=
              stage.cuts->meta(node)->axis ||
          HasWindows(earlier[index]) || HasWindows(stage)) {
        const Node* tell = meetings[0].node;
        return Refusal{
            "conflicting-cuts", tell->op() == Op::kOutput ? node : tell,
            absl::StrCat(
                tell->op() == Op::kOutput ? "what follows" : tell->target(),
                " needs `", node->name(),
                "` rounded exactly as it was in another cut"),
            node};
      }
    }
    if (repeats) stage.repeats.push_back(index);
  }
  return std::nullopt;
}

void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<int64_t>& chunk_sizes) {
  Equalise(stages, chunk_sizes,
           [](int64_t a, int64_t b) { return std::min(a, b); });
}

void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<SymInt>& chunk_sizes) {
  Equalise(stages, chunk_sizes, [](const SymInt& a, const SymInt& b) {
    return a == b ? a : SymInt::Call("Min", {a, b});
  });
}

}  // namespace autochunk
