#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/expression_parser.h"
#include "formats/python_syntax.h"
#include "formats/scanner.h"
#include "formats/text.h"
#include "formats/type_text.h"
#include "graph/loop.h"
#include "graph/verifier.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// A name on the left of `=`, or in a signature.
struct Binding {
  std::string name;
  size_t offset = 0;
  Type type;
};

// PyTorch annotates the elements of an op's tuple, but not the tuple. Where no
// schema gives its type, the elements that are taken do.
Type TupleFromElements(const Node& node) {
  constexpr int64_t kMaxElements = 64;
  const bool is_op = node.op() == Op::kCallFunction &&
                     CalleeFor(node.target()) != node.target();
  if (!is_op || node.schema() != nullptr || IsLoop(node) ||
      node.users().empty())
    return {};
  std::vector<Type> elements;
  for (const Node* user : node.users()) {
    if (!IsTupleElement(*user)) return {};
    const int64_t index = user->arg("index").integer();
    if (index < 0 || index >= kMaxElements) return {};
    elements.resize(std::max<size_t>(elements.size(), index + 1));
    elements[index] = user->type();
  }
  return Type::Tuple(std::move(elements));
}

// Parses one class, or one bare forward.
class ModuleParser {
 public:
  ModuleParser(Scanner& in, int depth) : in_(in), depth_(depth) {}

  absl::StatusOr<Graph> File() && {
    while (in_.Peek() == '\n') in_.RestOfLine();
    if (in_.Consume(kVersionComment)) {
      const size_t start = in_.offset();
      if (const absl::string_view version = in_.RestOfLine();
          version != kTextVersion) {
        return in_.Error(start, absl::StrCat("the format version is ", version,
                                             "; this autochunk reads version ",
                                             kTextVersion));
      }
    }
    while (NextLine() && (in_.ConsumeWord("import") || in_.ConsumeWord("from")))
      in_.RestOfLine();
    const size_t indentation = in_.Indentation();
    if (in_.ConsumeWord("class")) {
      AC_RETURN_IF_ERROR(ClassBody(indentation));
    } else if (in_.ConsumeWord("def")) {
      AC_RETURN_IF_ERROR(Forward(indentation));
    } else {
      return in_.Expected("`class` or `def forward`");
    }
    if (NextLine()) return in_.Expected("the end of the file");
    return std::move(*this).Finish();
  }

 private:
  // Moves to the next line that holds code, if there is one.
  bool NextLine() {
    while (in_.Peek() == '\n' || in_.Peek() == '#') {
      const absl::string_view line = in_.RestOfLine();
      if (!line.empty()) ReadLocationComment(line, location_);
    }
    return !in_.AtEnd();
  }

  bool NextLineWithin(size_t indentation) {
    return NextLine() && in_.Indentation() > indentation;
  }

  bool AtLineEnd() {
    return in_.AtEnd() || in_.Peek() == '\n' || in_.Peek() == '#';
  }

  absl::Status ClassBody(size_t indentation) {
    const size_t start = in_.offset();
    if (depth_ > kMaxNesting)
      return in_.Error(start, "classes nest too deeply");
    in_.RestOfLine();
    while (NextLineWithin(indentation)) {
      const size_t inner = in_.Indentation();
      if (in_.ConsumeWord("class")) {
        AC_RETURN_IF_ERROR(NestedClass(inner));
      } else if (graph_.output() == nullptr && in_.ConsumeWord("def")) {
        AC_RETURN_IF_ERROR(Forward(inner));
      } else {
        return in_.Expected(graph_.output() == nullptr ? "`def forward`"
                                                       : "a nested class");
      }
    }
    if (graph_.output() == nullptr)
      return in_.Error(start, "this class has no `def forward`");
    return absl::OkStatus();
  }

  absl::Status NestedClass(size_t indentation) {
    const size_t start = in_.offset();
    const std::string name(in_.Identifier());
    if (name.empty()) return in_.Expected("the name of the class");
    if (graph_.FindSubgraph(name) != nullptr)
      return in_.Error(start, absl::StrCat("`", name, "` is defined twice"));
    ModuleParser nested(in_, depth_ + 1);
    AC_RETURN_IF_ERROR(nested.ClassBody(indentation));
    AC_ASSIGN_OR_RETURN(Graph subgraph, std::move(nested).Finish());
    graph_.AddSubgraph(name, std::make_shared<Graph>(std::move(subgraph)));
    return absl::OkStatus();
  }

