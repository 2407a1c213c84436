#include "chunker/canonicalize.h"

#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

const Subsystem kRewrites(Backend::kCanonicalize, "rewrites",
                          Subsystem::Kind::kCounted,
                          "replaces one node by a form that is easier to cut");
const Subsystem kCse(Backend::kCanonicalize, "cse", Subsystem::Kind::kSwitch,
                     "merges common subexpressions");

// Later rounds clean up after earlier ones; two or three reach a fixed point.
constexpr int kMaxRounds = 6;

bool MergeCommonSubexpressions(Graph& graph) {
  absl::flat_hash_map<std::string, Node*> first;
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    std::string key = node->target();
    for (const Argument& arg : node->args())
      absl::StrAppend(&key, " ", arg.ToString());
    for (const auto& [name, arg] : node->kwargs())
      absl::StrAppend(&key, " ", name, "=", arg.ToString());
    const auto [found, is_new] = first.emplace(std::move(key), node);
    if (is_new) continue;
    node->ReplaceAllUsesWith(found->second);
    graph.Erase(node);
    changed = true;
  }
  return changed;
}

Node* ComposePermutes(Builder& builder, Node& node) {
  Node* source = node.inputs()[0];
  DimSources sources = RearrangedDims(node).value();
  const bool composes = source->Is("aten.permute");
  if (composes) {
    const DimSources inner = RearrangedDims(*source).value();
    for (std::optional<int>& dim : sources) dim = inner[dim.value()];
    source = source->inputs()[0];
  }
  if (std::ranges::is_sorted(sources)) return source;
  if (!composes) return nullptr;
  Arguments dims;
  for (const std::optional<int>& dim : sources) dims.emplace_back(dim.value());
  return builder.Call("aten.permute.default",
                      {source, Argument::List(std::move(dims))});
}

// addmm(b, x, w) = mm(x, w) + b. A compiler adds the bias where the product is
// read, whereas the library would first fill the whole result with it.
Node* UnfuseBias(Builder& builder, const Node& node) {
  auto is_one = [&](const char* name) {
    return node.arg(name).is_number() && node.arg(name).number() == 1;
  };
  if (!node.Is("aten.addmm") || !is_one("beta") || !is_one("alpha") ||
      Self(node).numel() != node.shape()[1])
    return nullptr;
  Node* product = builder.Call("aten.mm.default", {node.arg(1), node.arg(2)});
  return builder.Call("aten.add.Tensor", {product, node.arg("self")});
}

Node* Simplify(Builder& builder, Node& node, int64_t floor,
               const Context& context) {
  // A copy sets the strides of what follows. Only a large one, whose users
  // return to their declared strides as they leave the loop, can do without.
  const bool may_lose_strides =
      context.Numel(&node) > floor &&
      std::ranges::count(node.users(), Op::kOutput, &Node::op) == 0;
  if (may_lose_strides || !node.Is("aten.clone")) {
    if (Node* simpler = SimplifyView(builder, node)) return simpler;
  }
  if (may_lose_strides) {
    if (Node* simpler = SimplifyOverwrite(builder, node)) return simpler;
  }
  if (context.model == MemoryModel::kFused && context.Numel(&node) > floor) {
    if (Node* sum = UnfuseBias(builder, node)) return sum;
  }
  const Node& op = IsTupleElement(node) ? *node.inputs()[0] : node;
  if (std::ranges::any_of(op.inputs(), [&](const Node* input) {
        return context.Numel(input) > floor;
      })) {
    Node* replacement = DecomposeReduction(builder, node, context);
    if (replacement == nullptr) replacement = WidenScan(builder, node);
    if (replacement == nullptr) replacement = SimplifyRowLookup(builder, node);
    if (replacement == nullptr)
      replacement = SimplifyOneHot(builder, node, context.rules);
    if (replacement != nullptr) return replacement;
  }
  // Something later may rely on strides of another order.
  const TensorType* type = node.type().tensor();
  const std::optional<Layout> layout =
      type == nullptr ? std::nullopt : Layout::Declared(*type, context.sizes);
  return layout && layout->is_contiguous() ? FlattenRows(builder, node)
                                           : nullptr;
}

}  // namespace

Node* SimplifyView(Builder& builder, Node& node) {
  if (node.type().tensor() == nullptr || node.inputs().empty() ||
      node.inputs()[0]->type().tensor() == nullptr)
    return nullptr;
  Node* source = node.inputs()[0];
  const bool same_type = source->shape() == node.shape() &&
                         source->tensor().dtype == node.tensor().dtype;
  if (same_type &&
      (IsReshape(node) || node.Is("aten.alias") || node.Is("aten.clone") ||
       node.Is("aten.expand") || node.Is("aten.slice") ||
       node.Is("prims.convert_element_type"))) {
    return source;
  }
  if (node.Is("aten.permute")) return ComposePermutes(builder, node);
  if (!IsReshape(node)) return nullptr;
  // Only `reshape` works whatever the strides, which the rewrites do not keep.
  if (node.Is("aten.reshape") && !IsReshape(*source)) return nullptr;
  return builder.Reshape(IsReshape(*source) ? source->inputs()[0] : source,
                         node.shape());
}

void Canonicalize(Graph& graph, int64_t floor, const Context& context) {
  Builder builder(graph);
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (Node* node : graph.nodes()) {
      if (!IsUnderstood(*node) || node->users().empty()) continue;
      builder.set_before(node);
      builder.set_location(node->location());
      Node* replacement = Simplify(builder, *node, floor, context);
      if (replacement == nullptr || !context.Allows(kRewrites, node)) continue;
      node->ReplaceAllUsesWith(replacement);
      changed = true;
    }
    graph.EliminateDeadCode();
    if ((changed || round == 0) && context.Allows(kCse))
      changed |= MergeCommonSubexpressions(graph);
  }
}

}  // namespace autochunk
