#include "diagnose/shrink.h"

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/verifier.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// What each node is to the copy.
struct Edit {
  explicit Edit(const Graph& graph) : is_input(graph), stand_in(graph) {
    for (const Node* node : graph.nodes()) {
      is_input[node] = node->op() == Op::kPlaceholder;
      stand_in[node] = node;
    }
    const std::vector<Node*>& results = graph.output()->inputs();
    outputs.assign(results.begin(), results.end());
  }

  NodeMap<bool> is_input;
  NodeMap<const Node*> stand_in;
  std::vector<const Node*> outputs;
  bool sums_outputs = false;
  // If set, it changes each copy, whose type is then inferred anew if it can
  // be.
  std::function<void(const Node&, NodeSpec&)> amend;
};

NodeMap<bool> Needed(const Graph& graph, const Edit& edit) {
  NodeMap<bool> needed(graph);
  for (const Node* output : edit.outputs) needed[edit.stand_in[output]] = true;
  std::set<std::string> symbols;
  for (const Node* node : Reversed(graph)) {
    if (!needed[node]) continue;
    node->type().CollectSymbols(symbols);
    if (edit.is_input[node]) continue;
    for (const Node* input : node->inputs())
      needed[edit.stand_in[input]] = true;
  }
  for (const auto& [symbol, source] : SymbolSources(graph))
    needed[source] |= symbols.contains(symbol);
  return needed;
}

std::optional<Graph> Apply(const Graph& graph, const Edit& edit) {
  if (edit.outputs.empty()) return std::nullopt;
  const NodeMap<bool> needed = Needed(graph, edit);
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const Node* node) { return !needed[node]; });
  std::ranges::stable_partition(
      nodes, [&](const Node* node) { return edit.is_input[node]; });
  Graph copy;
  NodeMap<Node*> copies(graph);
  for (const Node* node : nodes) {
    NodeSpec spec = edit.is_input[node] && node->op() != Op::kPlaceholder
                        ? NodeSpec{.op = Op::kPlaceholder,
                                   .type = node->tensor().With(node->shape()),
                                   .name = node->name()}
                        : node->MapSlots([&](const Argument& slot) {
                            return copies[edit.stand_in[slot.node()]];
                          });
    if (edit.amend) edit.amend(*node, spec);
    if (const auto body = graph.subgraphs().find(spec.target);
        spec.op == Op::kGetAttr && body != graph.subgraphs().end())
      spec.target = copy.AddSubgraph(body->first, body->second);
    copies[node] = copy.Add(std::move(spec));
    if (!InferAndCheck(*copies[node]).ok()) return std::nullopt;
  }
  Arguments results;
  for (const Node* output : edit.outputs) {
    Node* result = copies[edit.stand_in[output]];
    if (edit.sums_outputs) {
      result = copy.Add({.target = "aten.sum.default",
                         .args = {result},
                         .location = result->location()});
      if (!InferAndCheck(*result).ok()) return std::nullopt;
    }
    results.emplace_back(result);
  }
  copy.AddOutput(std::move(results));
  if (!Verify(copy).ok()) return std::nullopt;
  return copy;
}

using Resize = absl::FunctionRef<int64_t(int64_t)>;

Type Resized(const Type& type, Resize resize) {
  auto resized = [&](const SymInt& size) {
    return size.is_constant() ? SymInt(resize(size.value())) : size;
  };
  if (const TensorType* tensor = type.tensor()) {
    Shape shape = tensor->shape;
    std::ranges::transform(shape, shape.begin(), resized);
    return tensor->With(std::move(shape));
  }
  if (type.size() != nullptr) return resized(*type.size());
  if (type.tuple() == nullptr) return type;
  std::vector<Type> elements;
  for (const Type& element : *type.tuple())
    elements.push_back(Resized(element, resize));
  return Type::Tuple(std::move(elements));
}

Argument Resized(const Argument& argument, Resize resize) {
  if (argument.is_int()) return resize(argument.integer());
  if (!argument.is_sequence()) return argument;
  Arguments items;
  for (const Argument& item : argument.items())
    items.push_back(Resized(item, resize));
  return Argument::Container(argument.kind(), std::move(items));
}

}  // namespace

std::optional<Graph> WithOutputs(const Graph& graph,
                                 absl::Span<Node* const> outputs) {
  Edit edit(graph);
  edit.outputs.assign(outputs.begin(), outputs.end());
  return Apply(graph, edit);
}

std::optional<Graph> WithSumAsOutput(const Graph& graph, const Node* node) {
  if (node->type().tensor() == nullptr) return std::nullopt;
  Edit edit(graph);
  edit.outputs = {node};
  edit.sums_outputs = true;
  return Apply(graph, edit);
}

std::optional<Graph> Without(const Graph& graph, absl::Span<Node* const> nodes,
                             bool keeps_operands) {
  Edit edit(graph);
  NodeMap<bool> is_gone(graph);
  for (const Node* node : nodes) {
    // Only a tensor can be an input. The rest goes once nothing needs it.
    is_gone[node] = true;
    edit.is_input[node] |= node->type().tensor() != nullptr;
  }
  std::erase_if(edit.outputs, [&](const Node* node) { return is_gone[node]; });
  for (const Node* node : graph.nodes()) {
    if (keeps_operands && !is_gone[node] && !edit.is_input[node] &&
        node->type().tensor() != nullptr && !node->users().empty() &&
        std::ranges::all_of(node->users(),
                            [&](const Node* user) { return is_gone[user]; }))
      edit.outputs.push_back(node);
  }
  return Apply(graph, edit);
}

std::optional<Graph> Bypassing(const Graph& graph, const Node* node,
                               const Node* earlier) {
  Edit edit(graph);
  edit.stand_in[node] = earlier;
  return Apply(graph, edit);
}

std::optional<Graph> Resized(const Graph& graph, Resize resize) {
  Edit edit(graph);
  edit.amend = [&](const Node& node, NodeSpec& spec) {
    spec.type = IsUnderstood(node) ? Type() : Resized(spec.type, resize);
    if (node.schema() == nullptr) return;
    const std::vector<Parameter>& parameters = node.schema()->parameters;
    auto amend = [&](size_t position, Argument& argument) {
      if (parameters[position].kind == Parameter::Kind::kSize)
        argument = Resized(argument, resize);
    };
    for (size_t i = 0; i < spec.args.size(); ++i) amend(i, spec.args[i]);
    for (auto& [name, argument] : spec.kwargs) {
      if (const std::optional<size_t> position = node.schema()->Position(name))
        amend(*position, argument);
    }
  };
  return Apply(graph, edit);
}

}  // namespace autochunk
