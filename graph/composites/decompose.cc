#include "graph/composites/decompose.h"

#include <algorithm>
#include <memory>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "graph/builder.h"
#include "graph/composites/table.h"
#include "graph/effects.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/storages.h"
#include "graph/verifier.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// The one write that the executor runs.
constexpr const char* kCopy = "aten.copy_.default";

bool IsPlainCopy(const Node& node) {
  const Arguments& args = node.args();
  return node.target() == kCopy && args.size() == 2 &&
         args[1].tensor() != nullptr &&
         args[1].tensor()->shape == args[0].tensor()->shape;
}

// "aten.add_.Tensor" gives "aten.add.Tensor"; any other kind of op, nothing.
std::string FunctionalTarget(const Node& node) {
  static const auto* const kIrregular =
      new absl::flat_hash_map<std::string, std::string>{
          {"aten.__iand__.Tensor", "aten.bitwise_and.Tensor"},
          {"aten.__ior__.Tensor", "aten.bitwise_or.Tensor"},
          {"aten.float_power_.Scalar", "aten.float_power.Tensor_Scalar"},
          {"aten.float_power_.Tensor", "aten.float_power.Tensor_Tensor"},
          {"aten.floor_divide_.Tensor", "aten.floor_divide.default"},
          {"aten.ldexp_.default", "aten.ldexp.Tensor"},
          {"aten.pow_.Scalar", "aten.pow.Tensor_Scalar"},
          {"aten.pow_.Tensor", "aten.pow.Tensor_Tensor"}};
  if (const auto found = kIrregular->find(node.target());
      found != kIrregular->end())
    return found->second;
  const absl::string_view op = WithoutOverload(node.target());
  if (!absl::StartsWith(op, "aten.") || !absl::EndsWith(op, "_") ||
      absl::EndsWith(op, "__"))
    return "";
  return std::string(node.target()).erase(op.size() - 1, 1);
}

const Composite* CompositeOf(const Node& node) {
  return CompositeTable::BuiltIn().Find(node.target());
}

// The block that a higher-order op runs, and the position of its first operand.
struct Scope {
  const Graph* body = nullptr;
  size_t first = 0;
};

Scope ScopeOf(const Node& node, bool only_to_run) {
  const Arguments& args = node.args();
  auto is_false = [&](size_t i) {
    return i < args.size() && args[i].is_number() && args[i].number() == 0;
  };
  size_t at = 0;
  if (node.target() == "higher_order.wrap_with_set_grad_enabled" &&
      (only_to_run || is_false(0)))
    at = 1;
  // It would matter to a caller who turns autocast on.
  if (node.target() == "higher_order.wrap_with_autocast" && only_to_run &&
      is_false(2))
    at = 4;
  if (at == 0 || at >= args.size() || !node.kwargs().empty() ||
      args[at].node() == nullptr || args[at].node()->op() != Op::kGetAttr)
    return {};
  return {node.graph().FindSubgraph(args[at].node()->target()), at + 1};
}

bool WritesToItsInputs(const Graph& graph) {
  const Storages storages(
      graph, [](const Node* node) { return MayHaveEffects(*node); });
  return std::ranges::any_of(graph.inputs(), [&](const Node* input) {
    return !storages.WritersOf(input).empty();
  });
}

bool SameShapeAndDType(const Type& a, const Type& b) {
  if (a.tensor() == nullptr || b.tensor() == nullptr)
    return a.Brief() == b.Brief();
  return a.tensor()->dtype == b.tensor()->dtype &&
         std::ranges::equal(a.tensor()->shape, b.tensor()->shape,
                            std::not_fn(ProvablyDiffer));
}

class Decomposer {
 public:
  Decomposer(const Graph& source, Depth depth, bool only_to_run)
      : source_(source),
        depth_(depth),
        only_to_run_(only_to_run),
        nodes_(source.nodes()),
        builder_(result_.graph) {}

  std::optional<Decomposition> Run(
      const std::function<bool(const Node&)>& keeps) && {
    auto is_wanted = [&](const Node* node) {
      return IsCandidate(*node) && !(keeps && keeps(*node));
    };
    if (std::ranges::none_of(nodes_, is_wanted)) return std::nullopt;
    Begin();
    for (const Node* node : nodes_) {
      // An element of an expanded call has its copy already.
      if (copies_[node] == nullptr && !(is_wanted(node) && Expand(*node)))
        copies_[node] = graph().Add(node->MapInputs(copies_));
      passed_[node] = true;
    }
    if (result_.expansions.empty()) return std::nullopt;
    return std::move(result_);
  }

