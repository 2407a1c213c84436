// The classes of graph text, and what stands between them.

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/support/limits.h"
#include "formats/syntax/names.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"
#include "formats/text.h"
#include "formats/text/function_parser.h"
#include "formats/text/missing_types.h"
#include "formats/text/script_parser.h"

namespace autochunk {
namespace {

// A class, or a bare forward.
struct Module {
  std::string name;
  size_t offset = 0;
  std::optional<Function> forward;
  Members members;
  std::vector<Module> nested;
};

int DepthOf(const Graph& graph) {
  int depth = 0;
  for (const auto& [name, subgraph] : graph.subgraphs())
    depth = std::max(depth, DepthOf(*subgraph));
  return depth + 1;
}

class TextParser {
 public:
  explicit TextParser(absl::string_view text) : in_(text) {}

  absl::StatusOr<Script> Parse() && {
    absl::Status version;
    while (in_.NextCode([&](absl::string_view comment) {
      version.Update(CheckVersion(comment));
    }) && version.ok()) {
      AC_RETURN_IF_ERROR(TopLevel());
    }
    AC_RETURN_IF_ERROR(version);
    if (!main_) return in_.Expected("`class` or `def forward`");
    Script script{{}, std::move(hints_), std::move(main_->members.sources)};
    AC_ASSIGN_OR_RETURN(script.graph,
                        Finish(*std::move(main_), /*under_autocast=*/false));
    for (const auto& [name, subgraph] : script.graph.subgraphs())
      script.attributes.erase(name);
    return script;
  }

 private:
  // `comment` has just been read.
  absl::Status CheckVersion(absl::string_view comment) {
    if (!absl::ConsumePrefix(&comment, kVersionComment) ||
        comment == kTextVersion)
      return absl::OkStatus();
    return in_.Error(
        comment.data() - in_.Since(0).data(),
        absl::StrCat("the format version is ", Shortened(comment, 40),
                     "; this autochunk reads version ", kTextVersion));
  }

  absl::Status TopLevel() {
    const size_t start = in_.offset();
    const size_t indentation = in_.Indentation();
    if (in_.ConsumeWord("import") || in_.ConsumeWord("from")) {
      in_.RestOfLine();
    } else if (in_.ConsumeWord("class")) {
      // The classes in front of the last are those of its subgraphs.
      if (main_) {
        AC_RETURN_IF_ERROR(KeepAsHelper());
      }
      AC_ASSIGN_OR_RETURN(main_, Class(std::nullopt, /*depth=*/0));
    } else if (!main_ && in_.Consume("def forward")) {
      AC_ASSIGN_OR_RETURN(main_.emplace().forward,
                          ParseFunction(in_, indentation));
    } else if (main_ && in_.Consume("def load_args")) {
      in_.RestOfLine();
      return SetInputs(ParseLoadArgs(in_, indentation, hints_), start);
    } else if (main_ && in_.Consume("args = ")) {
      return SetInputs(ParseArgsList(in_), start);
    } else if (!ConsumeHint()) {
      in_.Rewind(start);
      return in_.Expected(main_ ? "the end of the file"
                                : "`class` or `def forward`");
    }
    return absl::OkStatus();
  }

  absl::Status KeepAsHelper() {
    const std::string name = main_->name;
    AC_ASSIGN_OR_RETURN(Graph graph,
                        Finish(*std::move(main_), /*under_autocast=*/false));
    if (DepthOf(graph) > kMaxNesting) return TooDeep();
    helpers_[name] = std::make_shared<Graph>(std::move(graph));
    return absl::OkStatus();
  }

  absl::Status TooDeep() {
    return in_.Error(in_.offset(), absl::StrCat("classes nest more than ",
                                                kMaxNesting, " deep"));
  }

  // `s0 = 512`
  bool ConsumeHint() {
    const std::string name(in_.Identifier());
    if (name.empty() || !in_.Consume("=") || !in_.AtNumber()) return false;
    const Argument value = in_.Number().value_or(Argument());
    if (value.is_int()) hints_[name] = value.integer();
    return true;
  }

  absl::Status SetInputs(const absl::StatusOr<std::vector<Type>>& types,
                         size_t offset) {
    AC_RETURN_IF_ERROR(types.status());
    const std::vector<Node*> inputs = main_->forward->graph.inputs();
    if (types->size() != inputs.size()) {
      return in_.Error(offset, absl::StrCat("the script makes ", types->size(),
                                            " arguments, and forward takes ",
                                            inputs.size()));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i]->type().tensor() == nullptr)
        inputs[i]->set_type((*types)[i]);
    }
    return absl::OkStatus();
  }

