#include "graph/ops/table.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/macros.h"

namespace autochunk {
namespace {

Argument ParseDefault(absl::string_view text) {
  if (text == "None") return {};
  if (text == "[]") return Argument::List({});
  if (text == "True" || text == "False") return text == "True";
  if (int64_t integer = 0; absl::SimpleAtoi(text, &integer)) return integer;
  if (double number = 0; absl::SimpleAtod(text, &number)) return number;
  return Argument::String(std::string(text));
}

Parameter ParseParameter(absl::string_view text) {
  using Kind = Parameter::Kind;
  static const auto* const kKinds = new std::map<absl::string_view, Kind>{
      {"Tensor", Kind::kTensor}, {"Operand", Kind::kOperand},
      {"Scalar", Kind::kScalar}, {"int", Kind::kInt},
      {"Size", Kind::kSize},     {"bool", Kind::kBool},
      {"DType", Kind::kDType},   {"any", Kind::kAny}};
  std::vector<absl::string_view> words =
      absl::StrSplit(text, absl::ByAnyChar(" ="));
  Parameter parameter{std::string(words[1])};
  parameter.is_optional = absl::ConsumeSuffix(words.data(), "?");
  parameter.is_list = absl::ConsumeSuffix(words.data(), "[]");
  parameter.kind = kKinds->at(words[0]);
  if (words.size() > 2) parameter.default_value = ParseDefault(words[2]);
  return parameter;
}

}  // namespace

std::vector<std::string> QualifiedOpNames(absl::string_view names) {
  std::vector<std::string> qualified =
      absl::StrSplit(names, ' ', absl::SkipEmpty());
  for (std::string& name : qualified) {
    if (absl::StrContains(name, "::")) {
      name.replace(name.find("::"), 2, ".");
    } else {
      name.insert(0, "aten.");
    }
  }
  return qualified;
}

void SchemaTable::Add(absl::string_view names, absl::string_view parameters,
                      OpKind kind, Infer infer, ResultType result_type) {
  OpSchema schema{"", kind, {}, infer, result_type};
  for (const absl::string_view text : absl::StrSplit(parameters, ", ")) {
    schema.parameters.push_back(ParseParameter(text));
  }
  for (const std::string& name : QualifiedOpNames(names)) {
    schema.name = name;
    AC_CHECK(schemas_.emplace(name, schema).second);
  }
}

void SchemaTable::Restrict(DTypes dtypes, absl::string_view names) {
  for (const std::string& name : QualifiedOpNames(names))
    schemas_.at(name).dtypes = dtypes;
}

}  // namespace autochunk