 private:
  enum class Storage : uint8_t { kUnknown, kOwn, kOfFirstInput };

  Graph& graph() { return result_.graph; }

  bool IsCandidate(const Node& node) const {
    if (node.op() != Op::kCallFunction || node.tags().opaque) return false;
    if (depth_ == Depth::kScopes)
      return ScopeOf(node, only_to_run_).body != nullptr;
    const Composite* composite = CompositeOf(node);
    if (depth_ == Depth::kKernels)
      return composite != nullptr && composite->is_kernel;
    if (node.schema() != nullptr) return false;
    return composite == nullptr ? !FunctionalTarget(node).empty()
                                : !composite->is_kernel;
  }

  void Begin() {
    copies_ = NodeMap<Node*>(source_);
    passed_ = NodeMap<bool>(source_);
    storage_ = NodeMap<std::optional<Storage>>(source_);
    graph().ReserveNamesOf(source_);
    for (const auto& [name, subgraph] : source_.subgraphs())
      graph().AddSubgraph(name, subgraph);
    for (const Node* input : source_.inputs())
      copies_[input] = graph().Add(input->spec());
    for (const auto& [symbol, input] : SymbolSources(graph()))
      symbols_.insert(symbol);
    has_writes_ = std::ranges::any_of(
        nodes_, [](const Node* node) { return !WrittenInputs(*node).empty(); });
  }

  Storage StorageOf(const Node* node) const {
    if (storage_[node]) return *storage_[node];
    if (node->schema() == nullptr || node->Is("operator.getitem"))
      return Storage::kUnknown;
    return HasKind(*node, OpKind::kView) ? Storage::kOfFirstInput
                                         : Storage::kOwn;
  }

  // Whether the graph made the memory that `writer` writes to, and all else
  // that reads it is done with it.
  bool IsUnobserved(const Node& writer) const {
    const Node* heir = &writer;
    for (const Node* value = writer.args()[0].node();;
         heir = std::exchange(value, value->inputs()[0])) {
      for (const Node* user : value->users()) {
        if (user != heir &&
            !(passed_[user] && StorageOf(user) == Storage::kOwn))
          return false;
      }
      if (StorageOf(value) != Storage::kOfFirstInput)
        return StorageOf(value) == Storage::kOwn;
    }
  }

  // The results, or none if the call has to stay.
  std::optional<Arguments> Emit(const Node& node, Expansion& expansion) {
    NodeSpec call = node.MapInputs(copies_);
    if (depth_ == Depth::kScopes) return Inline(node, call.args);
    const Composite* composite = CompositeOf(node);
    if (composite == nullptr) {
      expansion.is_in_place = true;
      return Functional(node, std::move(call));
    }
    // Without strides there is no telling whether it copies.
    if (has_writes_ && WithoutOverload(node.target()) == "aten.contiguous" &&
        std::ranges::any_of(node.inputs(), [](const Node* input) {
          return input->type().tensor() == nullptr || !input->tensor().strides;
        }))
      return std::nullopt;
    return Apply(*composite, node, call);
  }

  std::optional<Arguments> Apply(const Composite& composite, const Node& node,
                                 const NodeSpec& call) {
    std::optional<Keywords> arguments = composite.Bind(call);
    if (!arguments) return std::nullopt;
    Formula formula(builder_, symbols_, node, *std::move(arguments));
    Node* value = composite.emit(formula);
    if (formula.failed()) return std::nullopt;
    is_tuple_ = !formula.results().empty();
    if (is_tuple_) return Argument::ListOf(formula.results()).items();
    return value == nullptr ? Arguments() : Arguments{value};
  }

  std::optional<Arguments> Functional(const Node& node, NodeSpec call) {
    if (call.args.empty() || call.args[0].tensor() == nullptr)
      return std::nullopt;
    const bool writes = !IsUnobserved(node);
    if (writes && (!only_to_run_ || call.target == kCopy)) return std::nullopt;
    // As a write, it runs without a temporary.
    if (only_to_run_ && IsPlainCopy(node)) return std::nullopt;
    Node* const written = call.args[0].node();
    const TensorType self = *call.args[0].tensor();
    call.target = FunctionalTarget(node);
    call.name.clear();
    call.type = {};
    call.tags = {};
    std::optional<Arguments> results;
    if (const Composite* composite =
            CompositeTable::BuiltIn().Find(call.target)) {
      results = Apply(*composite, node, call);
    } else if (Node* value = graph().Add(std::move(call));
               (HasKind(*value, OpKind::kPointwise) ||
                value->Is("aten.detach")) &&
               InferAndCheck(*value).ok()) {
      results = {value};
    }
    if (!results || results->size() != 1 || (*results)[0].tensor() == nullptr ||
        (*results)[0].tensor()->shape != self.shape)
      return std::nullopt;
    Node* value = builder_.Convert((*results)[0].node(), self.dtype);
    if (!writes || value->Is("aten.detach")) return Arguments{value};
    return Arguments{builder_.Add(
        {.target = kCopy, .args = {written, value}, .type = self})};
  }

