#include "chunker/recompute/repeatable.h"

#include <algorithm>
#include <vector>

#include "chunker/regions/boundary.h"
#include "chunker/regions/sensitivity.h"
#include "graph/effects.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

bool IsOfFloats(const Node* node) {
  const TensorType* type = node->type().leading_tensor();
  return type != nullptr && IsFloat(type->dtype);
}

// Such as a maximum, or a lookup.
bool Picks(const Node& node, const Context& context) {
  return (Has(node, Trait::kSelects) || HasKind(node, OpKind::kIndexing)) &&
         !Has(node, Trait::kEmbeds) && !node.inputs().empty() &&
         context.Numel(&node) < context.Numel(node.inputs()[0]);
}

// Marks what has to keep forward's very bits (sensitivity.h): the results of
// jumps, such as an expert's index, and a value that will be compared with what
// was picked from it.
NodeMap<bool> NeedingTheirBits(const Graph& graph, const Context& context) {
  std::vector<Tell> tells = FindTells(graph);
  // Of a library's kernel, only an integer result can jump.
  std::erase_if(
      tells, [](const Tell& tell) { return tell.node->schema() == nullptr; });
  const NodeMap<bool> feeds = FeedingTells(graph, tells);
  std::vector<Tell> picks;
  for (const Node* node : graph.nodes()) {
    if (feeds[node] && Picks(*node, context)) picks.push_back({node, {node}});
  }
  NodeMap<bool> marked = FeedingTells(graph, picks);
  for (const Tell& tell : tells) marked[tell.node] = true;
  for (const Node* node : graph.nodes()) {
    marked[node] |= node->type().tensor() != nullptr && !IsOfFloats(node) &&
                    std::ranges::any_of(node->inputs(), IsOfFloats);
    if (IsTupleElement(*node)) marked[node] |= marked[node->inputs()[0]];
  }
  return marked;
}

}  // namespace

NodeMap<Keep> LeastKept(const JointGraph& joint, const Context& context) {
  const Graph& graph = joint.graph();
  const Storages storages = context.StoragesOf(graph);
  const NodeMap<bool> is_volatile =
      VolatileValues(graph, joint.is_gradient(), storages, context.target);
  const NodeMap<bool> needs_bits = NeedingTheirBits(graph, context);
  NodeMap<bool> can_repeat(graph);
  NodeMap<Keep> keep(graph, Keep::kRecompute);
  for (const Node* node : graph.nodes()) {
    const Node* base = ViewBase(node);
    if (base != node) {
      // A view is taken anew, unless it is of memory that may be overwritten.
      can_repeat[node] = !is_volatile[node] || can_repeat[base];
    } else {
      can_repeat[node] =
          node->op() == Op::kCallFunction && storages.barriers().empty() &&
          (!MayHaveEffects(*node) || node->tags().repeatable) &&
          !node->tags().saved && !node->tags().snapshot && !needs_bits[node] &&
          (!IsTupleElement(*node) || can_repeat[node->inputs()[0]]);
    }
    if (!can_repeat[node] && node->type().tuple() == nullptr)
      keep[node] = is_volatile[node] ? Keep::kSnapshot : Keep::kSave;
  }
  return keep;
}

}  // namespace autochunk
