#include "formats/syntax/expression_parser.h"

#include <array>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/support/limits.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/source_text.h"
#include "formats/syntax/type_text.h"
#include "graph/device.h"

namespace autochunk {
namespace {

using Kind = Argument::Kind;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// PyTorch's other names for dtypes.
constexpr std::array<std::pair<absl::string_view, DType>, 6> kDTypeSynonyms = {
    {{"torch.double", DType::kF64},
     {"torch.float", DType::kF32},
     {"torch.half", DType::kF16},
     {"torch.int", DType::kI32},
     {"torch.long", DType::kI64},
     {"torch.short", DType::kI16}}};

std::optional<Argument> BuiltIn(absl::string_view name) {
  if (name == "None") return Argument();
  if (name == "True" || name == "False") return name == "True";
  for (const auto& [synonym, dtype] : kDTypeSynonyms) {
    if (name == synonym) return dtype;
  }
  if (!absl::ConsumePrefix(&name, "math."))
    absl::ConsumePrefix(&name, "torch.");
  if (name == "inf") return kInfinity;
  if (name == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

// `float('inf')` and `torch.device('cuda:0')`, in the form that FX prints, and
// a constant that we have put in quotes.
std::optional<Argument> Folded(const NodeSpec& call) {
  if (call.args.size() != 1 || !call.kwargs.empty() ||
      call.args[0].kind() != Kind::kString)
    return std::nullopt;
  const std::string& text = call.args[0].text();
  if (double number = 0;
      call.target == "float" && absl::SimpleAtod(text, &number))
    return number;
  if (call.target == "device" && IsDeviceName(text))
    return DeviceArgument(text);
  if (call.target != kUnknownConstant ||
      absl::StrContains(text, kUnknownConstant))
    return std::nullopt;
  std::optional<Argument> quoted = ParseConstant(text);
  return quoted && quoted->kind() == Kind::kExpr ? quoted : std::nullopt;
}

}  // namespace

Node* Scope::Find(absl::string_view name) const {
  if (Node* node = graph == nullptr ? nullptr : graph->Find(name)) return node;
  const auto alias = aliases.find(name);
  return alias == aliases.end() ? nullptr : alias->second;
}

std::optional<Argument> ParseConstant(absl::string_view source) {
  Scanner in(source);
  const Scope no_nodes;
  absl::StatusOr<Argument> value = ExpressionParser(in, no_nodes).Value();
  if (!value.ok() || !in.AtEnd()) return std::nullopt;
  return *std::move(value);
}

std::string CallSource(const NodeSpec& call) {
  std::vector<std::string> parts;
  for (const Argument& argument : call.args)
    parts.push_back(argument.ToString());
  for (const auto& [key, argument] : call.kwargs)
    parts.push_back(absl::StrCat(key, "=", argument.ToString()));
  return absl::StrCat(call.target, "(", absl::StrJoin(parts, ", "), ")");
}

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
  if (in_.Peek() == '(') return Called(name, start);
  if (Node* node = scope_.Find(name)) return node;
  const absl::string_view root = name.substr(0, name.find('.'));
  if (scope_.Find(root) != nullptr)
    return in_.Error(start, "an attribute of a node needs a line of its own");
  if (std::optional<Argument> value = BuiltIn(name)) return *std::move(value);
  // FX names a class or function of a module by joining its path with `_`.
  if (root != name || name == "Ellipsis" || absl::StartsWith(name, "torch_"))
    return Argument::Expr(std::string(name));
  return in_.Error(start, absl::StrCat("`", name, "` is not defined"));
}

absl::StatusOr<Argument> ExpressionParser::Called(absl::string_view name,
                                                  size_t start) {
  NodeSpec call{.target =
                    std::string(name == "torch.device" ? "device" : name)};
  AC_RETURN_IF_ERROR(CallArguments(call));
  if (name == "slice" && call.kwargs.empty())
    return Argument::Container(Kind::kSlice, std::move(call.args));
  bool reads_node = false;
  auto note = [&](const Argument&) { reads_node = true; };
  for (const Argument& argument : call.args) argument.ForEachSlot(note);
  for (const auto& [key, argument] : call.kwargs) argument.ForEachSlot(note);
  if (!reads_node)
    return Folded(call).value_or(Argument::Expr(CallSource(call)));
  const absl::string_view last = name.substr(name.find_last_of("._") + 1);
  const bool is_class = absl::StartsWith(name, "torch_return_types_") ||
                        (!last.empty() && absl::ascii_isupper(last[0]) &&
                         !absl::StrContains(name, '.'));
  if (is_class && call.kwargs.empty())
    return Argument::Container(Kind::kTuple, std::move(call.args));
  return in_.Error(start, "a call that reads a node needs a line of its own");
}

absl::StatusOr<Argument> ExpressionParser::Number(bool negative) {
  AC_ASSIGN_OR_RETURN(Argument number, in_.Number(negative));
  // A complex number, as in (1+2j).
  const size_t end = in_.offset();
  const bool subtracts = in_.Consume("-");
  if (number.is_number() && (subtracts || in_.Consume("+")) && in_.AtNumber()) {
    const Argument rest = in_.Number().value_or(Argument());
    if (absl::EndsWith(rest.ToString(), "j")) {
      return Argument::Expr(absl::StrCat(
          "(", number.ToString(), subtracts ? "-" : "+", rest.ToString(), ")"));
    }
  }
  in_.Rewind(end);
  return number;
}

absl::StatusOr<Argument> ExpressionParser::Value() {
  if (in_.Peek() == '[') return Container(Kind::kList, "[", "]");
  if (in_.Peek() == '(') return Container(Kind::kTuple, "(", ")");
  if (in_.Peek() == '{') return Container(Kind::kDict, "{", "}");
  if (in_.AtString()) {
    AC_ASSIGN_OR_RETURN(std::string text, in_.String());
    return Argument::String(std::move(text));
  }
  if (in_.Consume("...")) return Argument::Expr("Ellipsis");
  if (in_.Peek() == '<') {
    AC_ASSIGN_OR_RETURN(std::string text, in_.ObjectRepr());
    return Argument::Expr(std::move(text));
  }
  const bool negative = in_.Consume("-");
  if (in_.AtNumber()) return Number(negative);
  if (!negative) return Named();
  const size_t start = in_.offset();
  if (const absl::StatusOr<Argument> value = Named();
      value.ok() && value->kind() == Kind::kFloat)
    return -value->number();
  in_.Rewind(start);
  return in_.Expected("a number");
}

// A value, or `start:stop:step`.
absl::StatusOr<Argument> ExpressionParser::Index() {
  Arguments parts;
  do {
    parts.emplace_back();
    if (absl::StrContains(":,]", in_.Peek())) continue;
    AC_ASSIGN_OR_RETURN(parts.back(), Value());
    if (parts.size() == 1 && in_.Peek() != ':') return parts[0];
  } while (parts.size() < 3 && in_.Consume(":"));
  if (parts.size() == 1) return in_.Expected("a value");
  parts.resize(3);
  return Argument::Container(Kind::kSlice, std::move(parts));
}

absl::StatusOr<Argument> ExpressionParser::Subscript() {
  AC_RETURN_IF_ERROR(in_.Open("["));
  Arguments items;
  bool is_tuple = false;
  do {
    AC_ASSIGN_OR_RETURN(items.emplace_back(), Index());
  } while (in_.Consume(",") && (is_tuple = true) && in_.Peek() != ']');
  AC_RETURN_IF_ERROR(in_.Close("]"));
  return is_tuple ? Argument::Container(Kind::kTuple, std::move(items))
                  : items[0];
}

absl::Status ExpressionParser::CallArguments(NodeSpec& call) {
  AC_RETURN_IF_ERROR(in_.Open("("));
  while (in_.Peek() != ')') {
    const size_t start = in_.offset();
    const absl::string_view key = in_.Identifier();
    if (!key.empty() && in_.Consume("=")) {
      if (call.kwargs.size() == kMaxKeywords)
        return in_.Error(start, absl::StrCat("a call has more than ",
                                             kMaxKeywords, " keywords"));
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
  for (const PythonOperator& prefix : kPrefixOperators) {
    if (!in_.Consume(prefix.symbol)) continue;
    if (Node* operand = scope_.Find(in_.Identifier()))
      return NodeSpec{.target = std::string(prefix.target), .args = {operand}};
    in_.Rewind(start);
  }
  NodeSpec spec;
  AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Value());
  if (in_.Peek() == '[') {
    AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Subscript());
    spec.target = "operator.getitem";
    return spec;
  }
  for (const PythonOperator& infix : kInfixOperators) {
    if (!in_.Consume(infix.symbol)) continue;
    AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), Value());
    spec.target = std::string(infix.target);
    return spec;
  }
  return in_.Error(
      start,
      "expected a call, an attribute of self, a subscript or an operator");
}