  absl::Status Forward(size_t indentation) {
    if (!in_.ConsumeWord("forward")) return in_.Expected("`forward`");
    AC_RETURN_IF_ERROR(Signature());
    while (graph_.output() == nullptr) {
      if (!NextLineWithin(indentation)) return in_.Expected("`return`");
      AC_RETURN_IF_ERROR(Line());
    }
    return absl::OkStatus();
  }

  absl::Status Signature() {
    AC_RETURN_IF_ERROR(in_.Open("("));
    if (in_.ConsumeWord("self")) in_.Consume(",");
    while (in_.Peek() != ')') {
      AC_ASSIGN_OR_RETURN(parameters_.emplace_back(), ParseBinding());
      if (!in_.Consume(",")) break;
    }
    AC_RETURN_IF_ERROR(in_.Close(")"));
    location_ = nullptr;
    return in_.Expect(":");
  }

  // The signature's parameters become the inputs at the first node, unless
  // tree_flatten_spec has named others.
  absl::Status DefineInputs() {
    for (Binding& input : std::exchange(parameters_, {})) {
      AC_RETURN_IF_ERROR(Define(std::move(input), {Op::kPlaceholder}));
    }
    return absl::OkStatus();
  }

  absl::Status Line() {
    const size_t defined = nodes_.size();
    do {
      AC_RETURN_IF_ERROR(Statement());
    } while (in_.Consume(";") && !AtLineEnd() && graph_.output() == nullptr);
    if (!AtLineEnd()) return in_.Expected("the end of the line");
    absl::string_view comment = in_.RestOfLine();
    if (nodes_.size() > defined && absl::ConsumePrefix(&comment, "# tags:")) {
      Node*& node = nodes_.back().first;
      NodeSpec spec = node->spec();
      spec.tags = TagsFromText(comment);
      graph_.Erase(node);
      node = graph_.Add(std::move(spec));
    }
    return absl::OkStatus();
  }

  absl::Status Statement() {
    if (in_.ConsumeWord("return")) return Return();
    AC_ASSIGN_OR_RETURN(Binding binding, ParseBinding());
    if (in_.Peek() == ';' || AtLineEnd()) {
      if (binding.type.is_unknown()) return in_.Expected("`=`");
      declared_[binding.name] = binding.type;
      return absl::OkStatus();
    }
    if (in_.Peek() == ',') return FlattenedInputs(std::move(binding));
    AC_RETURN_IF_ERROR(in_.Expect("="));
    if (ConsumeRelease()) return absl::OkStatus();
    AC_RETURN_IF_ERROR(DefineInputs());
    AC_ASSIGN_OR_RETURN(NodeSpec spec,
                        ExpressionParser(in_, graph_).Operation());
    spec.location = location_;
    return Define(std::move(binding), std::move(spec));
  }

  // The rest of `a = b = None`, with which PyTorch frees values.
  bool ConsumeRelease() {
    const size_t start = in_.offset();
    absl::string_view name = in_.Identifier();
    while (!name.empty() && in_.Consume("=")) name = in_.Identifier();
    if (name == "None" && (in_.Peek() == ';' || AtLineEnd())) return true;
    in_.Rewind(start);
    return false;
  }

  // `a, b, = fx_pytree.tree_flatten_spec(...)`
  absl::Status FlattenedInputs(Binding first) {
    const size_t start = first.offset;
    std::vector<Binding> inputs = {std::move(first)};
    while (in_.Consume(",") && in_.Peek() != '=') {
      AC_ASSIGN_OR_RETURN(inputs.emplace_back(), ParseBinding());
    }
    AC_RETURN_IF_ERROR(in_.Expect("="));
    if (!nodes_.empty() || in_.DottedName() != "fx_pytree.tree_flatten_spec") {
      return in_.Error(
          start,
          "only the inputs may be unpacked, by fx_pytree.tree_flatten_spec");
    }
    Graph signature;
    for (const Binding& parameter : parameters_)
      signature.AddInput(parameter.name, {});
    NodeSpec ignored;
    AC_RETURN_IF_ERROR(ExpressionParser(in_, signature).CallArguments(ignored));
    parameters_ = std::move(inputs);
    return DefineInputs();
  }

