#include "graph/schema.h"

#include <algorithm>

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

const SchemaTable& Table() {
  static const SchemaTable* const kTable = [] {
    auto* table = new SchemaTable;
    for (auto* add : {AddBatchedSchemas, AddCreateSchemas, AddIndexSchemas,
                      AddMatmulSchemas, AddPointwiseSchemas, AddReduceSchemas,
                      AddScalarSchemas, AddViewSchemas}) {
      add(*table);
    }
    return table;
  }();
  return *kTable;
}

bool FitsKind(const Argument& argument, Parameter::Kind kind) {
  using Kind = Parameter::Kind;
  const bool is_scalar = argument.is_number() || argument.size().has_value();
  switch (kind) {
    case Kind::kTensor:
      return argument.tensor() != nullptr;
    case Kind::kOperand:
      return argument.tensor() != nullptr || is_scalar;
    case Kind::kScalar:
      return is_scalar;
    case Kind::kInt:
      return argument.is_int();
    case Kind::kSize:
      return argument.size().has_value();
    case Kind::kBool:
      return argument.is_int() || argument.kind() == Argument::Kind::kBool;
    case Kind::kDType:
      return argument.dtype().has_value();
    case Kind::kAny:
      return true;
  }
  return false;
}

bool Fits(const Argument& argument, const Parameter& parameter) {
  const bool holds_tensors =
      parameter.is_list && parameter.kind == Parameter::Kind::kTensor;
  if (argument.is_none() && parameter.is_optional && !holds_tensors)
    return true;
  if (!parameter.is_list) return FitsKind(argument, parameter.kind);
  if (!argument.is_sequence())
    return parameter.kind == Parameter::Kind::kInt && argument.is_int();
  return std::ranges::all_of(argument.items(), [&](const Argument& item) {
    return FitsKind(item, parameter.kind) ||
           (item.is_none() && holds_tensors && parameter.is_optional);
  });
}

// Whether inference can work with a value of this type.
bool IsPlain(const Type& type) {
  if (type.tensor() != nullptr) return IsArithmetic(type.tensor()->dtype);
  return type.size() != nullptr || type.tuple() != nullptr;
}

// Valid in PyTorch but beyond inference: a complex literal, a dtype that we do
// not compute with, a dim that is only known at run time.
bool IsExotic(const Argument& argument, const Parameter& parameter) {
  using Kind = Parameter::Kind;
  if (parameter.kind == Kind::kAny) return false;
  if (argument.kind() == Argument::Kind::kExpr) {
    return !argument.dtype() || !IsArithmetic(*argument.dtype());
  }
  bool computed = false;
  argument.ForEachSlot(
      [&](const Argument& slot) { computed |= slot.size().has_value(); });
  return computed &&
         (parameter.kind == Kind::kInt || parameter.kind == Kind::kBool);
}

}  // namespace

bool Contains(DTypes set, DType dtype) {
  if (set == DTypes::kAll) return true;
  if (dtype == DType::kBool) return set == DTypes::kBits;
  return set == DTypes::kNumbers || IsFloat(dtype) == (set == DTypes::kFloats);
}

std::optional<size_t> OpSchema::Position(absl::string_view parameter) const {
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].name == parameter) return i;
  }
  return std::nullopt;
}

const Argument* OpSchema::Find(const NodeSpec& call, size_t position) const {
  if (position < call.args.size()) return &call.args[position];
  const Parameter& parameter = parameters[position];
  for (const auto& [key, value] : call.kwargs) {
    if (key == parameter.name) return &value;
  }
  return parameter.default_value ? &*parameter.default_value : nullptr;
}

absl::string_view WithoutOverload(absl::string_view target) {
  const size_t last = target.rfind('.');
  return last == target.find('.') ? target : target.substr(0, last);
}

const OpSchema* FindSchema(absl::string_view target) {
  const auto& schemas = Table().schemas();
  auto found = schemas.find(target);
  if (found == schemas.end()) found = schemas.find(WithoutOverload(target));
  return found == schemas.end() ? nullptr : &found->second;
}

const OpSchema* MatchSchema(const NodeSpec& call) {
  if (call.op != Op::kCallFunction || call.tags.opaque || call.tags.mutates)
    return nullptr;
  const OpSchema* schema = FindSchema(call.target);
  if (schema == nullptr || call.args.size() > schema->parameters.size())
    return nullptr;
  for (const auto& [key, value] : call.kwargs) {
    const std::optional<size_t> position = schema->Position(key);
    if (!position || *position < call.args.size()) return nullptr;
  }
  for (size_t i = call.args.size(); i < schema->parameters.size(); ++i) {
    if (schema->Find(call, i) == nullptr) return nullptr;
  }
  return schema;
}

std::vector<const OpSchema*> AllSchemas() {
  std::vector<const OpSchema*> all;
  for (const auto& [name, schema] : Table().schemas()) all.push_back(&schema);
  std::ranges::sort(all, {}, &OpSchema::name);
  return all;
}

bool IsUnderstood(const Node& node) {
  if (node.schema() == nullptr) return false;
  for (const Node* input : node.inputs()) {
    if (!IsPlain(input->type())) return false;
  }
  for (size_t i = 0; i < node.schema()->parameters.size(); ++i) {
    if (IsExotic(node.arg(i), node.schema()->parameters[i])) return false;
  }
  return true;
}

absl::StatusOr<Type> InferType(const Node& node) {
  if (!IsUnderstood(node)) return Type();
  const std::vector<Parameter>& parameters = node.schema()->parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!Fits(node.arg(i), parameters[i])) {
      return Invalid(node.arg(i).ToString(), " is not a valid `",
                     parameters[i].name, "`");
    }
  }
  if (const DTypes dtypes = node.schema()->dtypes; dtypes != DTypes::kAll) {
    const DType dtype = HasKind(node, OpKind::kPointwise) ? PromotedType(node)
                                                          : Self(node).dtype;
    if (!Contains(dtypes, dtype))
      return Invalid("it is not defined for ", ShortName(dtype));
  }
  return node.schema()->infer(node);
}

}  // namespace autochunk
