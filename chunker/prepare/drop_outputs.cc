#include "chunker/prepare/drop_outputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "graph/builder.h"
#include "graph/effects.h"
#include "graph/schema.h"
#include "graph/storages.h"
#include "graph/walk.h"
#include "propagate/scale_by.h"

namespace autochunk {
namespace {

bool SameShapeAndDType(const Node* a, const Node* b) {
  const TensorType* x = a->type().tensor();
  const TensorType* y = b->type().tensor();
  return x != nullptr && y != nullptr && x->dtype == y->dtype &&
         x->shape == y->shape;
}

// For each i, how many of `tangents` the first i of `outputs` can account for.
std::vector<size_t> GreedyMatches(const std::vector<Node*>& outputs,
                                  const std::vector<Node*>& tangents) {
  std::vector<size_t> matched = {0};
  for (const Node* output : outputs) {
    const size_t next = matched.back();
    matched.push_back(next + (next < tangents.size() &&
                                      SameShapeAndDType(output, tangents[next])
                                  ? 1
                                  : 0));
  }
  return matched;
}

// Tangents belong to some of the outputs, in order. Returns the one that goes
// with outputs[index] in every such assignment, or null if none ever does.
absl::StatusOr<Node*> TangentOf(const std::vector<Node*>& outputs, size_t index,
                                const std::vector<Node*>& tangents) {
  const size_t before = GreedyMatches(outputs, tangents)[index];
  const size_t after = GreedyMatches(
      {outputs.rbegin(), outputs.rend()},
      {tangents.rbegin(), tangents.rend()})[outputs.size() - 1 - index];
  std::vector<Node*> possible;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (i <= before && tangents.size() - 1 - i <= after &&
        SameShapeAndDType(outputs[index], tangents[i]))
      possible.push_back(tangents[i]);
  }
  const bool may_have_none = before + after >= tangents.size();
  if (possible.size() + (may_have_none ? 1 : 0) == 1)
    return may_have_none ? nullptr : possible[0];
  return Invalid(
      "cannot drop `", outputs[index]->name(),
      "`: order and type do not tell which tangent, if any, is its own");
}

absl::StatusOr<std::set<size_t>> FindPositions(
    const Arguments& results, const NodeMap<bool>& is_gradient,
    const std::vector<std::string>& names,
    const std::vector<std::string>& own_names) {
  std::set<size_t> positions;
  for (const std::string& name : names) {
    std::vector<std::string> known;
    bool found = false;
    for (size_t i = 0; i < results.size(); ++i) {
      const Node* node = results[i].node();
      if (node == nullptr || is_gradient[node]) continue;
      known.push_back(own_names[i]);
      if (node->name() != name && own_names[i] != name &&
          absl::StrCat(i) != name)
        continue;
      positions.insert(i);
      found = true;
    }
    if (!found)
      return Invalid("cannot drop `", name, "`: the forward outputs are ",
                     absl::StrJoin(known, ", "));
  }
  return positions;
}

// x + 0 = x
void FoldAddedZeros(Graph& graph) {
  const Storages storages(
      graph, [](const Node* node) { return MayHaveEffects(*node); });
  auto is_written = [&](const Node* value) {
    return !storages.WritersOf(value).empty();
  };
  for (Node* node : graph.nodes()) {
    if (!node->Is("aten.add") || !IsUnderstood(*node) ||
        !node->arg("alpha").is_number() || node->arg("alpha").number() != 1 ||
        is_written(node) || std::ranges::any_of(node->inputs(), is_written))
      continue;
    for (const size_t kept : {0, 1}) {
      Node* operand = node->arg(kept).node();
      if (operand != nullptr && operand->op() != Op::kPlaceholder &&
          node->arg(1 - kept).node() != nullptr &&
          IsZero(node->arg(1 - kept)) && SameShapeAndDType(operand, node)) {
        node->ReplaceAllUsesWith(operand);
      }
    }
  }
}

// "logits" for `logits = head(x)`. Empty for a line of another kind.
std::string AssignedVariable(const Node& node) {
  if (node.location() == nullptr || node.location()->backward) return "";
  const std::string& code = node.location()->code;
  const std::string variable = code.substr(0, code.find(" = "));
  const bool is_name =
      variable.size() < code.size() && !variable.empty() &&
      absl::ascii_isalpha(variable[0]) &&
      std::ranges::all_of(
          variable, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return is_name ? variable : "";
}

}  // namespace

std::vector<std::string> NamesOfOutputs(const Graph& graph,
                                        const std::vector<std::string>& given) {
  const Arguments results = graph.results();
  const NodeMap<bool> is_gradient = DependingOnTangents(graph);
  std::vector<std::string> names(results.size());
  absl::flat_hash_map<std::string, absl::flat_hash_set<const Node*>> named;
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* node = results[i].node();
    if (node == nullptr || is_gradient[node]) continue;
    names[i] = i < given.size() && !given[i].empty() ? given[i]
                                                     : AssignedVariable(*node);
    named[names[i]].insert(node);
    named[node->name()].insert(node);
    named[absl::StrCat(i)].insert(node);
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].node() != nullptr &&
        (names[i].empty() || named[names[i]].size() > 1))
      names[i] = results[i].node()->name();
  }
  return names;
}

absl::Status DropOutputs(Graph& graph, const std::vector<std::string>& names,
                         const std::vector<std::string>& given) {
  const NodeMap<bool> is_gradient = DependingOnTangents(graph);
  const Arguments results = graph.results();
  AC_ASSIGN_OR_RETURN(
      const std::set<size_t> positions,
      FindPositions(results, is_gradient, names, NamesOfOutputs(graph, given)));
  std::vector<Node*> tangents = graph.inputs();
  std::erase_if(tangents,
                [](const Node* input) { return !input->is_tangent(); });
  std::vector<Node*> outputs;
  std::vector<size_t> dropped;  // Indices into `outputs`.
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].node() == nullptr || is_gradient[results[i].node()])
      continue;
    if (positions.contains(i)) dropped.push_back(outputs.size());
    outputs.push_back(results[i].node());
  }
  std::set<Node*> zeroed;
  for (const size_t index : dropped) {
    AC_ASSIGN_OR_RETURN(Node* const tangent,
                        TangentOf(outputs, index, tangents));
    if (tangent != nullptr && !tangent->users().empty()) zeroed.insert(tangent);
  }

  size_t next = 0;  // Counts outputs that are nodes, as `outputs` does.
  NodeSpec output = graph.output()->MapSlots([&](const Argument& slot) {
    return !is_gradient[slot.node()] && std::ranges::count(dropped, next++) > 0
               ? Argument()
               : slot;
  });
  graph.output()->SetArguments(std::move(output.args), {});
  Builder builder(graph);
  for (Node* tangent : tangents) {
    if (!zeroed.contains(tangent)) continue;
    const std::vector<Node*> nodes = graph.nodes();
    builder.set_before(*std::ranges::find_first_of(nodes, tangent->users()));
    tangent->ReplaceAllUsesWith(builder.Full(tangent->tensor(), 0));
  }
  FoldAddedZeros(graph);
  graph.EliminateDeadCode();
  return absl::OkStatus();
}

}  // namespace autochunk
