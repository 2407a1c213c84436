#include <limits>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "formats/archive/exported_program.h"
#include "formats/support/limits.h"
#include "formats/syntax/names.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"
#include "formats/syntax/type_text.h"
#include "graph/device.h"
#include "graph/loop.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

using foreign::Integer;
using foreign::Items;
using foreign::Json;
using foreign::Optional;
using foreign::Text;

// A union is an object with one member. Empty and null for any other value.
std::pair<std::string, const Json&> ReadUnion(const Json& json) {
  if (!json.is_object() || json.size() != 1) return {"", Optional(json, "")};
  return {json.begin().key(), json.front()};
}

absl::string_view EnumSource(absl::string_view kind, const Json& number) {
  for (const ExportEnum& member : kExportEnums) {
    if (member.kind == kind && number == member.number) return member.source;
  }
  return "";
}

std::string ReadDevice(const Json& json) {
  const Json& index = Optional(json, "index");
  return index.is_null()
             ? Text(json.at("type"))
             : absl::StrCat(Text(json.at("type")), ":", Integer(index));
}

// JSON has no words for the floats that are not finite.
double ReadFloat(const Json& json) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (json == "Infinity") return kInfinity;
  if (json == "-Infinity") return -kInfinity;
  return json == "NaN" ? std::numeric_limits<double>::quiet_NaN()
                       : json.get<double>();
}

std::optional<SymInt> ReadSymInt(const Json& json, ExportedProgram& program) {
  if (json.contains("as_int")) return Integer(json.at("as_int"));
  const Json& expression = json.at("as_expr");
  std::optional<SymInt> size =
      ParseSympy(Text(expression.at("expr_str")), program.symbols);
  const Json& hint = Optional(Optional(expression, "hint"), "as_int");
  if (size && size->AsSymbol() != nullptr && !hint.is_null() &&
      Integer(hint) > 0)
    program.hints.emplace(*size->AsSymbol(), Integer(hint));
  return size;
}

