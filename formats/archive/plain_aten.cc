#include "formats/archive/plain_aten.h"

#include <map>
#include <utility>

#include "absl/strings/str_split.h"
#include "graph/builder.h"
#include "graph/composites/table.h"
#include "graph/device.h"
#include "graph/schema.h"

namespace autochunk {

Graph PlainAten(const Graph& graph) {
  Graph plain;
  plain.ReserveNamesOf(graph);
  for (const auto& [name, subgraph] : graph.subgraphs())
    plain.AddSubgraph(name, subgraph);
  Builder builder(plain);
  NodeMap<Node*> copies(graph);
  for (const Node* node : graph.nodes()) {
    NodeSpec spec = node->MapInputs(copies);
    const bool is_typed =
        IsUnderstood(*node) && node->type().tensor() != nullptr;
    if (is_typed && node->Is("prims.convert_element_type")) {
      spec.target = "aten._to_copy.default";
      spec.args = {copies[node->arg("a").node()]};
      spec.kwargs = {{"dtype", node->tensor().dtype}};
    } else if (is_typed && node->Is("prims.iota") &&
               node->arg("step").size() == SymInt(1)) {
      auto copy = [&](const Argument& size) {
        return size.node() == nullptr ? size : Argument(copies[size.node()]);
      };
      const Argument start = copy(node->arg("start"));
      Argument end = copy(node->arg("length"));
      builder.set_location(node->location());
      if (const SymInt sum = *start.size() + *end.size(); sum.is_constant()) {
        end = sum.value();
      } else if (start.size() != SymInt(0)) {
        end = builder.Add(
            {.target = "operator.add", .args = {start, end}, .type = sum});
      }
      spec.target = "aten.arange.start";
      spec.args = {start, end};
      spec.kwargs = {{"dtype", node->tensor().dtype},
                     {"device", DeviceArgument(node->tensor().device)}};
    }
    copies[node] = plain.Add(std::move(spec));
  }
  return plain;
}

std::vector<std::string> ParameterNames(const Node& node) {
  // A schema of ours may serve several ops or overloads whose names differ.
  static const auto* const kExceptions = new std::map<std::string, const char*>{
      {"aten.heaviside.default", "self values"},
      {"aten.reshape.default", "self shape"},
      {"aten.scalar_tensor.default", "s"},
      {"aten.scatter.value", "self dim index value"},
  };
  if (const auto found = kExceptions->find(node.target());
      found != kExceptions->end())
    return absl::StrSplit(found->second, ' ');
  std::vector<std::string> names;
  if (const OpSchema* schema = FindSchema(node.target())) {
    for (const Parameter& parameter : schema->parameters)
      names.push_back(parameter.name);
  } else if (const Composite* composite =
                 CompositeTable::BuiltIn().Find(node.target())) {
    names = composite->parameters;
  }
  return names;
}

}  // namespace autochunk