// What follows `self` in `self.a.b` or `getattr(self.a, "0").b`, from its dot.
absl::StatusOr<std::string> ExpressionParser::AttributePath() {
  std::string path;
  if (in_.ConsumeWord("getattr")) {
    AC_RETURN_IF_ERROR(in_.Open("("));
    AC_ASSIGN_OR_RETURN(path, AttributePath());
    AC_RETURN_IF_ERROR(in_.Expect(","));
    if (!in_.AtString()) return in_.Expected("the name of an attribute");
    AC_ASSIGN_OR_RETURN(const std::string name, in_.String());
    AC_RETURN_IF_ERROR(in_.Close(")"));
    absl::StrAppend(&path, ".", name);
  } else if (!in_.ConsumeWord("self")) {
    return in_.Expected("`self`");
  }
  while (in_.Consume(".")) {
    const absl::string_view name = in_.Identifier();
    if (name.empty()) return in_.Expected("the name of an attribute");
    absl::StrAppend(&path, ".", name);
  }
  return path;
}

absl::StatusOr<NodeSpec> ExpressionParser::Operation() {
  const size_t start = in_.offset();
  while (in_.Consume("getattr(")) {
  }
  const bool is_of_self = in_.ConsumeWord("self");
  in_.Rewind(start);
  NodeSpec spec;
  if (is_of_self) {
    AC_ASSIGN_OR_RETURN(const std::string path, AttributePath());
    if (path.size() < 2) return in_.Expected("an attribute of self");
    spec = {in_.Peek() == '(' ? Op::kCallModule : Op::kGetAttr, path.substr(1)};
    if (spec.op == Op::kGetAttr) return spec;
  } else {
    const absl::string_view name = in_.DottedName();
    const bool is_call = !name.empty() && in_.Peek() == '(';
    const size_t dot = name.find('.');
    Node* owner = dot != absl::string_view::npos && dot == name.rfind('.')
                      ? scope_.Find(name.substr(0, dot))
                      : nullptr;
    const std::string member(owner == nullptr ? "" : name.substr(dot + 1));
    if (owner != nullptr && !is_call)
      return NodeSpec{.target = "getattr",
                      .args = {owner, Argument::String(member)}};
    if (!is_call) {
      in_.Rewind(start);
      return Operator();
    }
    spec = owner == nullptr ? NodeSpec{.target = TargetFor(name)}
                            : NodeSpec{Op::kCallMethod, member, {owner}};
  }
  AC_RETURN_IF_ERROR(CallArguments(spec));
  return spec;
}

}  // namespace autochunk
