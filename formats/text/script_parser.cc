#include "formats/text/script_parser.h"

#include <optional>
#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/syntax/expression_parser.h"
#include "formats/syntax/source_text.h"
#include "formats/syntax/type_text.h"
#include "graph/device.h"

namespace autochunk {
namespace {

const Argument& Keyword(const NodeSpec& call, absl::string_view name) {
  static const auto* const kNone = new Argument;
  const auto found =
      std::ranges::find(call.kwargs, name, &Keywords::value_type::first);
  return found == call.kwargs.end() ? *kNone : found->second;
}

// Of `tensor([[1., 2.]])`, `torch.randn([2, 3])` or `torch.randint(1,
// size=[2])`.
Type TypeOfConstant(const NodeSpec& call) {
  if (call.args.empty()) return {};
  TensorType type;
  const Argument* sizes = &Keyword(call, "size");
  if (call.target == "torch.randn") sizes = call.args.data();
  if (call.target == "torch.tensor") {
    const Argument* leaf = call.args.data();
    for (; leaf->is_sequence() && !leaf->items().empty();
         leaf = leaf->items().data())
      type.shape.emplace_back(std::ssize(leaf->items()));
    if (leaf->is_sequence()) type.shape.emplace_back(0);
    if (leaf->is_int()) type.dtype = DType::kI64;
    if (leaf->kind() == Argument::Kind::kBool) type.dtype = DType::kBool;
    if (leaf->kind() == Argument::Kind::kExpr) type.dtype = DType::kC64;
  } else if (!sizes->is_sequence()) {
    return {};
  }
  if (sizes->is_sequence()) {
    if (!std::ranges::all_of(sizes->items(), &Argument::is_int)) return {};
    type.shape = sizes->shape();
  }
  const Argument& dtype = Keyword(call, "dtype");
  if (!dtype.is_none() && !dtype.dtype()) return {};
  type.dtype = dtype.dtype().value_or(type.dtype);
  type.device = DeviceName(Keyword(call, "device"));
  return IsDeviceName(type.device) ? type : Type();
}

std::string QuotedCallSource(NodeSpec call) {
  for (Argument& argument : call.args)
    argument = Argument::Expr(SourceText(argument));
  for (auto& [key, argument] : call.kwargs)
    argument = Argument::Expr(SourceText(argument));
  return CallSource(call);
}

// A call and the methods that are chained to it, as source that needs only
// `torch`.
absl::StatusOr<std::string> Constant(Scanner& in, Type& type) {
  const Scope nothing;
  ExpressionParser expressions(in, nothing);
  NodeSpec call{.target = std::string(in.DottedName())};
  std::string source;
  if (call.target == "torch.nn.Parameter") {
    AC_RETURN_IF_ERROR(in.Open("("));
    AC_ASSIGN_OR_RETURN(source, Constant(in, type));
    AC_RETURN_IF_ERROR(in.Close(")"));
    return absl::StrCat(call.target, "(", source, ")");
  }
  if (call.target.empty()) return in.Expected("a call");
  if (!absl::StartsWith(call.target, "torch."))
    call.target.insert(0, call.target == "tensor" ? "torch." : "torch.nn.");
  AC_RETURN_IF_ERROR(expressions.CallArguments(call));
  type = TypeOfConstant(call);
  source = QuotedCallSource(call);
  while (in.Consume(".")) {
    NodeSpec method{.target = std::string(in.Identifier())};
    if (method.target != "to" && method.target != "cuda")
      return in.Expected("`to`");
    AC_RETURN_IF_ERROR(expressions.CallArguments(method));
    absl::StrAppend(&source, ".", QuotedCallSource(method));
    if (type.tensor() == nullptr) continue;
    TensorType moved = *type.tensor();
    moved.device = method.args.empty() ? "cuda:0" : DeviceName(method.args[0]);
    type = IsDeviceName(moved.device) ? moved : Type();
  }
  return source;
}

absl::Status ReadMember(absl::string_view statement, Members& members) {
  Scanner in(statement);
  absl::string_view target = in.DottedName();
  if (!absl::ConsumePrefix(&target, "self.")) return in.Expected("`self`");
  std::string name(target);
  if (target == "register_buffer") {
    AC_RETURN_IF_ERROR(in.Open("("));
    if (!in.AtString()) return in.Expected("a name");
    AC_ASSIGN_OR_RETURN(name, in.String());
  }
  AC_RETURN_IF_ERROR(in.Expect(target == "register_buffer" ? "," : "="));
  if (!IsIdentifier(name)) return in.Expected("a name");
  const size_t start = in.offset();
  if (const absl::string_view callee = in.Identifier(); in.Consume("()"))
    members.classes[name] = std::string(callee);
  in.Rewind(start);
  Type type;
  AC_ASSIGN_OR_RETURN(members.sources[name], Constant(in, type));
  members.types[name] = type;
  return absl::OkStatus();
}

// The arguments of a call as text, since sizes may be any arithmetic.
struct RawCall {
  std::vector<absl::string_view> args;
  std::map<absl::string_view, absl::string_view> kwargs;
};

absl::StatusOr<RawCall> ReadRawCall(Scanner& in) {
  RawCall call;
  AC_RETURN_IF_ERROR(in.Open("("));
  while (in.Peek() != ')') {
    const size_t start = in.offset();
    if (const absl::string_view key = in.Identifier();
        !key.empty() && in.Consume("=")) {
      call.kwargs[key] = in.Balanced(",");
    } else {
      in.Rewind(start);
      call.args.push_back(in.Balanced(","));
    }
    if (!in.Consume(",")) break;
  }
  AC_RETURN_IF_ERROR(in.Close(")"));
  return call;
}

// None if it does not parse.
Argument Literal(absl::string_view source) {
  Scanner in(source);
  return ExpressionParser(in, Scope()).Value().value_or(Argument());
}

// Without strides, a tensor is contiguous.
absl::StatusOr<Type> DeclaredTensor(absl::string_view shape,
                                    absl::string_view strides,
                                    absl::string_view dtype,
                                    absl::string_view device) {
  const std::optional<DType> known =
      dtype.empty() ? DType::kF32 : Literal(dtype).dtype();
  if (!known) return Type::Opaque("torch.Tensor");
  TensorType type{*known,
                  {},
                  Shape(),
                  device.empty() ? "cpu" : DeviceName(Literal(device))};
  if (!IsDeviceName(type.device)) type.device.clear();
  AC_ASSIGN_OR_RETURN(type.shape, ParseSizeTuple(shape));
  if (!strides.empty()) {
    AC_ASSIGN_OR_RETURN(type.strides, ParseSizeTuple(strides));
    return type;
  }
  for (int dim = 0; dim < type.rank(); ++dim)
    type.strides->push_back(
        Product(absl::MakeSpan(type.shape).subspan(dim + 1)));
  return type;
}

// `reader.symint(512, expr='s0')`
absl::StatusOr<Type> Size(RawCall& call, Sizes& hints) {
  const absl::string_view value = call.args.empty() ? "" : call.args[0];
  const Argument expression = Literal(call.kwargs["expr"]);
  const absl::StatusOr<SymInt> size = ParseSize(
      expression.kind() == Argument::Kind::kString ? expression.text() : value);
  if (!size.ok() || (value == "None" && expression.is_none())) return Type();
  if (size->AsSymbol() != nullptr && Literal(value).is_int())
    hints[*size->AsSymbol()] = Literal(value).integer();
  return *size;
}

}  // namespace

Members ParseInit(Scanner& in, size_t indentation) {
  Members members;
  while (in.NextCode() && in.Indentation() > indentation) {
    ReadMember(in.Balanced("\n"), members).IgnoreError();
    in.RestOfLine();
  }
  std::erase_if(members.sources,
                [](const auto& member) { return member.second.empty(); });
  return members;
}

absl::StatusOr<std::vector<Type>> ParseLoadArgs(Scanner& in, size_t indentation,
                                                Sizes& hints) {
  std::vector<Type> types;
  std::vector<size_t> bare_sizes;  // Whose symbol the script does not name.
  std::map<absl::string_view, absl::string_view> devices;  // By storage.
  for (; in.NextCode() && in.Indentation() > indentation; in.RestOfLine()) {
    const size_t start = in.offset();
    absl::string_view callee = in.DottedName();
    if (callee == "pass") continue;
    const absl::string_view storage =
        in.Consume("=") ? std::exchange(callee, in.DottedName()) : "";
    AC_ASSIGN_OR_RETURN(RawCall call, ReadRawCall(in));
    absl::StatusOr<Type> type = Type();
    if (callee == "reader.storage") {
      devices[storage] = call.kwargs["device"];
      continue;
    }
    if (callee == "reader.symint") {
      if (!call.kwargs.contains("expr")) bare_sizes.push_back(types.size());
      type = Size(call, hints);
    } else if (callee == "reader.tensor") {
      call.args.resize(3);
      type = DeclaredTensor(call.args[1], call.args[2], call.kwargs["dtype"],
                            devices[call.args[0]]);
    }
    if (!type.ok()) return in.Error(start, type.status().message());
    types.push_back(*type);
  }
  // Where shapes are symbolic, such a size may be any of their symbols.
  std::set<std::string> symbols;
  for (const Type& type : types) type.CollectSymbols(symbols);
  for (const size_t index :
       symbols.empty() ? std::vector<size_t>() : bare_sizes) {
    const SymInt* size = types[index].size();
    if (size == nullptr || !size->is_constant()) continue;
    const std::string symbol = absl::StrCat("input_", index);
    hints[symbol] = size->value();
    types[index] = SymInt::Symbol(symbol);
  }
  return types;
}

absl::StatusOr<std::vector<Type>> ParseArgsList(Scanner& in) {
  std::vector<Type> types;
  AC_RETURN_IF_ERROR(in.Open("["));
  while (in.Peek() != ']') {
    const size_t start = in.offset();
    AC_ASSIGN_OR_RETURN(RawCall item, ReadRawCall(in));
    item.args.resize(4);
    const absl::StatusOr<Type> type =
        DeclaredTensor(item.args[0], item.args[1], item.args[2], item.args[3]);
    if (!type.ok()) return in.Error(start, type.status().message());
    types.push_back(*type);
    if (!in.Consume(",")) break;
  }
  AC_RETURN_IF_ERROR(in.Close("]"));
  return types;
}

}  // namespace autochunk
