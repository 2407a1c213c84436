#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/json.h"
#include "formats/json/names.h"
#include "formats/json/tree.h"
#include "formats/syntax/python_syntax.h"

namespace autochunk {
namespace {

OrderedJson Tagged(absl::string_view tag, OrderedJson value) {
  OrderedJson object = OrderedJson::object();
  object[std::string(tag)] = std::move(value);
  return object;
}

OrderedJson ToJson(const SymInt& size) {
  return size.is_constant() ? OrderedJson(size.value())
                            : OrderedJson(size.ToString());
}
OrderedJson ToJson(const Type& type);
OrderedJson ToJson(const Argument& argument);

template <typename T>
OrderedJson Array(const std::vector<T>& items) {
  OrderedJson array = OrderedJson::array();
  for (const T& item : items) array.push_back(ToJson(item));
  return array;
}

OrderedJson ToJson(const Type& type) {
  if (type.size() != nullptr) return Tagged("size", ToJson(*type.size()));
  if (type.tuple() != nullptr) return Tagged("tuple", Array(*type.tuple()));
  if (type.opaque() != nullptr) return Tagged("opaque", *type.opaque());
  const TensorType* tensor = type.tensor();
  if (tensor == nullptr) return nullptr;
  OrderedJson json = Tagged("dtype", std::string(ShortName(tensor->dtype)));
  json["shape"] = Array(tensor->shape);
  if (tensor->strides) json["strides"] = Array(*tensor->strides);
  if (!tensor->device.empty()) json["device"] = tensor->device;
  return json;
}

OrderedJson ToJson(const Argument& argument) {
  using enum Argument::Kind;
  for (const auto& [name, kind] : kContainerNames) {
    if (argument.kind() == kind) return Tagged(name, Array(argument.items()));
  }
  switch (argument.kind()) {
    case kBool:
      return argument.boolean();
    case kInt:
      return argument.integer();
    case kFloat:
      return std::isfinite(argument.number())
                 ? OrderedJson(argument.number())
                 : Tagged("float", argument.ToString());
    case kNode:
      return Tagged("node", argument.node()->name());
    case kString:
      return argument.text();
    case kExpr:
      if (uint64_t wide = 0; absl::SimpleAtoi(argument.text(), &wide))
        return wide;
      return Tagged("expr", argument.text());
    case kList:
      return Array(argument.items());
    default:
      return nullptr;
  }
}

OrderedJson ToJson(const SourceLocation& location) {
  OrderedJson json = Tagged("file", location.file);
  json["line"] = location.line;
  json["function"] = location.function;
  json["code"] = location.code;
  if (location.backward) json["backward"] = true;
  if (location.annotations != 0) json["annotations"] = location.annotations;
  return json;
}

OrderedJson ToJson(const Node& node) {
  OrderedJson json = Tagged("name", node.name());
  json["op"] = std::string(kOpNames[static_cast<size_t>(node.op())]);
  if (node.op() != Op::kPlaceholder && node.op() != Op::kOutput)
    json["target"] = node.target();
  if (!node.args().empty()) json["args"] = Array(node.args());
  for (const auto& [key, value] : node.kwargs())
    json["kwargs"][key] = ToJson(value);
  if (!node.type().is_unknown()) json["type"] = ToJson(node.type());
  if (node.location() != nullptr) json["location"] = ToJson(*node.location());
  if (node.tags() != Tags())
    json["tags"] =
        std::vector<std::string>(absl::StrSplit(TagsText(node.tags()), ", "));
  return json;
}

void PrintMembers(const Graph& graph, const std::string& indent, Drain drain,
                  std::string& out) {
  out += "\"nodes\": [";
  const char* separator = "\n";
  for (const Node* node : graph.nodes()) {
    absl::StrAppend(&out, std::exchange(separator, ",\n"), indent, "  ",
                    Dump(ToJson(*node)));
    drain(out);
  }
  absl::StrAppend(&out, "\n", indent, "]");
  if (graph.subgraphs().empty()) return;
  out += ", \"subgraphs\": {";
  separator = "\n";
  for (const auto& [name, subgraph] : graph.subgraphs()) {
    absl::StrAppend(&out, std::exchange(separator, ",\n"), indent, "  ",
                    Dump(name), ": {");
    PrintMembers(*subgraph, indent + "  ", drain, out);
    out += "}";
  }
  absl::StrAppend(&out, "\n", indent, "}");
}

}  // namespace

OrderedJson GraphToJson(const Graph& graph) {
  OrderedJson json = {{"format", std::string(kJsonFormat)},
                      {"version", kJsonVersion}};
  for (const Node* node : graph.nodes()) json["nodes"].push_back(ToJson(*node));
  for (const auto& [name, subgraph] : graph.subgraphs())
    json["subgraphs"][name] = GraphToJson(*subgraph);
  return json;
}

std::string PrintJson(const Graph& graph, Drain drain) {
  std::string out = absl::StrCat(R"({"format": ")", kJsonFormat,
                                 R"(", "version": )", kJsonVersion, ", ");
  PrintMembers(graph, "", drain, out);
  return out += "}\n";
}

}  // namespace autochunk