  // What is computed from detached tensors records no gradient either.
  std::optional<Arguments> Inline(const Node& node, const Arguments& args) {
    const auto [body, first] = ScopeOf(node, only_to_run_);
    const std::vector<Node*> parameters = body->inputs();
    if (parameters.size() != args.size() - first) return std::nullopt;
    // What the block writes to keeps its gradient, and a detached twin would
    // not.
    if (!only_to_run_ && WritesToItsInputs(*body)) return std::nullopt;
    NodeMap<Node*> inner(*body);
    for (size_t i = 0; i < parameters.size(); ++i) {
      Node* operand = args[first + i].node();
      if (operand == nullptr || operand->type().is_unknown() ||
          !SameShapeAndDType(operand->type(), parameters[i]->type()))
        return std::nullopt;
      const TensorType* type = operand->type().tensor();
      inner[parameters[i]] =
          type == nullptr || !IsFloat(type->dtype)
              ? operand
              : builder_.Add({.target = "aten.detach.default",
                              .args = {operand},
                              .type = operand->type()});
    }
    for (const Node* member : body->nodes()) {
      if (member->op() == Op::kPlaceholder || member == body->output())
        continue;
      NodeSpec spec = member->MapInputs(inner);
      if (spec.op != Op::kCallFunction) {
        const auto nested = body->subgraphs().find(spec.target);
        if (nested == body->subgraphs().end()) return std::nullopt;
        spec.target = graph().AddSubgraph(spec.target, nested->second);
      }
      while (source_.Find(spec.name) != nullptr) spec.name += "_";
      inner[member] = graph().Add(std::move(spec));
    }
    const Argument returned = body->output()->MapInputs(inner).args[0];
    is_tuple_ = returned.is_sequence();
    return is_tuple_ ? returned.items() : Arguments{returned};
  }

  // The nodes of the source that `results` stand for, each with its own.
  using Matches = std::vector<std::pair<const Node*, Node*>>;
  std::optional<Matches> Match(const Node& node,
                               const Arguments& results) const {
    Matches matches;
    if (!is_tuple_ && !results.empty()) {
      matches.emplace_back(&node, results[0].node());
    } else {
      for (const Node* user : node.users()) {
        const int64_t index =
            IsTupleElement(*user) ? user->arg("index").integer() : -1;
        if (index < 0 || index >= std::ssize(results)) return std::nullopt;
        matches.emplace_back(user, results[index].node());
      }
    }
    for (const auto& [original, value] : matches) {
      if (value == nullptr ||
          (!original->type().is_unknown() &&
           !SameShapeAndDType(original->type(), value->type())))
        return std::nullopt;
    }
    return matches;
  }

  bool Expand(const Node& node) {
    const size_t first = graph().id_limit();
    graph().set_name_prefix(node.name() + "_");
    builder_.set_location(node.location());
    is_tuple_ = false;
    Expansion expansion{&node};
    const std::optional<Arguments> results = Emit(node, expansion);
    std::optional<Matches> matches =
        results ? Match(node, *results) : std::nullopt;
    std::set<const Node*> named;
    for (size_t i = 0; matches && i < matches->size(); ++i) {
      // Each result needs a node of its own, to carry its name.
      Node*& value = (*matches)[i].second;
      if (static_cast<size_t>(value->id()) < first || named.contains(value)) {
        if (value->type().tensor() == nullptr) {
          matches.reset();
          break;
        }
        value = builder_.Add({.target = "aten.alias.default",
                              .args = {value},
                              .type = value->type()});
      }
      named.insert(value);
    }
    const std::vector<Node*> added = graph().NodesSince(first);
    for (auto piece = added.rbegin(); piece != added.rend(); ++piece) {
      if (!matches || (depth_ != Depth::kScopes && (*piece)->users().empty() &&
                       !named.contains(*piece)))
        graph().Erase(*piece);
    }
    if (matches) Record(std::move(expansion), *matches, first);
    graph().set_name_prefix("");
    return matches.has_value();
  }

