#include "propagate/scale_by.h"

#include <algorithm>
#include <vector>

#include "graph/schema.h"

namespace autochunk {
namespace {

// Null if the call leaves it out.
const Argument* ArgumentAt(const Node& node, size_t position) {
  if (node.schema() != nullptr) return &node.arg(position);
  return position < node.args().size() ? &node.args()[position] : nullptr;
}

}  // namespace

bool IsZero(const Argument& argument) {
  if (argument.is_number()) return argument.number() == 0;
  const Node* node = argument.node();
  if (node == nullptr) return false;
  while (IsUnderstood(*node) && node->type().tensor() != nullptr &&
         !node->inputs().empty() &&
         (HasKind(*node, OpKind::kView) ||
          node->Is("prims.convert_element_type") || node->Is("aten.clone"))) {
    node = node->inputs()[0];
  }
  return node->schema() != nullptr && node->schema()->Position("fill_value") &&
         IsZero(node->arg("fill_value"));
}

bool IsLinearIn(const Node& node, const RuleRegistry& rules,
                const std::function<bool(const Argument&)>& is_scaled) {
  const Rule* rule = rules.Find(node);
  // Rounding to an integer is not linear.
  if (rule == nullptr || !IsFloat(node.tensor().dtype)) return false;
  size_t scaled = 0;
  node.ForEachSlot(
      [&](const Argument& slot) { scaled += is_scaled(slot) ? 1 : 0; });
  return std::ranges::any_of(
      rule->linearity, [&](const std::vector<size_t>& positions) {
        size_t covered = 0;
        auto carries = [&](const Argument& operand) {
          // None is a bias that was left out.
          if (operand.node() == nullptr || !is_scaled(operand))
            return operand.is_none() || IsZero(operand);
          ++covered;
          return true;
        };
        for (const size_t position : positions) {
          const Argument* argument = ArgumentAt(node, position);
          if (argument == nullptr) return false;
          if (argument->is_sequence()
                  ? !std::ranges::all_of(argument->items(), carries)
                  : !carries(*argument))
            return false;
        }
        return covered == scaled;
      });
}

MetaTable PropagateScaleBy(const Graph& graph, const RuleRegistry& rules,
                           const Node* scalar) {
  MetaTable table(graph);
  table[scalar] = ChunkingMeta{.scale_by = scalar};
  for (const Node* node : graph.nodes()) {
    bool depends = false;
    bool only_by_scale = true;
    for (const Node* input : node->inputs()) {
      const std::optional<ChunkingMeta>& meta = table[input];
      if (!meta) continue;
      depends = true;
      only_by_scale &= meta->scale_by != nullptr;
    }
    if (!depends) continue;
    const bool linear =
        only_by_scale && IsLinearIn(*node, rules, [&](const Argument& slot) {
          return table[slot.node()].has_value();
        });
    table[node] = ChunkingMeta{.scale_by = linear ? scalar : nullptr};
  }
  return table;
}

}  // namespace autochunk
