#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "formats/archive/exported_program.h"
#include "formats/archive/plain_aten.h"
#include "formats/syntax/python_syntax.h"
#include "graph/device.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {
namespace {

using foreign::Json;
using foreign::Optional;
using Kind = Argument::Kind;

Json WriteUnion(const std::string& kind, Json content) {
  return Json::object({{kind, std::move(content)}});
}

Json WriteFloat(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

Json WriteDevice(const std::string& device) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(device.empty() ? "cpu" : device, ':');
  int64_t index = 0;
  return {
      {"type", parts.first},
      {"index", absl::SimpleAtoi(parts.second, &index) ? Json(index) : Json()}};
}

// Null unless `source` names a member of one of the schema's enumerations.
Json WriteEnum(absl::string_view source) {
  const auto* member =
      std::ranges::find(kExportEnums, source, &ExportEnum::source);
  return member == kExportEnums.end()
             ? Json()
             : WriteUnion(member->kind, member->number);
}

class ProgramWriter {
 public:
  explicit ProgramWriter(const ExportedProgram& program)
      : program_(program),
        json_(program.json),
        graph_(json_["graph_module"]["graph"]) {}

  absl::StatusOr<std::string> Write(const Graph& graph) && {
    graph_["nodes"] = Json::array();
    for (const ValueKind& kind : kValueKinds)
      graph_[kind.table] = Json::object();
    for (const Node* node : graph.nodes()) {
      if (node->op() == Op::kPlaceholder) Declare(node->name(), node->type());
      if (node->op() != Op::kCallFunction || IsTupleElement(*node)) continue;
      AC_RETURN_IF_ERROR(
          Within(absl::StrCat("`", node->name(), "`"), AddCall(*node)));
    }
    AC_RETURN_IF_ERROR(SetOutputs(graph.results()));
    ForgetLostSignatures();
    return json_.dump(-1, ' ', /*ensure_ascii=*/true,
                      Json::error_handler_t::replace);
  }

 private:
  Json WriteSize(const SymInt& size) const {
    if (size.is_constant()) return WriteUnion("as_int", size.value());
    const std::optional<int64_t> hint = size.Evaluate(program_.hints);
    return WriteUnion("as_expr",
                      {{"expr_str", PrintSympy(size, program_.symbols)},
                       {"hint", hint ? WriteUnion("as_int", *hint) : Json()}});
  }

  Json WriteTensorMeta(const TensorType& type) const {
    Json sizes = Json::array();
    Json strides = Json::array();
    for (int dim = 0; dim < type.rank(); ++dim) {
      sizes.push_back(WriteSize(type.shape[dim]));
      strides.push_back(WriteSize(
          type.strides ? (*type.strides)[dim]
                       : Product(absl::MakeSpan(type.shape).subspan(dim + 1))));
    }
    return {{"dtype", WriteEnum(TorchName(type.dtype)).front()},
            {"sizes", std::move(sizes)},
            {"requires_grad", false},
            {"device", WriteDevice(type.device)},
            {"strides", std::move(strides)},
            {"storage_offset", WriteSize(0)},
            {"layout", kStridedLayout}};
  }

  // The kind of argument that names a value of this type; null if none does.
  const char* KindOf(const Type& type) const {
    if (type.tensor() != nullptr) return "as_tensor";
    if (type.size() != nullptr) return "as_sym_int";
    return type.opaque() == nullptr
               ? nullptr
               : program_.opaque_values.at(*type.opaque()).kind;
  }

  Json Reference(const std::string& name, const Type& type) const {
    const char* kind = KindOf(type);
    if (kind == nullptr) return WriteUnion("as_none", true);
    if (absl::StartsWith(kind, "as_sym"))
      return WriteUnion(kind, WriteUnion("as_name", name));
    Json content = WriteUnion("name", name);
    if (type.opaque() != nullptr) {
      const Json& fqn = Optional(
          *program_.opaque_values.at(*type.opaque()).entry, "class_fqn");
      if (!fqn.is_null()) content["class_fqn"] = fqn;
    }
    return WriteUnion(kind, std::move(content));
  }

  // Enters a value in its table, as it was if it is what it was.
  void Declare(const std::string& name, const Type& type) {
    if (KindOf(type) == nullptr) return;
    Json& entry = graph_[FindValueKind(KindOf(type))->table][name];
    declared_.insert(name);
    if (const auto old = program_.values.find(name);
        old != program_.values.end() && old->second.first == type) {
      entry = *old->second.second;
    } else if (type.opaque() != nullptr) {
      entry = *program_.opaque_values.at(*type.opaque()).entry;
    } else {
      entry = type.size() != nullptr ? WriteSize(*type.size())
                                     : WriteTensorMeta(*type.tensor());
    }
  }