  void Record(Expansion expansion, const Matches& matches, size_t first) {
    const Node& call = *expansion.call;
    const std::vector<Node*> pieces = graph().NodesSince(first);
    storage_[&call] = matches.empty() ? Storage::kOwn : Storage::kUnknown;
    for (const auto& [original, value] : matches) {
      graph().Rename(value, original->name());
      if (!original->type().is_unknown()) value->set_type(original->type());
      copies_[original] = value;
      expansion.results.emplace_back(
          original, std::ranges::find(pieces, value) - pieces.begin());
      if (original == &call)
        storage_[&call] = StorageBehind(value, call, first);
    }
    absl::flat_hash_map<const Node*, const Node*> originals;
    for (const Node* input : call.inputs()) originals[copies_[input]] = input;
    for (const Node* piece : pieces) {
      Expansion::Piece& record =
          expansion.pieces.emplace_back(piece->name(), piece->target());
      piece->ForEachSlot([&](const Argument& slot) {
        if (slot.tensor() != nullptr)
          record.operands.push_back(originals[slot.node()]);
      });
    }
    result_.expansions.push_back(std::move(expansion));
  }

  Storage StorageBehind(const Node* value, const Node& call,
                        size_t first) const {
    while (static_cast<size_t>(value->id()) >= first &&
           (HasKind(*value, OpKind::kView) || IsInPlace(*value)) &&
           !value->inputs().empty())
      value = value->inputs()[0];
    if (static_cast<size_t>(value->id()) >= first) return Storage::kOwn;
    return value == copies_[call.inputs()[0]] ? Storage::kOfFirstInput
                                              : Storage::kUnknown;
  }

  const Graph& source_;
  Depth depth_;
  bool only_to_run_;
  std::vector<Node*> nodes_;
  Decomposition result_;
  Builder builder_;
  std::set<std::string> symbols_;
  NodeMap<Node*> copies_;
  NodeMap<bool> passed_;
  NodeMap<std::optional<Storage>> storage_;  // Of expanded calls.
  bool has_writes_ = false;
  bool is_tuple_ = false;  // The call that is being expanded returns one.
};

Graph WithBodiesDecomposed(const Graph& graph) {
  std::set<std::string> bodies;
  Graph copy;
  NodeMap<Node*> copies(graph);
  for (const Node* node : graph.nodes()) {
    copies[node] = copy.Add(node->MapInputs(copies));
    if (IsLoop(*node) && !node->inputs().empty())
      bodies.insert(node->inputs()[0]->target());
  }
  for (const auto& [name, subgraph] : graph.subgraphs()) {
    copy.AddSubgraph(name,
                     bodies.contains(name)
                         ? std::make_shared<Graph>(DecomposeFully(*subgraph))
                         : subgraph);
  }
  return copy;
}

}  // namespace

std::optional<Decomposition> Decompose(
    const Graph& source, Depth depth,
    const std::function<bool(const Node&)>& keeps) {
  return Decomposer(source, depth, /*only_to_run=*/false).Run(keeps);
}

Graph DecomposeFully(const Graph& graph) {
  Graph result = WithBodiesDecomposed(graph);
  // Export nests autocast within no_grad, and no deeper.
  for (const Depth depth :
       {Depth::kScopes, Depth::kScopes, Depth::kComposites, Depth::kKernels}) {
    if (std::optional<Decomposition> next =
            Decomposer(result, depth, /*only_to_run=*/true).Run(nullptr))
      result = std::move(next->graph);
  }
  return result;
}

Type CompositeType(const Node& node) {
  const Composite* composite =
      node.op() == Op::kCallFunction ? CompositeOf(node) : nullptr;
  if (composite == nullptr) return {};
  Graph scratch;
  std::set<std::string> symbols;
  absl::flat_hash_map<const Node*, Node*> operands;
  for (const Node* input : node.inputs()) {
    input->type().CollectSymbols(symbols);
    operands[input] = scratch.AddInput(input->name(), input->type());
  }
  for (const std::string& symbol : symbols)
    scratch.AddInput("size", SymInt::Symbol(symbol));
  std::optional<Keywords> arguments = composite->Bind(node.MapInputs(operands));
  if (!arguments) return {};
  Builder builder(scratch);
  Formula formula(builder, symbols, node, *std::move(arguments));
  const Node* value = composite->emit(formula);
  if (formula.failed() || value == nullptr) return {};
  if (formula.results().empty()) return value->type();
  std::vector<Type> elements;
  for (const Node* element : formula.results())
    elements.push_back(element->type());
  return Type::Tuple(std::move(elements));
}

}  // namespace autochunk