  absl::Status Return() {
    AC_RETURN_IF_ERROR(DefineInputs());
    ExpressionParser expressions(in_, graph_);
    const size_t start = in_.offset();
    NodeSpec output{Op::kOutput, "output"};
    if (in_.DottedName() == "pytree.tree_unflatten") {
      NodeSpec call;
      AC_RETURN_IF_ERROR(expressions.CallArguments(call));
      if (call.args.empty() || !call.args[0].is_sequence())
        return in_.Error(start, "expected a list of results");
      graph_.AddOutput(call.args[0].items());
      return absl::OkStatus();
    }
    in_.Rewind(start);
    bool is_tuple = false;
    while (!AtLineEnd()) {
      AC_ASSIGN_OR_RETURN(output.args.emplace_back(), expressions.Value());
      if (!in_.Consume(",")) break;
      is_tuple = true;
    }
    if (is_tuple || output.args.empty()) {
      graph_.AddOutput(std::move(output.args));
    } else {
      graph_.Add(std::move(output));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Binding> ParseBinding() {
    Binding binding{.offset = in_.offset()};
    binding.name = std::string(in_.Identifier());
    if (binding.name.empty()) return in_.Expected("a name");
    if (!in_.Consume(":")) return binding;
    const size_t start = in_.offset();
    std::string text;
    if (in_.AtString()) {
      AC_ASSIGN_OR_RETURN(text, in_.String());
    } else {
      AC_ASSIGN_OR_RETURN(text, UnquotedType());
    }
    const auto [known, is_new] = types_.try_emplace(text);
    if (is_new) {
      const absl::StatusOr<Type> type = ParseType(text);
      if (!type.ok()) return in_.Error(start, type.status().message());
      known->second = *type;
    }
    binding.type = known->second;
    return binding;
  }

  // Reads up to the `=`, `,`, `;` or bracket that ends an annotation.
  absl::StatusOr<std::string> UnquotedType() {
    const size_t start = in_.offset();
    if (in_.DottedName().empty()) return in_.Expected("a type");
    for (int depth = 0; !AtLineEnd(); in_.Rewind(in_.offset() + 1)) {
      const char c = in_.Peek();
      if (depth == 0 &&
          absl::string_view("=,;)").find(c) != absl::string_view::npos)
        break;
      depth += (c == '[' || c == '(' ? 1 : 0) - (c == ']' || c == ')' ? 1 : 0);
    }
    return std::string(absl::StripAsciiWhitespace(in_.Since(start)));
  }

  absl::Status Define(Binding binding, NodeSpec spec) {
    if (graph_.Find(binding.name) != nullptr || IsReservedName(binding.name)) {
      return in_.Error(binding.offset,
                       absl::StrCat("`", binding.name, "` is already defined"));
    }
    const auto declared = declared_.find(binding.name);
    spec.type = declared == declared_.end() ? binding.type : declared->second;
    spec.name = std::move(binding.name);
    nodes_.emplace_back(graph_.Add(std::move(spec)), binding.offset);
    return absl::OkStatus();
  }

  // Types are checked last, because a loop's depends on a class that follows.
  absl::StatusOr<Graph> Finish() && {
    for (const auto& [node, offset] : nodes_) {
      if (node->type().is_unknown()) node->set_type(TupleFromElements(*node));
      const absl::Status status = InferAndCheck(*node);
      if (!status.ok()) return in_.Error(offset, status.message());
    }
    return std::move(graph_);
  }

  Scanner& in_;
  int depth_;
  Graph graph_;
  std::vector<std::pair<Node*, size_t>> nodes_;  // Each with its offset.
  std::vector<Binding> parameters_;
  absl::flat_hash_map<std::string, Type> declared_;  // By name.
  absl::flat_hash_map<std::string, Type> types_;     // By text.
  Location location_;
};

}  // namespace

absl::StatusOr<Graph> ParseText(absl::string_view text) {
  Scanner in(text);
  return ModuleParser(in, /*depth=*/0).File();
}

}  // namespace autochunk