  // A list is of the kind of its items, and of the widest where they differ.
  static absl::StatusOr<Json> ListOf(const std::vector<Json>& items) {
    std::set<std::string> kinds;
    for (const Json& item : items) kinds.insert(item.begin().key());
    std::string kind = kinds.empty() ? "as_int" : *kinds.rbegin();
    if (kinds.erase("as_none") > 0) kind = "as_optional_tensor";
    Json contents = Json::array();
    for (const Json& item : items) {
      const std::string& own = item.begin().key();
      const bool is_member = (kind == "as_optional_tensor" &&
                              (own == "as_tensor" || own == "as_none")) ||
                             kind == absl::StrCat("as_sym_", own.substr(3));
      if (own != kind && !is_member)
        return Invalid("a list mixes ", own, " and ", kind);
      contents.push_back(is_member ? item : item.front());
    }
    if (kind == "as_tensors")
      return WriteUnion("as_nested_tensors", std::move(contents));
    if (kind == "as_ints")
      return WriteUnion("as_int_lists", std::move(contents));
    if (kind == "as_floats")
      return WriteUnion("as_float_lists", std::move(contents));
    return WriteUnion(kind + "s", std::move(contents));
  }

  absl::StatusOr<Json> WriteNode(const Node& node) const {
    if (node.op() != Op::kGetAttr) {
      const auto same = names_.find(&node);
      return Reference(same == names_.end() ? node.name() : same->second,
                       node.type());
    }
    const Json* graph =
        program_.subgraphs.at(node.graph().subgraphs().at(node.target()));
    return WriteUnion("as_graph", {{"name", node.name()}, {"graph", *graph}});
  }

  absl::StatusOr<Json> WriteConstant(const Argument& argument) const {
    if (const auto found = program_.constants.find(argument.text());
        found != program_.constants.end())
      return *found->second;
    if (Json member = WriteEnum(argument.text()); !member.is_null())
      return member;
    if (uint64_t wide = 0; absl::SimpleAtoi(argument.text(), &wide))
      return WriteUnion("as_int", wide);
    if (DeviceName(argument).empty())
      return Invalid("an archive has no form for ", argument.text());
    return WriteUnion("as_device", WriteDevice(DeviceName(argument)));
  }

  absl::StatusOr<Json> WriteArgument(const Argument& argument) const {
    switch (argument.kind()) {
      case Kind::kNone:
        return WriteUnion("as_none", true);
      case Kind::kBool:
        return WriteUnion("as_bool", argument.boolean());
      case Kind::kInt:
        return WriteUnion("as_int", argument.integer());
      case Kind::kFloat:
        return WriteUnion("as_float", WriteFloat(argument.number()));
      case Kind::kString:
        return WriteUnion("as_string", argument.text());
      case Kind::kNode:
        return WriteNode(*argument.node());
      case Kind::kExpr:
        return WriteConstant(argument);
      default:
        break;
    }
    std::vector<Json> items;
    for (const Argument& item : argument.items()) {
      AC_ASSIGN_OR_RETURN(items.emplace_back(), WriteArgument(item));
    }
    if (argument.is_sequence()) return ListOf(items);
    Json members = Json::object();
    for (size_t i = 0; i + 1 < items.size(); i += 2)
      members[foreign::Text(items[i].front())] = std::move(items[i + 1]);
    return WriteUnion("as_string_to_argument", std::move(members));
  }

  absl::StatusOr<Json> WriteInputs(
      const Node& node, const ExportedProgram::Callee& callee) const {
    const std::vector<std::string> names =
        callee.parameters.size() < node.args().size() ? ParameterNames(node)
                                                      : callee.parameters;
    if (names.size() < node.args().size())
      return Invalid("the parameters of ", node.target(), " are not known");
    Json inputs = Json::array();
    auto add = [&](const std::string& name, const Argument& value,
                   int kind) -> absl::Status {
      AC_ASSIGN_OR_RETURN(Json argument, WriteArgument(value));
      inputs.push_back(
          {{"name", name}, {"arg", std::move(argument)}, {"kind", kind}});
      return absl::OkStatus();
    };
    for (size_t i = 0; i < node.args().size(); ++i) {
      AC_RETURN_IF_ERROR(add(names[i], node.args()[i], kPositional));
    }
    for (const auto& [key, value] : node.kwargs()) {
      AC_RETURN_IF_ERROR(add(key, value, kKeyword));
    }
    return inputs;
  }

  // `takers` are the nodes that have this value; `name` is for when none does.
  absl::StatusOr<Json> WriteResult(const std::vector<const Node*>& takers,
                                   std::string name, const Type& type) {
    if (!takers.empty()) name = takers[0]->name();
    if (type.tuple() != nullptr) {
      AC_ASSIGN_OR_RETURN(const std::vector<Json> elements,
                          WriteElements(takers, name, type));
      return elements.empty() ? WriteUnion("as_tensors", Json::array())
                              : ListOf(elements);
    }
    for (const Node* taker : takers) names_[taker] = name;
    Declare(name, takers.empty() ? type : takers[0]->type());
    return Reference(name, type);
  }

