#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"
#include "formats/syntax/source_text.h"
#include "formats/text.h"
#include "graph/loop.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

// What the text needs to run. The last line registers ops such as prims.fma.
constexpr absl::string_view kImports =
    "import math\nimport operator\nfrom math import inf, nan\n\n"
    "import torch\nfrom torch import device\nimport "
    "torch._inductor.inductor_prims\n\n\n";

std::string Annotation(const Node& node) {
  const Type& type = node.type();
  if (type.is_unknown()) return "";
  // Like PyTorch, leave a tuple bare, as long as inference restores it.
  if (type.tuple() != nullptr &&
      (IsLoop(node) || InferType(node).value_or(Type()) == type))
    return "";
  const std::string text = type.ToString();
  const std::string literal = StringLiteral(text);
  const bool has_escapes =
      literal.size() != text.size() + 2 || absl::StrContains(text, '"');
  if ((type.tensor() != nullptr || type.size() != nullptr) && !has_escapes)
    return absl::StrCat(": \"", text, "\"");
  return absl::StrCat(": ", literal);
}

std::string Call(absl::string_view callee, const Node& node, size_t first = 0) {
  std::string text = absl::StrCat(callee, "(");
  const char* separator = "";
  for (size_t i = first; i < node.args().size(); ++i) {
    absl::StrAppend(&text, std::exchange(separator, ", "),
                    SourceText(node.args()[i]));
  }
  for (const auto& [key, value] : node.kwargs()) {
    absl::StrAppend(&text, std::exchange(separator, ", "), key, " = ",
                    SourceText(value));
  }
  return text += ")";
}

// `self.a.b`, or `getattr(self.a, '0')` for a name that Python would not take.
std::string Attribute(absl::string_view path) {
  std::string text = "self";
  for (const absl::string_view name : absl::StrSplit(path, '.')) {
    if (IsIdentifier(name) && (name == "self" || !IsReservedName(name))) {
      absl::StrAppend(&text, ".", name);
    } else {
      text = absl::StrCat("getattr(", text, ", ", StringLiteral(name), ")");
    }
  }
  return text;
}

std::string Operation(const Node& node) {
  const Arguments& args = node.args();
  if (node.op() == Op::kGetAttr) return Attribute(node.target());
  if (node.op() == Op::kCallModule) return Call(Attribute(node.target()), node);
  if (node.op() == Op::kCallMethod)
    return Call(absl::StrCat(args[0].ToString(), ".", node.target()), node, 1);
  if (absl::StartsWith(node.target(), "operator.") && args.size() == 2 &&
      node.kwargs().empty() && args[0].node() != nullptr) {
    const std::string right = SourceText(args[1]);
    if (node.target() == "operator.getitem")
      return absl::StrCat(args[0].ToString(), "[", right, "]");
    const auto* infix = std::ranges::find(kInfixOperators, node.target(),
                                          &PythonOperator::target);
    if (infix != kInfixOperators.end())
      return absl::StrCat(args[0].ToString(), " ", infix->symbol, " ", right);
  }
  return Call(CalleeFor(node.target()), node);
}

bool SameLocation(const Location& a, const Location& b) {
  return a == b || (a && b && *a == *b);
}

void PrintStatements(const Graph& graph, const std::string& indent, Drain drain,
                     std::string& out) {
  const std::vector<Node*> nodes = graph.nodes();
  NodeMap<size_t> uses(graph);
  Location location;
  bool is_first = true;
  for (const Node* node : nodes) {
    if (node->op() == Op::kPlaceholder) continue;
    if (node->op() == Op::kOutput) {
      absl::StrAppend(&out, indent, "return ", SourceText(node->args()[0]),
                      "\n");
      break;
    }
    if (!SameLocation(location, node->location())) {
      location = node->location();
      absl::StrAppend(&out, is_first ? "" : "\n", indent,
                      LocationComment(location), "\n");
    }
    absl::StrAppend(&out, indent, node->name(), Annotation(*node), " = ",
                    Operation(*node));
    // Without this, Python would keep every value until the function returns.
    std::string released;
    for (const Node* input : node->inputs()) {
      if (++uses[input] == input->users().size())
        absl::StrAppend(&released, input->name(), " = ");
    }
    if (node->users().empty()) absl::StrAppend(&released, node->name(), " = ");
    if (!released.empty()) absl::StrAppend(&out, ";  ", released, "None");
    if (node->tags() != Tags())
      absl::StrAppend(&out, "  # tags: ", TagsText(node->tags()));
    out += "\n";
    is_first = false;
    drain(out);
  }
}

void PrintClass(const Graph& graph, const Attributes& attributes,
                absl::string_view name, const std::string& indent, Drain drain,
                std::string& out) {
  absl::StrAppend(&out, indent, "class ", name, "(torch.nn.Module):\n");
  if (!attributes.empty()) {
    absl::StrAppend(&out, indent, "    def __init__(self):\n", indent,
                    "        super().__init__()\n");
    for (const auto& [attribute, source] : attributes)
      absl::StrAppend(&out, indent, "        self.", attribute, " = ", source,
                      "\n");
    out += "\n";
  }
  absl::StrAppend(&out, indent, "    def forward(self");
  for (const Node* input : graph.inputs())
    absl::StrAppend(&out, ", ", input->name(), Annotation(*input));
  out += "):\n";
  PrintStatements(graph, indent + "        ", drain, out);
  std::set<std::string> bodies;
  for (const Node* node : graph.nodes()) {
    if (IsLoop(*node) && !node->inputs().empty())
      bodies.insert(node->inputs()[0]->target());
  }
  for (const auto& [subgraph_name, subgraph] : graph.subgraphs()) {
    out += "\n";
    PrintClass(*subgraph, {}, subgraph_name, indent + "    ", drain, out);
    // PyTorch's higher-order ops call an instance.
    if (!bodies.contains(subgraph_name))
      absl::StrAppend(&out, "\n", indent, "    ", subgraph_name, " = ",
                      subgraph_name, "()\n");
  }
}

}  // namespace

std::string PrintText(const Graph& graph, const Attributes& attributes,
                      Drain drain) {
  std::string out = absl::StrCat(kVersionComment, kTextVersion, "\n", kImports);
  PrintClass(graph, attributes, "GraphModule", "", drain, out);
  return out;
}

}  // namespace autochunk