  // A log may have put other words in front of the outermost `class`, so its
  // indentation is not given; its first member's counts instead.
  absl::StatusOr<Module> Class(std::optional<size_t> indentation, int depth) {
    if (depth > kMaxNesting) return TooDeep();
    Module module{.offset = in_.offset()};
    module.name = std::string(in_.Identifier());
    in_.RestOfLine();
    if (!indentation)
      indentation =
          in_.NextCode() ? std::max<size_t>(in_.Indentation(), 1) - 1 : 0;
    while (in_.NextCode() && in_.Indentation() > *indentation) {
      const size_t inner = in_.Indentation();
      if (in_.ConsumeWord("class")) {
        AC_ASSIGN_OR_RETURN(module.nested.emplace_back(),
                            Class(inner, depth + 1));
      } else if (in_.Consume("def __init__")) {
        in_.RestOfLine();
        module.members = ParseInit(in_, inner);
      } else if (!module.forward && in_.Consume("def forward")) {
        AC_ASSIGN_OR_RETURN(module.forward, ParseFunction(in_, inner));
      } else if (module.nested.empty() ||
                 !in_.Consume(absl::StrCat(module.nested.back().name, " = ",
                                           module.nested.back().name, "()"))) {
        return in_.Expected(module.forward ? "a nested class"
                                           : "`def forward`");
      }
    }
    if (!module.forward)
      return in_.Error(module.offset, "this class has no `def forward`");
    return module;
  }

  // PyTorch used to print a nested class under a name such as `<lambda>`, and
  // not under that of its attribute. They come in the order of their first use.
  static void NameNestedClasses(Module& module) {
    std::set<std::string> classes;
    for (const Module& nested : module.nested) classes.insert(nested.name);
    std::set<std::string> used;
    std::vector<std::string> attributes;
    for (const Node* node : module.forward->graph.nodes()) {
      const bool may_be_graph =
          node->op() == Op::kCallModule ||
          (node->op() == Op::kGetAttr && node->type().is_unknown());
      if (may_be_graph && used.insert(node->target()).second &&
          !classes.contains(node->target()) && IsIdentifier(node->target()))
        attributes.push_back(node->target());
    }
    std::vector<Module*> nameless;
    for (Module& nested : module.nested) {
      if (!used.contains(nested.name)) nameless.push_back(&nested);
    }
    for (size_t i = 0; i < nameless.size(); ++i) {
      std::string& name = nameless[i]->name;
      if (nameless.size() == attributes.size()) name = attributes[i];
      if (name.empty() || IsReservedName(name)) name = "subgraph";
    }
  }

  // Under autocast, ops do not return the dtypes that their schemas say.
  absl::StatusOr<Graph> Finish(Module module, bool under_autocast) {
    Graph& graph = module.forward->graph;
    const std::vector<Node*> nodes = graph.nodes();
    const bool has_autocast =
        under_autocast ||
        std::ranges::count(nodes, "higher_order.wrap_with_autocast",
                           &Node::target) > 0;
    NameNestedClasses(module);
    for (Module& nested : module.nested) {
      const std::string name = nested.name;
      AC_ASSIGN_OR_RETURN(Graph subgraph,
                          Finish(std::move(nested), has_autocast));
      graph.AddSubgraph(name, std::make_shared<Graph>(std::move(subgraph)));
    }
    for (const auto& [attribute, name] : module.members.classes) {
      const auto helper = helpers_.find(name);
      if (helper == helpers_.end() || IsReservedName(attribute)) continue;
      graph.AddSubgraph(attribute, helper->second);
      // Shared at each level, nested graphs would double with every class.
      if (!helper->second->subgraphs().empty()) helpers_.erase(helper);
    }
    FillInDevices(graph);
    for (Node* node : nodes) {
      if (node->op() == Op::kGetAttr && node->type().is_unknown())
        node->set_type(module.members.types[node->target()]);
      absl::Status status = FillInType(*node);
      if (!status.ok() && under_autocast) {
        node->MakeOpaque();
        status = FillInType(*node);
      }
      status.Update(CheckNames(*node));
      if (!status.ok())
        return in_.Error(module.forward->offsets[node->id()], status.message());
    }
    return std::move(graph);
  }

  Scanner in_;
  std::optional<Module> main_;
  std::map<std::string, std::shared_ptr<const Graph>> helpers_;
  Sizes hints_;
};

}  // namespace

absl::StatusOr<Script> ParseScript(absl::string_view text) {
  return TextParser(text).Parse();
}

absl::StatusOr<Graph> ParseText(absl::string_view text) {
  AC_ASSIGN_OR_RETURN(Script script, ParseScript(text));
  return std::move(script.graph);
}

}  // namespace autochunk