std::optional<Shape> ReadShape(const Json& json, ExportedProgram& program) {
  Shape shape;
  for (const Json& item : Items(json)) {
    const std::optional<SymInt> size = ReadSymInt(item, program);
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

class GraphReader {
 public:
  GraphReader(const Json& json, ExportedProgram& program, bool is_outermost)
      : json_(json), program_(program), is_outermost_(is_outermost) {}

  absl::StatusOr<Graph> Read() && {
    for (const Json& input : Items(json_.at("inputs"))) {
      AC_RETURN_IF_ERROR(AddInput(input));
    }
    const Json::array_t& nodes = Items(json_.at("nodes"));
    for (size_t i = 0; i < nodes.size(); ++i) {
      const absl::Status status =
          foreign::Guarded([&] { return AddCall(nodes[i]); });
      if (!status.ok()) return Within(absl::StrCat("node ", i), status);
    }
    Arguments results;
    for (const Json& output : Items(json_.at("outputs"))) {
      AC_ASSIGN_OR_RETURN(results.emplace_back(), ReadArgument(output));
    }
    if (Optional(json_, "is_single_tensor_return") == true &&
        results.size() == 1) {
      graph_.Add({Op::kOutput, "output", std::move(results)});
    } else {
      graph_.AddOutput(std::move(results));
    }
    return std::move(graph_);
  }

 private:
  // A value that an input or an output introduces; without a name if it is a
  // constant.
  struct Named {
    std::string name;
    Type type;
    const Json* entry = nullptr;
  };

  Named ReadNamed(const std::string& kind, const Json& json) {
    const ValueKind* known = FindValueKind(kind);
    const Json& name =
        Optional(json, absl::StartsWith(kind, "as_sym") ? "as_name" : "name");
    if (known == nullptr || name.is_null()) return {};
    Named value{Text(name), {}, &json_.at(known->table).at(Text(name))};
    if (kind == "as_tensor")
      value.type = ReadTensorMeta(*value.entry, program_);
    if (kind == "as_sym_int") {
      if (const std::optional<SymInt> size = ReadSymInt(*value.entry, program_))
        value.type = *size;
    }
    if (value.type.is_unknown()) {
      value.type =
          Type::Opaque(absl::StrCat(kind.substr(3), " ", value.entry->dump()));
      program_.opaque_values.emplace(
          *value.type.opaque(),
          ExportedProgram::Value{known->kind, value.entry});
    }
    return value;
  }

  absl::StatusOr<Node*> Define(NodeSpec spec, const Named& value) {
    if (!value.name.empty()) spec.name = value.name;
    if (!IsIdentifier(spec.name))
      return Invalid(Json(spec.name).dump(), " is not a valid name");
    spec.type = value.type;
    Node* node = graph_.Add(std::move(spec));
    if (!InferAndCheck(*node).ok()) node->MakeOpaque();
    AC_RETURN_IF_ERROR(InferAndCheck(*node));
    AC_RETURN_IF_ERROR(CheckNames(*node));
    if (value.name.empty()) return node;
    if (!scope_.emplace(value.name, node).second)
      return Invalid("`", value.name, "` is defined twice");
    if (is_outermost_)
      program_.values[node->name()] = {value.type, value.entry};
    return node;
  }

  absl::Status AddInput(const Json& json) {
    const auto [kind, content] = ReadUnion(json);
    const size_t index = graph_.size();
    std::string name = absl::StrCat("arg", index);
    if (is_outermost_) {
      const Json& specs =
          program_.json.at("graph_module").at("signature").at("input_specs");
      const Json& given =
          Optional(Optional(specs.at(index), "constant_input"), "name");
      if (given.is_string() && IsIdentifier(Text(given))) name = Text(given);
    }
    const Named value = ReadNamed(kind, content);
    AC_ASSIGN_OR_RETURN(const Node* node,
                        Define({.op = Op::kPlaceholder, .name = name}, value));
    // The signature refers to it by that name.
    if (value.name.empty() || node->name() == value.name)
      return absl::OkStatus();
    return Invalid("`", value.name, "` is defined twice");
  }

  absl::StatusOr<Argument> Reference(const Json& name) const {
    const auto found = scope_.find(Text(name));
    if (found == scope_.end()) return Invalid(name.dump(), " is not defined");
    return found->second;
  }

  absl::StatusOr<Argument> ReadSubgraph(const Json& json) {
    const std::string& name = Text(json.at("name"));
    if (!IsIdentifier(name))
      return Invalid(Json(name).dump(), " is not a valid name");
    absl::StatusOr<Graph> read =
        GraphReader(json.at("graph"), program_, /*is_outermost=*/false).Read();
    AC_RETURN_IF_ERROR(Within(absl::StrCat("in `", name, "`"), read.status()));
    auto subgraph = std::make_shared<const Graph>(*std::move(read));
    program_.subgraphs[subgraph] = &json.at("graph");
    return graph_.Add({.op = Op::kGetAttr,
                       .target = graph_.AddSubgraph(name, subgraph),
                       .name = name});
  }

  absl::StatusOr<Argument> ReadList(absl::string_view kind, const Json& json) {
    Arguments items;
    for (const Json& item : Items(json)) {
      AC_ASSIGN_OR_RETURN(items.emplace_back(), ReadValue(kind, item));
    }
    return Argument::List(std::move(items));
  }

  absl::StatusOr<Argument> ReadValue(absl::string_view kind, const Json& json) {
    if (kind == "as_none") return Argument();
    if (kind == "as_int" && foreign::IsBeyondInt64(json))
      return Argument::Expr(json.dump());
    if (kind == "as_int") return Integer(json);
    if (kind == "as_float") return ReadFloat(json);
    if (kind == "as_bool") return json.get<bool>();
    if (kind == "as_string") return Argument::String(Text(json));
    if (kind == "as_name") return Reference(json);
    if (kind == "as_tensor") return Reference(json.at("name"));
    if (kind == "as_graph") return ReadSubgraph(json);
    if (kind == "as_optional_tensor" || kind == "as_sym_int" ||
        kind == "as_sym_float" || kind == "as_sym_bool")
      return ReadArgument(json);
    if (kind == "as_nested_tensors") return ReadList("as_tensors", json);
    if (kind == "as_int_lists") return ReadList("as_ints", json);
    if (kind == "as_float_lists") return ReadList("as_floats", json);
    if (absl::ConsumeSuffix(&kind, "s")) return ReadList(kind, json);
    if (kind != "as_string_to_argument")
      return Invalid("an argument is of the unknown kind `", Printable(kind),
                     "`");
    Arguments items;
    for (const auto& [key, value] : foreign::Members(json)) {
      items.push_back(Argument::String(key));
      AC_ASSIGN_OR_RETURN(items.emplace_back(), ReadArgument(value));
    }
    return Argument::Container(Argument::Kind::kDict, std::move(items));
  }

  // Empty unless the argument is one that we keep as Python source. One that we
  // have no name for is written so that Python refuses it.
  static std::string ConstantSource(const std::string& kind, const Json& json) {
    if (kind == "as_device" && IsDeviceName(ReadDevice(json)))
      return DeviceArgument(ReadDevice(json)).text();
    if (kind == "as_operator" && IsDottedName(Text(json)) &&
        absl::StrContains(Text(json), '.'))
      return Text(json);
    if (kind == "as_complex") {
      return absl::StrCat("complex(",
                          Argument(ReadFloat(json.at("real"))).ToString(), ", ",
                          Argument(ReadFloat(json.at("imag"))).ToString(), ")");
    }
    if (kind != "as_scalar_type" && kind != "as_memory_format" &&
        kind != "as_layout")
      return "";
    const absl::string_view source = EnumSource(kind, json);
    return source.empty()
               ? absl::StrCat("<", kind.substr(3), " ", Integer(json), ">")
               : std::string(source);
  }

  absl::StatusOr<Argument> ReadArgument(const Json& json) {
    const auto [kind, content] = ReadUnion(json);
    if (kind == "as_custom_obj") return Reference(content.at("name"));
    std::string source = ConstantSource(kind, content);
    if (source.empty()) return ReadValue(kind, content);
    program_.constants.emplace(source, &json);
    return Argument::Expr(std::move(source));
  }

  absl::Status ReadArguments(const Json& json, NodeSpec& call) {
    std::vector<std::string> parameters;
    for (const Json& input : Items(json.at("inputs"))) {
      const std::string& name = Text(input.at("name"));
      if (Optional(input, "kind").is_null() && !name.empty())
        return Invalid(
            "an argument has no `kind`; load and save the program "
            "with a later PyTorch");
      AC_ASSIGN_OR_RETURN(Argument value, ReadArgument(input.at("arg")));
      if (name.empty() || input.at("kind") == kPositional) {
        parameters.push_back(name);
        call.args.push_back(std::move(value));
      } else if (IsIdentifier(name) && call.kwargs.size() < kMaxKeywords) {
        call.kwargs.emplace_back(name, std::move(value));
      } else {
        return Invalid(Json(name).dump(), " is not a valid keyword");
      }
    }
    std::vector<std::string>& known = program_.callees[call.target].parameters;
    if (parameters.size() > known.size()) known = std::move(parameters);
    return absl::OkStatus();
  }

  // What a call returns: a value, or a tuple of these. FX takes each element
  // with a node of its own, which the JSON leaves out.
  struct Result {
    Named value;
    std::vector<Result> elements;
  };

  Result ReadResult(const std::string& kind, const Json& json) {
    if (!json.is_array()) return {ReadNamed(kind, json)};
    Result tuple;
    std::vector<Type> types;
    for (const Json& item : json) {
      tuple.elements.push_back(
          kind.empty()
              ? ReadResult(ReadUnion(item).first, ReadUnion(item).second)
              : ReadResult(kind.substr(0, kind.size() - 1), item));
      types.push_back(tuple.elements.back().value.type);
    }
    tuple.value.type = Type::Tuple(std::move(types));
    return tuple;
  }

  absl::StatusOr<Node*> DefineResult(NodeSpec spec, const Result& result) {
    AC_ASSIGN_OR_RETURN(Node* const node,
                        Define(std::move(spec), result.value));
    for (size_t i = 0; i < result.elements.size(); ++i) {
      if (result.elements[i].value.type.is_unknown()) continue;
      AC_RETURN_IF_ERROR(
          DefineResult({.target = "operator.getitem",
                        .args = {node, i},
                        .name = absl::StrCat(node->name(), "_item", i),
                        .location = node->location()},
                       result.elements[i])
              .status());
    }
    return node;
  }

  absl::Status AddCall(const Json& json) {
    const std::string& spelling = Text(json.at("target"));
    if (!IsDottedName(spelling))
      return Invalid(Json(spelling).dump(), " is not a valid target");
    NodeSpec call{.target =
                      TargetFor(absl::StripPrefix(spelling, "builtins."))};
    if (call.target == kLoopTarget)
      return Invalid("an archive cannot hold a loop");
    AC_RETURN_IF_ERROR(ReadArguments(json, call));
    const Json& metadata = json.at("metadata");
    if (const Json& trace = Optional(metadata, "stack_trace");
        trace.is_string())
      call.location = InnermostFrame(Text(trace));
    if (call.location != nullptr) program_.metadata[call.location] = &metadata;
    const Json& name = Optional(json, "name");
    call.name =
        name.is_string() ? Text(name) : absl::StrCat("call_", graph_.size());

    const Json& outputs = json.at("outputs");
    Result result;
    const bool is_single =
        Items(outputs).size() == 1 &&
        (Optional(json, "is_hop_single_tensor_return") != false ||
         ReadUnion(outputs[0]).second.is_array() ||
         outputs[0].contains("as_none"));
    if (is_single) {
      result =
          ReadResult(ReadUnion(outputs[0]).first, ReadUnion(outputs[0]).second);
    } else if (!outputs.empty()) {
      result = ReadResult("", outputs);
    }
    ExportedProgram::Callee& callee = program_.callees[call.target];
    callee.spelling = spelling;
    callee.returns_list |= is_single && result.value.type.tuple() != nullptr;
    AC_ASSIGN_OR_RETURN(const Node* node,
                        DefineResult(std::move(call), result));
    if (is_outermost_) program_.nodes[node->name()] = &json;
    return absl::OkStatus();
  }

  const Json& json_;
  ExportedProgram& program_;
  bool is_outermost_;
  Graph graph_;
  absl::flat_hash_map<std::string, Node*> scope_;
};

}  // namespace

Type ReadTensorMeta(const Json& meta, ExportedProgram& program) {
  const std::optional<DType> dtype =
      DTypeFromTorchName(EnumSource("as_scalar_type", meta.at("dtype")));
  std::optional<Shape> shape = ReadShape(meta.at("sizes"), program);
  std::string device = ReadDevice(meta.at("device"));
  if (!dtype || !shape || meta.at("layout") != kStridedLayout ||
      !IsDeviceName(device))
    return {};
  return TensorType{*dtype, *std::move(shape),
                    ReadShape(meta.at("strides"), program), std::move(device)};
}

absl::StatusOr<Graph> ReadProgram(ExportedProgram& program) {
  return foreign::Guarded([&] {
    return GraphReader(
               std::as_const(program.json).at("graph_module").at("graph"),
               program,
               /*is_outermost=*/true)
        .Read();
  });
}

}  // namespace autochunk
