#include "chunker/exact_repeats.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/schema.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

bool IsAnyOf(const Node& node, std::initializer_list<const char*> ops) {
  return std::ranges::any_of(ops, [&](const char* op) { return node.Is(op); });
}

// Each of its elements is one of its first operand's.
bool IsSelection(const Node& node) {
  return !node.inputs().empty() &&
         (HasKind(node, OpKind::kView) ||
          IsAnyOf(node,
                  {"aten._to_copy", "aten._unsafe_index", "aten.amax",
                   "aten.amin", "aten.clone", "aten.gather", "aten.index",
                   "aten.index_select", "aten.max.default", "aten.max.dim",
                   "aten.min.default", "aten.min.dim", "aten.sort", "aten.topk",
                   "prims.convert_element_type"}));
}

// It may add up its terms in an order that depends on its shapes.
bool RoundsByShape(const Node& node) {
  return node.op() == Op::kCallFunction && !IsSelection(node) &&
         (node.schema() == nullptr ||
          node.schema()->kind >= OpKind::kReduction);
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

bool IsComparison(const Node& node) {
  return IsAnyOf(
      node, {"aten.eq", "aten.ge", "aten.gt", "aten.le", "aten.lt", "aten.ne"});
}

ExactRepeats::ExactRepeats(const Staging& staging) : graph_(staging.graph) {
  const NodeMap<bool>& large = staging.large;
  NodeMap<bool> is_fragile(graph_);  // Computed again, it may round otherwise.
  for (const Node* node : graph_.nodes()) {
    const bool reads_fragile = std::ranges::any_of(
        node->inputs(), [&](const Node* input) { return is_fragile[input]; });
    is_fragile[node] = large[node] && (reads_fragile || RoundsByShape(*node));
    if (!IsComparison(*node) || !reads_fragile) continue;
    for (const Node* operand : node->inputs()) {
      for (const Node* link = operand; IsSelection(*link);
           link = link->inputs()[0]) {
        if (!large[link] && is_fragile[link->inputs()[0]])
          ties_.push_back({node, link, link->inputs()[0]});
      }
    }
  }
}

std::optional<Refusal> ExactRepeats::Match(const std::vector<Stage>& earlier,
                                           Stage& stage) const {
  if (ties_.empty()) return std::nullopt;
  NodeMap<bool> is_computed(graph_);
  for (const Node* exit : stage.exits) {
    WalkInputs(
        exit,
        [&](const Node* node) {
          return stage.cuts->InLoop(node) &&
                 !std::exchange(is_computed[node], true);
        },
        [](const Node*) {});
  }
  for (auto [comparison, selection, source] : ties_) {
    const auto first =
        std::ranges::find_if(earlier, [exit = selection](const Stage& other) {
          return std::ranges::count(other.exits, exit) > 0;
        });
    if (!is_computed[comparison] || first == earlier.end()) continue;
    // Past what only the first loop computes, such as the tuple of a top-k.
    while (!is_computed[source] && IsSelection(*source))
      source = source->inputs()[0];
    if (!is_computed[source] || !first->cuts->InLoop(source)) continue;
    if (first->cuts->meta(source)->axis != stage.cuts->meta(source)->axis) {
      return Refusal{
          "conflicting-cuts", comparison,
          absl::StrCat(comparison->target(), " needs `", source->name(),
                       "` rounded exactly as it was for `", selection->name(),
                       "`, which another cut computed")};
    }
    stage.repeats.push_back(first - earlier.begin());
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
