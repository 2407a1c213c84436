#include "formats/text/function_parser.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "formats/syntax/expression_parser.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/type_text.h"

namespace autochunk {
namespace {

// A name on the left of `=`, or in a signature.
struct Binding {
  std::string name;
  size_t offset = 0;
  Type type;
};

class FunctionParser {
 public:
  explicit FunctionParser(Scanner& in)
      : in_(in), scope_{&graph_}, expressions_(in, scope_) {}

  absl::StatusOr<Function> Parse(size_t indentation) && {
    AC_RETURN_IF_ERROR(Signature());
    while (graph_.output() == nullptr) {
      const bool has_line = in_.NextCode([&](absl::string_view comment) {
        ReadLocationComment(comment, location_);
      });
      if (!has_line || in_.Indentation() <= indentation)
        return in_.Expected("`return`");
      AC_RETURN_IF_ERROR(Line());
    }
    offsets_.resize(graph_.id_limit());
    return Function{std::move(graph_), std::move(offsets_)};
  }

 private:
  bool AtLineEnd() {
    return in_.AtEnd() || in_.Peek() == '\n' || in_.Peek() == '#';
  }
  bool AtStatementEnd() { return AtLineEnd() || in_.Peek() == ';'; }

  // The inputs are flat, so stars and default values are dropped.
  absl::Status Signature() {
    AC_RETURN_IF_ERROR(in_.Open("("));
    if (in_.ConsumeWord("self")) in_.Consume(",");
    while (in_.Peek() != ')') {
      while (in_.Consume("*") || in_.Consume("/")) {
      }
      if (in_.Consume(",")) continue;
      AC_ASSIGN_OR_RETURN(parameters_.emplace_back(), ParseBinding());
      if (in_.Consume("=")) in_.Balanced(",");
      if (!in_.Consume(",")) break;
    }
    AC_RETURN_IF_ERROR(in_.Close(")"));
    if (in_.Consume("->")) in_.Balanced(":\n");
    return in_.Expect(":");
  }

  // The signature's parameters become the inputs at the first node, unless the
  // lines before that have unpacked them into others.
  absl::Status DefineInputs() {
    for (Binding& input : std::exchange(parameters_, {})) {
      AC_RETURN_IF_ERROR(Define(std::move(input), {Op::kPlaceholder}));
    }
    return absl::OkStatus();
  }

  absl::Status Line() {
    last_ = nullptr;
    do {
      AC_RETURN_IF_ERROR(Statement());
    } while (in_.Consume(";") && !AtLineEnd() && graph_.output() == nullptr);
    if (!AtLineEnd()) return in_.Expected("the end of the line");
    absl::string_view comment = in_.RestOfLine();
    if (last_ != nullptr && graph_.output() == nullptr &&
        absl::ConsumePrefix(&comment, "# tags:")) {
      Binding binding{last_->name(), offsets_[last_->id()], last_->type()};
      NodeSpec spec = last_->spec();
      spec.tags = TagsFromText(comment);
      graph_.Erase(last_);
      return Define(std::move(binding), std::move(spec));
    }
    return absl::OkStatus();
  }

  absl::Status Statement() {
    if (in_.ConsumeWord("return")) return Return();
    if (ConsumeBookkeeping()) return absl::OkStatus();
    AC_ASSIGN_OR_RETURN(Binding binding, ParseBinding());
    if (AtStatementEnd()) {
      if (binding.type.is_unknown()) return in_.Expected("`=`");
      declared_[binding.name] = binding.type;
      return absl::OkStatus();
    }
    if (in_.Peek() == ',') return UnpackedInputs(std::move(binding));
    if (!in_.Consume("=")) return Update(binding);
    if (ConsumeRelease(binding.name)) return absl::OkStatus();
    if (graph_.size() == 0 && in_.Consume("next(args_iter)")) {
      parameters_.push_back(std::move(binding));
      return absl::OkStatus();
    }
    AC_RETURN_IF_ERROR(DefineInputs());
    const size_t start = in_.offset();
    if (Node* same = scope_.Find(in_.Identifier());
        same != nullptr && AtStatementEnd()) {
      AC_RETURN_IF_ERROR(ExpectFresh(binding));
      if (same->type().is_unknown()) same->set_type(binding.type);
      scope_.aliases[binding.name] = same;
      last_ = nullptr;
      return absl::OkStatus();
    }
    in_.Rewind(start);
    AC_ASSIGN_OR_RETURN(NodeSpec spec, expressions_.Operation());
    return DefineCall(std::move(binding), std::move(spec));
  }

