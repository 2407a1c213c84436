#include "formats/expression_parser.h"

#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/python_syntax.h"

namespace autochunk {
namespace {

using Kind = Argument::Kind;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

}  // namespace

absl::StatusOr<Argument> ExpressionParser::Container(Kind kind,
                                                     absl::string_view open,
                                                     absl::string_view close) {
  AC_RETURN_IF_ERROR(in_.Open(open));
  Arguments items;
  bool has_comma = false;
  while (in_.Peek() != close[0]) {
    AC_ASSIGN_OR_RETURN(items.emplace_back(), Value());
    if (kind == Kind::kDict) {
      AC_RETURN_IF_ERROR(in_.Expect(":"));
      AC_ASSIGN_OR_RETURN(items.emplace_back(), Value());
    }
    if (!in_.Consume(",")) break;
    has_comma = true;
  }
  AC_RETURN_IF_ERROR(in_.Close(close));
  if (kind == Kind::kTuple && items.size() == 1 && !has_comma) return items[0];
  return Argument::Container(kind, std::move(items));
}

absl::StatusOr<Argument> ExpressionParser::Named() {
  const size_t start = in_.offset();
  const absl::string_view name = in_.DottedName();
  if (name.empty()) return in_.Expected("a value");
  if (in_.Peek() != '(') {
    if (Node* node = graph_.Find(name)) return node;
    if (name == "None") return Argument();
    if (name == "True" || name == "False") return name == "True";
    if (name == "inf" || name == "math.inf") return kInfinity;
    if (name == "nan" || name == "math.nan")
      return std::numeric_limits<double>::quiet_NaN();
    const absl::string_view root = name.substr(0, name.find('.'));
    if (graph_.Find(root) != nullptr)
      return in_.Error(start, "an attribute of a node needs a line of its own");
    if (root != name || name == "Ellipsis")
      return Argument::Expr(std::string(name));
    return in_.Error(start, absl::StrCat("`", name, "` is not defined"));
  }
  NodeSpec call;
  AC_RETURN_IF_ERROR(CallArguments(call));
  if (name == "slice" && call.kwargs.empty())
    return Argument::Container(Kind::kSlice, std::move(call.args));
  std::vector<std::string> parts;
  bool reads_node = false;
  auto add = [&](const std::string& prefix, const Argument& argument) {
    argument.ForEachSlot([&](const Argument&) { reads_node = true; });
    parts.push_back(prefix + argument.ToString());
  };
  for (const Argument& argument : call.args) add("", argument);
  for (const auto& [key, argument] : call.kwargs) add(key + "=", argument);
  if (reads_node)
    return in_.Error(start, "a call that reads a node needs a line of its own");
  return Argument::Expr(
      absl::StrCat(name, "(", absl::StrJoin(parts, ", "), ")"));
}

absl::StatusOr<Argument> ExpressionParser::Value() {
  if (in_.Peek() == '[') return Container(Kind::kList, "[", "]");
  if (in_.Peek() == '(') return Container(Kind::kTuple, "(", ")");
  if (in_.Peek() == '{') return Container(Kind::kDict, "{", "}");
  if (in_.AtString()) {
    AC_ASSIGN_OR_RETURN(std::string text, in_.String());
    return Argument::String(std::move(text));
  }
  const bool negative = in_.Consume("-");
  if (in_.AtNumber()) return in_.Number(negative);
  if (!negative) return Named();
  if (in_.ConsumeWord("inf")) return -kInfinity;
  return in_.Expected("a number");
}

absl::Status ExpressionParser::CallArguments(NodeSpec& call) {
  AC_RETURN_IF_ERROR(in_.Open("("));
  while (in_.Peek() != ')') {
    const size_t start = in_.offset();
    const absl::string_view key = in_.Identifier();
    if (!key.empty() && in_.Consume("=")) {
      for (const auto& [other, unused] : call.kwargs) {
        if (other == key)
          return in_.Error(start, absl::StrCat("`", key, "` is given twice"));
      }
      AC_ASSIGN_OR_RETURN(Argument value, Value());
      call.kwargs.emplace_back(key, std::move(value));
    } else {
      in_.Rewind(start);
      AC_ASSIGN_OR_RETURN(call.args.emplace_back(), Value());
      if (!call.kwargs.empty())
        return in_.Error(start, "a positional argument follows a keyword");
    }
    if (!in_.Consume(",")) break;
  }
  return in_.Close(")");
}

absl::StatusOr<NodeSpec> ExpressionParser::Operator() {
  const size_t start = in_.offset();
  if (in_.Consume("-") || in_.Consume("~")) {
    const bool negates = in_.Since(start) == "-";
    if (Node* operand = graph_.Find(in_.Identifier())) {
      return NodeSpec{.target = negates ? "operator.neg" : "operator.invert",
                      .args = {operand}};
    }
    in_.Rewind(start);
  }
  NodeSpec spec;
  AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Value());
  if (in_.Peek() == '[') {
    AC_RETURN_IF_ERROR(in_.Open("["));
    AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Value());
    AC_RETURN_IF_ERROR(in_.Close("]"));
    spec.target = "operator.getitem";
    return spec;
  }
  for (const InfixOperator& infix : kInfixOperators) {
    if (!in_.Consume(infix.symbol)) continue;
    AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Value());
    spec.target = std::string(infix.target);
    return spec;
  }
  return in_.Error(
      start,
      "expected a call, an attribute of self, a subscript or an operator");
}

absl::StatusOr<NodeSpec> ExpressionParser::Operation() {
  const size_t start = in_.offset();
  absl::string_view name = in_.DottedName();
  const bool is_call = !name.empty() && in_.Peek() == '(';
  NodeSpec spec;
  if (absl::ConsumePrefix(&name, "self.")) {
    spec = {is_call ? Op::kCallModule : Op::kGetAttr, std::string(name)};
    if (!is_call) return spec;
  } else if (!is_call) {
    in_.Rewind(start);
    return Operator();
  } else if (const size_t dot = name.find('.');
             dot != absl::string_view::npos && dot == name.rfind('.') &&
             graph_.Find(name.substr(0, dot)) != nullptr) {
    spec = {Op::kCallMethod,
            std::string(name.substr(dot + 1)),
            {graph_.Find(name.substr(0, dot))}};
  } else {
    spec.target = TargetFor(name);
  }
  AC_RETURN_IF_ERROR(CallArguments(spec));
  return spec;
}

}  // namespace autochunk
