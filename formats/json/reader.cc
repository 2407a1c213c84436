#include <algorithm>
#include <limits>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/json.h"
#include "formats/json/names.h"
#include "formats/json/tree.h"
#include "formats/support/format.h"
#include "formats/support/limits.h"
#include "formats/syntax/expression_parser.h"
#include "formats/syntax/names.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"
#include "formats/syntax/type_text.h"
#include "formats/text/listings.h"
#include "graph/verifier.h"
#include "nlohmann/json.hpp"

namespace autochunk {
namespace {

// A member, or null. A value that is no object has none.
const OrderedJson& Member(const OrderedJson& object, const char* key) {
  static const auto* const kNull = new OrderedJson;
  const auto found = object.find(key);
  return found == object.end() ? *kNull : *found;
}

absl::Status ExpectKeys(const OrderedJson& object,
                        std::initializer_list<absl::string_view> keys) {
  if (!object.is_object())
    return Invalid("expected an object, found ", object.type_name());
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (std::ranges::count(keys, member.key()) == 0)
      return Invalid("unknown key ", OrderedJson(member.key()).dump());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadText(const OrderedJson& object, const char* key,
                                     bool required = true) {
  const OrderedJson& value = Member(object, key);
  if (value.is_string()) return value.get<std::string>();
  if (value.is_null() && !required) return "";
  return Invalid("\"", key, "\" must be a string");
}

bool IsInt64(const OrderedJson& json) {
  return json.is_number_integer() &&
         (!json.is_number_unsigned() ||
          json.get<uint64_t>() <= std::numeric_limits<int64_t>::max());
}

template <typename Read>
auto ReadArray(const OrderedJson& json, absl::string_view what,
               const Read& read)
    -> absl::StatusOr<std::vector<typename decltype(read(json))::value_type>> {
  if (!json.is_array()) return Invalid("\"", what, "\" must be an array");
  std::vector<typename decltype(read(json))::value_type> items;
  for (const OrderedJson& item : json) {
    AC_ASSIGN_OR_RETURN(items.emplace_back(), read(item));
  }
  return items;
}

absl::StatusOr<SymInt> ReadSize(const OrderedJson& json) {
  if (IsInt64(json)) return json.get<int64_t>();
  if (json.is_string()) return ParseSize(json.get_ref<const std::string&>());
  const OrderedJson& digits = Member(json, "expr");
  return Invalid(digits.is_string() ? digits.dump() : json.dump(),
                 " is not a size that fits in 64 bits");
}

absl::StatusOr<Type> ReadType(const OrderedJson& json) {
  if (json.is_null()) return Type();
  AC_RETURN_IF_ERROR(ExpectKeys(json, {"dtype", "shape", "strides", "device",
                                       "size", "tuple", "opaque"}));
  if (json.contains("size")) return ReadSize(Member(json, "size"));
  if (json.contains("tuple")) {
    AC_ASSIGN_OR_RETURN(std::vector<Type> elements,
                        ReadArray(Member(json, "tuple"), "tuple", ReadType));
    return Type::Tuple(std::move(elements));
  }
  if (json.contains("opaque")) {
    AC_ASSIGN_OR_RETURN(std::string text, ReadText(json, "opaque"));
    return Type::Opaque(std::move(text));
  }
  AC_ASSIGN_OR_RETURN(const std::string name, ReadText(json, "dtype"));
  const std::optional<DType> dtype = DTypeFromShortName(name);
  if (!dtype) return Invalid("unknown dtype ", OrderedJson(name).dump());
  TensorType tensor{*dtype};
  AC_ASSIGN_OR_RETURN(tensor.shape,
                      ReadArray(Member(json, "shape"), "shape", ReadSize));
  if (json.contains("strides")) {
    AC_ASSIGN_OR_RETURN(tensor.strides, ReadArray(Member(json, "strides"),
                                                  "strides", ReadSize));
  }
  AC_ASSIGN_OR_RETURN(tensor.device,
                      ReadText(json, "device", /*required=*/false));
  if (!IsDeviceName(tensor.device))
    return Invalid(OrderedJson(tensor.device).dump(), " is not a device");
  return tensor;
}

// Goes through the text parser, so that whatever is accepted prints as one
// value.
absl::StatusOr<Argument> ReadConstant(const std::string& source,
                                      Argument::Kind kind) {
  const std::optional<Argument> value = ParseConstant(source);
  if (value && value->kind() == kind) return *value;
  return Invalid(OrderedJson(source).dump(), " is not a constant");
}

absl::StatusOr<Argument> ReadArgument(const OrderedJson& json,
                                      const Graph& graph) {
  using Kind = Argument::Kind;
  auto read = [&](const OrderedJson& item) {
    return ReadArgument(item, graph);
  };
  if (json.is_null()) return Argument();
  if (json.is_boolean()) return json.get<bool>();
  if (IsInt64(json)) return json.get<int64_t>();
  if (json.is_number_integer()) return Argument::Expr(json.dump());
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return Argument::String(json.get<std::string>());
  if (json.is_array()) {
    AC_ASSIGN_OR_RETURN(Arguments items, ReadArray(json, "args", read));
    return Argument::List(std::move(items));
  }
  AC_RETURN_IF_ERROR(
      ExpectKeys(json, {"node", "expr", "float", "tuple", "dict", "slice"}));
  if (json.size() != 1)
    return Invalid("an argument that is an object must have one key");
  const std::string& key = json.begin().key();
  for (const auto& [name, kind] : kContainerNames) {
    if (key != name) continue;
    AC_ASSIGN_OR_RETURN(Arguments items, ReadArray(json.front(), name, read));
    if (kind == Kind::kDict && items.size() % 2 != 0)
      return Invalid("a dict needs a value for each key");
    return Argument::Container(kind, std::move(items));
  }
  AC_ASSIGN_OR_RETURN(const std::string text, ReadText(json, key.c_str()));
  if (key != "node")
    return ReadConstant(text, key == "expr" ? Kind::kExpr : Kind::kFloat);
  if (Node* node = graph.Find(text)) return node;
  return Invalid(json.front().dump(), " is not defined");
}

absl::StatusOr<Location> ReadLocation(const OrderedJson& json) {
  if (json.is_null()) return nullptr;
  AC_RETURN_IF_ERROR(ExpectKeys(
      json, {"file", "line", "function", "code", "backward", "annotations"}));
  SourceLocation location;
  AC_ASSIGN_OR_RETURN(location.file, ReadText(json, "file"));
  AC_ASSIGN_OR_RETURN(location.function,
                      ReadText(json, "function", /*required=*/false));
  AC_ASSIGN_OR_RETURN(location.code,
                      ReadText(json, "code", /*required=*/false));
  if (!IsInt64(Member(json, "line")))
    return Invalid("\"line\" must be an integer that fits in 64 bits");
  location.line = Member(json, "line").get<int64_t>();
  location.backward = Member(json, "backward") == true;
  if (IsInt64(Member(json, "annotations")))
    location.annotations = Member(json, "annotations").get<int64_t>();
  return std::make_shared<SourceLocation>(std::move(location));
}

absl::Status ReadArguments(const OrderedJson& json, const Graph& graph,
                           NodeSpec& spec) {
  auto read = [&](const OrderedJson& item) {
    return ReadArgument(item, graph);
  };
  if (json.contains("args")) {
    AC_ASSIGN_OR_RETURN(spec.args,
                        ReadArray(Member(json, "args"), "args", read));
  }
  const OrderedJson& kwargs = Member(json, "kwargs");
  if (!kwargs.is_null() && !kwargs.is_object())
    return Invalid("\"kwargs\" must be an object");
  for (auto member = kwargs.begin(); member != kwargs.end(); ++member) {
    if (!IsIdentifier(member.key()))
      return Invalid(OrderedJson(member.key()).dump(),
                     " is not a valid keyword");
    AC_ASSIGN_OR_RETURN(Argument value, read(*member));
    spec.kwargs.emplace_back(member.key(), std::move(value));
  }
  const size_t count = spec.args.size() + spec.kwargs.size();
  if (spec.op == Op::kOutput && (count != 1 || spec.args.empty()))
    return Invalid("an output takes one argument");
  if (spec.op <= Op::kGetAttr && count != 0)
    return Invalid("only calls and the output take arguments");
  if (spec.op == Op::kCallMethod &&
      (spec.args.empty() || spec.args[0].node() == nullptr))
    return Invalid("a method is called on a node");
  return absl::OkStatus();
}

absl::StatusOr<NodeSpec> ReadNode(const OrderedJson& json, const Graph& graph) {
  AC_RETURN_IF_ERROR(ExpectKeys(json, {"name", "op", "target", "args", "kwargs",
                                       "type", "location", "tags"}));
  if (graph.output() != nullptr)
    return Invalid("the output must be the last node");
  NodeSpec spec;
  AC_ASSIGN_OR_RETURN(spec.name, ReadText(json, "name"));
  if (!IsIdentifier(spec.name) || IsReservedName(spec.name))
    return Invalid(OrderedJson(spec.name).dump(), " is not a valid name");
  if (graph.Find(spec.name) != nullptr)
    return Invalid("`", spec.name, "` is already defined");
  AC_ASSIGN_OR_RETURN(const std::string op, ReadText(json, "op"));
  const auto* known = std::ranges::find(kOpNames, op);
  if (known == kOpNames.end())
    return Invalid("unknown op ", OrderedJson(op).dump());
  spec.op = static_cast<Op>(known - kOpNames.begin());
  spec.target = op;
  if (spec.op != Op::kPlaceholder && spec.op != Op::kOutput) {
    AC_ASSIGN_OR_RETURN(spec.target, ReadText(json, "target"));
    // An attribute may have any name, such as the "0" of a Sequential.
    const bool is_attribute =
        spec.op == Op::kGetAttr || spec.op == Op::kCallModule;
    if (is_attribute
            ? spec.target.empty()
            : !IsDottedName(spec.target) ||
                  (spec.op == Op::kCallMethod && !IsIdentifier(spec.target)))
      return Invalid(OrderedJson(spec.target).dump(), " is not a valid target");
    if (spec.op == Op::kCallFunction) spec.target = TargetFor(spec.target);
  }
  AC_RETURN_IF_ERROR(ReadArguments(json, graph, spec));
  AC_ASSIGN_OR_RETURN(spec.type, ReadType(Member(json, "type")));
  AC_ASSIGN_OR_RETURN(spec.location, ReadLocation(Member(json, "location")));
  if (json.contains("tags"))
    spec.tags = TagsFromText(Member(json, "tags").dump());
  return spec;
}

class JsonGraphReader {
 public:
  JsonGraphReader(absl::string_view text, bool trusted)
      : text_(text), trusted_(trusted) {}

  absl::StatusOr<Graph> Document() && {
    AC_ASSIGN_OR_RETURN(const OrderedJson outline, ParseOutline(text_));
    absl::StatusOr<Graph> graph = Versioned(outline);
    if (graph.ok()) return graph;
    return ErrorAt(text_, culprit_.value_or(text_.find_first_not_of(" \t\r\n")),
                   graph.status().message());
  }

 private:
  absl::StatusOr<Graph> Versioned(const OrderedJson& outline) {
    if (Member(outline, "format") != std::string(kJsonFormat))
      return Invalid("this is not a graph: \"format\" is not \"", kJsonFormat,
                     "\"");
    if (const OrderedJson& version = Member(outline, "version");
        version != kJsonVersion) {
      return Invalid("the format version is ", version.dump(),
                     "; this autochunk reads version ", kJsonVersion);
    }
    return Read(outline, /*depth=*/0);
  }

  absl::Status ReadSubgraphs(const OrderedJson& subgraphs, int depth,
                             Graph& graph) {
    if (subgraphs.is_null()) return absl::OkStatus();
    if (!subgraphs.is_object())
      return Invalid("\"subgraphs\" must be an object");
    if (depth == kMaxNesting)
      return Invalid("subgraphs nest more than ", kMaxNesting, " deep");
    for (const auto& [name, content] : subgraphs.items()) {
      if (!IsIdentifier(name) || IsReservedName(name))
        return Invalid(OrderedJson(name).dump(), " is not a valid name");
      absl::StatusOr<Graph> subgraph = Read(content, depth + 1);
      if (!subgraph.ok())
        return culprit_ ? subgraph.status() : Within(name, subgraph.status());
      graph.AddSubgraph(name, std::make_shared<Graph>(*std::move(subgraph)));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Read(const OrderedJson& outline, int depth) {
    AC_RETURN_IF_ERROR(
        ExpectKeys(outline, {"format", "version", "nodes", "subgraphs"}));
    const OrderedJson& offsets = Member(outline, "nodes");
    if (!offsets.is_array()) return Invalid("\"nodes\" must be an array");
    Graph graph;
    AC_RETURN_IF_ERROR(
        ReadSubgraphs(Member(outline, "subgraphs"), depth, graph));
    Location last;
    for (const OrderedJson& offset : offsets) {
      culprit_ = offset.get<size_t>();
      AC_ASSIGN_OR_RETURN(NodeSpec spec,
                          ReadNode(ParseItem(text_, *culprit_), graph));
      // Runs of nodes come from one line.
      if (last != nullptr && spec.location != nullptr &&
          *last == *spec.location)
        spec.location = last;
      last = spec.location;
      Node* node = graph.Add(std::move(spec));
      absl::Status status = InferAndCheck(*node);
      if (!trusted_) status.Update(CheckNames(*node));
      if (status.ok()) continue;
      if (!trusted_) return status;
      node->MakeOpaque();
    }
    culprit_.reset();
    if (graph.output() == nullptr)
      return Invalid("the graph does not end in an output");
    return graph;
  }

  absl::string_view text_;
  bool trusted_;
  std::optional<size_t> culprit_;  // The node that an error is about.
};

absl::StatusOr<std::optional<GraphFile>> ReadGraphJson(Source& source) {
  AC_ASSIGN_OR_RETURN(const std::string* const text, source.Text());
  if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(*text), "{"))
    return std::nullopt;
  absl::StatusOr<Graph> graph = ParseJson(*text);
  if (graph.ok()) return GraphFile{*std::move(graph)};
  // A log may begin with a brace too.
  if (!FindListings(*text).empty()) return std::nullopt;
  return source.Placed(graph.status());
}

absl::Status WriteGraphJson(const Graph& graph, const GraphFile& /*origin*/,
                            const std::string& path) {
  return WritePrinted(path,
                      [&](Drain drain) { return PrintJson(graph, drain); });
}

}  // namespace

const Format kGraphJsonFormat = {".json", ReadGraphJson, WriteGraphJson};

absl::StatusOr<Graph> ParseJson(absl::string_view text) {
  return JsonGraphReader(text, /*trusted=*/false).Document();
}

absl::StatusOr<Graph> internal::ParseTrustedJson(absl::string_view text) {
  return JsonGraphReader(text, /*trusted=*/true).Document();
}

}  // namespace autochunk