  // A statement that computes nothing: of the boxed calling convention, or for
  // the profiler.
  bool ConsumeBookkeeping() {
    const size_t start = in_.offset();
    if (graph_.size() == 0 && in_.Consume("args_iter = iter(args_list)")) {
      parameters_.clear();
      return true;
    }
    if (in_.Consume("args_list.clear()")) return true;
    if (in_.Consume("_rf")) {
      const absl::string_view statement = in_.Balanced(";\n");
      for (const char* mark :
           {"._RecordFunctionFast(", ".__enter__(", ".__exit__("}) {
        if (absl::StrContains(statement, mark)) return true;
      }
    }
    in_.Rewind(start);
    return false;
  }

  // The rest of `a = b = None`, with which PyTorch frees values.
  bool ConsumeRelease(absl::string_view first) {
    const size_t start = in_.offset();
    std::vector<absl::string_view> names = {first, in_.Identifier()};
    while (!names.back().empty() && in_.Consume("="))
      names.push_back(in_.Identifier());
    if (names.back() != "None" || !AtStatementEnd()) {
      in_.Rewind(start);
      return false;
    }
    for (const absl::string_view name : names)
      released_.insert(scope_.Find(name));
    return true;
  }

  // The rest of `x += y;  iadd = x`, or of `x[i] = y;  setitem = x`.
  absl::Status Update(const Binding& updated) {
    AC_RETURN_IF_ERROR(DefineInputs());
    Node* target = scope_.Find(updated.name);
    if (target == nullptr) return in_.Expected("`=`");
    NodeSpec spec{.args = {target}};
    if (in_.Peek() == '[') {
      spec.target = "operator.setitem";
      AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), expressions_.Subscript());
    }
    for (const PythonOperator& infix : kInfixOperators) {
      if (!spec.target.empty() || !in_.Consume(infix.symbol)) continue;
      spec.target = absl::StrCat(
          "operator.i",
          absl::StripSuffix(absl::StripPrefix(infix.target, "operator."), "_"));
    }
    AC_RETURN_IF_ERROR(in_.Expect("="));
    AC_ASSIGN_OR_RETURN(spec.args.emplace_back(), expressions_.Value());
    AC_RETURN_IF_ERROR(in_.Expect(";"));
    AC_ASSIGN_OR_RETURN(Binding binding, ParseBinding());
    AC_RETURN_IF_ERROR(in_.Expect("="));
    if (!in_.ConsumeWord(updated.name))
      return in_.Expected(absl::StrCat("`", updated.name, "`"));
    return DefineCall(std::move(binding), std::move(spec));
  }

  // `a, b, = fx_pytree.tree_flatten_spec(...)`
  absl::Status UnpackedInputs(Binding first) {
    const size_t start = first.offset;
    std::vector<Binding> inputs = {std::move(first)};
    while (in_.Consume(",") && in_.Peek() != '=') {
      AC_ASSIGN_OR_RETURN(inputs.emplace_back(), ParseBinding());
    }
    AC_RETURN_IF_ERROR(in_.Expect("="));
    const absl::string_view callee = in_.DottedName();
    if (graph_.size() > 0 ||
        (callee != "fx_pytree.tree_flatten_spec" &&
         callee != "pytree.tree_leaves" && callee != "self._in_shuffle_graph"))
      return in_.Error(
          start,
          "only the inputs may be unpacked, by fx_pytree.tree_flatten_spec");
    AC_RETURN_IF_ERROR(in_.Open("("));
    in_.Balanced("");
    if (callee == "pytree.tree_leaves") leaves_ = inputs.size();
    parameters_ = std::move(inputs);
    return in_.Close(")");
  }

  // The list in `pytree.tree_unflatten([a, b], self._out_spec)`.
  absl::StatusOr<Arguments> FlatResults() {
    AC_RETURN_IF_ERROR(in_.Open("("));
    const size_t start = in_.offset();
    Arguments results;
    if (in_.Consume("self._out_shuffle_graph")) {
      // The caller's own inputs come first.
      AC_RETURN_IF_ERROR(in_.Open("("));
      for (size_t i = 0; i < leaves_ && !in_.Identifier().empty(); ++i)
        in_.Consume(",");
      while (in_.Peek() != ')') {
        AC_ASSIGN_OR_RETURN(results.emplace_back(), expressions_.Value());
        if (!in_.Consume(",")) break;
      }
      AC_RETURN_IF_ERROR(in_.Close(")"));
    } else {
      AC_ASSIGN_OR_RETURN(const Argument list, expressions_.Value());
      if (!list.is_sequence() && list.node() == nullptr)
        return in_.Error(start, "expected a list of results");
      results = list.is_sequence() ? list.items() : Arguments{list};
    }
    in_.Balanced("");
    AC_RETURN_IF_ERROR(in_.Close(")"));
    return results;
  }