  absl::StatusOr<std::vector<Json>> WriteElements(
      const std::vector<const Node*>& tuples, const std::string& name,
      const Type& type) {
    const int64_t count = std::ssize(*type.tuple());
    std::vector<std::vector<const Node*>> takers(count);
    for (const Node* tuple : tuples) {
      for (const Node* user : tuple->users()) {
        if (!IsTupleElement(*user)) return Invalid("its tuple is used whole");
        takers[(user->arg("index").integer() + count) % count].push_back(user);
      }
    }
    std::vector<Json> elements;
    for (int64_t i = 0; i < count; ++i) {
      AC_ASSIGN_OR_RETURN(
          elements.emplace_back(),
          WriteResult(takers[i], absl::StrCat(name, "_unused_", i),
                      (*type.tuple())[i]));
    }
    return elements;
  }

  absl::Status AddCall(const Node& node) {
    if (IsLoop(node))
      return Invalid("an archive cannot hold a loop; unroll it");
    const auto known = program_.callees.find(node.target());
    ExportedProgram::Callee callee{
        CalleeFor(node.target()), {}, HasKind(node, OpKind::kView)};
    if (absl::StartsWith(node.target(), "operator."))
      callee.spelling.insert(0, "_");
    if (known != program_.callees.end()) callee = known->second;
    const auto same = program_.nodes.find(node.name());
    const bool is_old = same != program_.nodes.end() &&
                        same->second->at("target") == callee.spelling;
    Json json = is_old ? *same->second
                       : Json{{"target", callee.spelling},
                              {"outputs", Json::array()},
                              {"metadata", Json::object()},
                              {"is_hop_single_tensor_return", nullptr},
                              {"name", node.name()}};
    // A new node is part of the line, and the module, that it came from.
    if (const auto found = program_.metadata.find(node.location());
        !is_old && found != program_.metadata.end())
      json["metadata"] = *found->second;
    AC_ASSIGN_OR_RETURN(json["inputs"], WriteInputs(node, callee));
    const bool is_tuple = node.type().tuple() != nullptr;
    if (is_tuple && !callee.returns_list) {
      AC_ASSIGN_OR_RETURN(json["outputs"],
                          WriteElements({&node}, node.name(), node.type()));
    } else if (!node.type().is_unknown()) {
      AC_ASSIGN_OR_RETURN(const Json result,
                          WriteResult({&node}, "", node.type()));
      json["outputs"] = Json::array({result});
    }
    if (!is_old && absl::StartsWith(node.target(), "higher_order."))
      json["is_hop_single_tensor_return"] = !is_tuple || callee.returns_list;
    graph_["nodes"].push_back(std::move(json));
    return absl::OkStatus();
  }

  absl::Status SetOutputs(const Arguments& results) {
    Json& specs = json_["graph_module"]["signature"]["output_specs"];
    if (results.size() != specs.size())
      return Invalid("the signature has ", specs.size(),
                     " outputs and the graph ", results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      AC_ASSIGN_OR_RETURN(const Json result, WriteArgument(results[i]));
      Json& old = graph_["outputs"].at(i);
      if (old == result) continue;
      old = result;
      const bool is_users = specs.at(i).contains("user_output");
      if (!is_users && !result.contains("as_tensor"))
        return Invalid("output ", i,
                       " is not returned to the caller, and has to stay");
      if (specs.at(i).size() == 1)
        specs.at(i).front()["arg"] = is_users ? result : result.front();
    }
    return absl::OkStatus();
  }

  // A module's call signature names values, and one may now exist only in
  // chunks.
  void ForgetLostSignatures() {
    for (Json& module : json_["graph_module"]["module_call_graph"]) {
      bool is_lost = false;
      for (const char* side : {"inputs", "outputs"}) {
        for (const Json& argument :
             Optional(Optional(module, "signature"), side)) {
          for (const Json& content : argument) {
            for (const char* key : {"name", "as_name"}) {
              const Json& name = Optional(content, key);
              is_lost |=
                  name.is_string() && !declared_.contains(foreign::Text(name));
            }
          }
        }
      }
      if (is_lost) module["signature"] = nullptr;
    }
  }

  const ExportedProgram& program_;
  Json json_;
  Json& graph_;
  // The name that a value has in the JSON, which takes each element only once.
  absl::flat_hash_map<const Node*, std::string> names_;
  std::set<std::string> declared_;
};

}  // namespace

absl::StatusOr<std::string> WriteProgram(const ExportedProgram& program,
                                         const Graph& graph) {
  return foreign::Guarded(
      [&] { return ProgramWriter(program).Write(PlainAten(graph)); });
}

}  // namespace autochunk