  // Whether a longer name than `start` is more likely what was to be returned:
  // that of a value which is still held, and would otherwise be of no use.
  bool HasLikelierResult(absl::string_view start) const {
    const Node* named = scope_.Find(start);
    const bool is_gone = named != nullptr && released_.contains(named);
    return std::ranges::any_of(graph_.nodes(), [&](const Node* node) {
      const bool is_idle = node->users().empty() &&
                           node->op() != Op::kPlaceholder &&
                           (named == nullptr || node->id() > named->id());
      return node != named && absl::StartsWith(node->name(), start) &&
             !released_.contains(node) && (is_gone || is_idle);
    });
  }

  // Brackets show that a `return` is whole. Without them, this judges by its
  // `results`, and by `last`, the text after their last comma.
  bool IsCutOff(const Arguments& results, absl::string_view last) {
    const bool is_open_name = IsDottedName(last) &&
                              results.back().kind() == Argument::Kind::kExpr &&
                              !results.back().dtype();
    if (is_open_name && absl::StartsWith(last, "pytree.")) return true;
    if (!in_.AtEnd()) return false;
    if (results.empty() || is_open_name) return true;
    if (!last.empty()) return IsIdentifier(last) && HasLikelierResult(last);
    return std::ranges::any_of(graph_.nodes(), [&](Node* node) {
      return node->users().empty() && !released_.contains(node) &&
             std::ranges::count(results, node, &Argument::node) == 0;
    });
  }

  absl::Status Return() {
    const size_t start = in_.offset();
    AC_RETURN_IF_ERROR(DefineInputs());
    NodeSpec output{Op::kOutput, "output"};
    const bool is_flattened = in_.Consume("pytree.tree_unflatten");
    bool is_tuple = is_flattened;
    if (is_flattened) {
      AC_ASSIGN_OR_RETURN(output.args, FlatResults());
    }
    size_t last = start;
    while (!AtLineEnd()) {
      AC_ASSIGN_OR_RETURN(output.args.emplace_back(), expressions_.Value());
      if (!in_.Consume(",")) break;
      is_tuple = true;
      last = in_.offset();
    }
    if (!is_flattened &&
        IsCutOff(output.args, absl::StripAsciiWhitespace(in_.Since(last))))
      return in_.Error(start, "this `return` is not complete");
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
      text = std::string(in_.Balanced("=,;#\n"));
      if (Scanner(text).Identifier().empty())
        return in_.Error(start, "expected a type");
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

  absl::Status ExpectFresh(const Binding& binding) const {
    if (scope_.Find(binding.name) == nullptr && !IsReservedName(binding.name))
      return absl::OkStatus();
    return in_.Error(binding.offset,
                     absl::StrCat("`", binding.name, "` is already defined"));
  }

  absl::Status DefineCall(Binding binding, NodeSpec spec) {
    spec.location = location_;
    return Define(std::move(binding), std::move(spec));
  }

  absl::Status Define(Binding binding, NodeSpec spec) {
    AC_RETURN_IF_ERROR(ExpectFresh(binding));
    const auto declared = declared_.find(binding.name);
    spec.type = declared == declared_.end() ? binding.type : declared->second;
    spec.name = std::move(binding.name);
    last_ = graph_.Add(std::move(spec));
    offsets_.push_back(binding.offset);
    if (last_->op() == Op::kPlaceholder) last_ = nullptr;
    return absl::OkStatus();
  }

  Scanner& in_;
  Graph graph_;
  Scope scope_;
  ExpressionParser expressions_;
  std::vector<size_t> offsets_;
  std::vector<Binding> parameters_;
  size_t leaves_ = 0;  // How many values the caller passes, if not the inputs.
  Node* last_ = nullptr;  // The call that this line has added.
  absl::flat_hash_map<std::string, Type> declared_;  // By name.
  absl::flat_hash_map<std::string, Type> types_;     // By text.
  absl::flat_hash_set<const Node*> released_;
  Location location_;
};

}  // namespace

absl::StatusOr<Function> ParseFunction(Scanner& in, size_t indentation) {
  return FunctionParser(in).Parse(indentation);
}

}  // namespace autochunk
