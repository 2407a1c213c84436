#include "chunker/masks/masks.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "chunker/masks/recipe.h"
#include "graph/attention.h"
#include "graph/builder.h"
#include "graph/device.h"
#include "graph/views.h"

namespace autochunk {
namespace {

const Subsystem kMasks(Backend::kChunking, "masks", Subsystem::Kind::kCounted,
                       "runs one attention in pieces, with no stored mask");

constexpr int64_t kLeastMaskBytes = 1 << 20;
// A mask that is this many times its queries is removed even if that costs
// time.
constexpr int64_t kMaskThatDominates = 4;
// What Python takes for one piece.
constexpr double kSecondsPerPiece = 200e-6;
// Backward adds up the keys' gradients after each tile. With this many rows for
// each operation that the device does per byte, that is a small part of it.
constexpr double kTileRowsPerBalance = 6;
constexpr int64_t kLeastTileRows = 256;
constexpr int64_t kLeastTiles = 4;

// A forward call, and the backward calls that are all that reads its other
// results.
struct Site {
  Node* forward;
  std::vector<Node*> backwards;
  MaskRecipe recipe;
};

int64_t ElementIndex(const Node& element) {
  return element.arg("index").integer();
}

bool ReadsOnlyElementsBelow(const Node& call, int64_t count) {
  return std::ranges::all_of(call.users(), [&](const Node* user) {
    return IsTupleElement(*user) &&
           (user->users().empty() ||
            (ElementIndex(*user) >= 0 && ElementIndex(*user) < count));
  });
}

bool CanRunInPieces(const AttentionCall& call) {
  return call.mask != nullptr && !call.kernel.empty() && !call.is_causal &&
         !call.has_dropout && call.query->tensor().rank() == 4 &&
         (call.scale.is_none() || call.scale.is_number());
}

// False if anything else reads `value`, or an alias of it.
bool CollectBackwards(const Node* value, std::vector<Node*>& backwards) {
  std::vector<const Node*> pending = {value};
  while (!pending.empty()) {
    const Node* next = pending.back();
    pending.pop_back();
    for (Node* user : next->users()) {
      const std::optional<AttentionCall> call = AsAttention(*user);
      if (user->Is("aten.alias")) {
        pending.push_back(user);
      } else if (!call || call->gradient == nullptr) {
        return false;
      } else if (std::ranges::count(backwards, user) == 0) {
        backwards.push_back(user);
      }
    }
  }
  return true;
}

std::optional<Site> SiteAt(Node* node, const MaskRecipes& recipes) {
  const std::optional<AttentionCall> call = AsAttention(*node);
  if (!call || call->gradient != nullptr || !CanRunInPieces(*call) ||
      node->type().tuple() == nullptr)
    return std::nullopt;
  std::optional<MaskRecipe> recipe = recipes.Find(call->mask);
  if (!recipe) return std::nullopt;
  Site site{node, {}, *std::move(recipe)};
  for (const Node* user : node->users()) {
    if (!IsTupleElement(*user) ||
        (ElementIndex(*user) != 0 && !CollectBackwards(user, site.backwards)))
      return std::nullopt;
  }
  for (const Node* backward : site.backwards) {
    const AttentionCall own = AsAttention(*backward).value();
    // A fourth result is the mask's gradient.
    if (!CanRunInPieces(own) || own.mask != call->mask ||
        own.result == nullptr || backward->type().tuple() == nullptr ||
        !ReadsOnlyElementsBelow(*backward, 3))
      return std::nullopt;
  }
  return site;
}

// From the outermost in memory. Dims of size 1 may stand anywhere.
std::vector<int> DimOrder(const TensorType& type, const Sizes& sizes) {
  std::vector<int> order(type.rank());
  std::iota(order.begin(), order.end(), 0);
  if (const std::optional<Layout> layout = Layout::Declared(type, sizes)) {
    std::ranges::stable_sort(order, std::greater<>(),
                             [&](int dim) { return layout->strides[dim]; });
  }
  return order;
}

class MaskRemover {
 public:
  MaskRemover(Graph& graph, const Context& context)
      : graph_(graph), context_(context), builder_(graph) {}

  std::vector<CountedValue> Run() && {
    const MaskRecipes recipes(graph_, context_);
    const Storages storages = context_.StoragesOf(graph_);
    std::vector<Site> sites;
    for (Node* node : graph_.nodes()) {
      std::optional<Site> site = SiteAt(node, recipes);
      // The operands are read at the first call, and for all later ones.
      if (site && Pays(*site) && storages.barriers().empty() &&
          std::ranges::none_of(site->recipe.operands,
                               [&](const Node* operand) {
                                 return storages.WriterBefore(operand, node);
                               }) &&
          context_.Allows(kMasks, node))
        sites.push_back(*std::move(site));
    }
    if (sites.empty()) return {};
    // Front ends tell a new node from an old one by its name.
    graph_.ReserveNamesOf(graph_);
    for (const Site& site : sites) Replace(site);
    graph_.EliminateDeadCode();
    return std::move(reports_);
  }

 private:
  // What all calls with one mask share.
  struct Survey {
    Node* tile;
    Argument sizes;
    Argument results;
    int64_t rows;
    size_t report;
  };

  double Count(const SymInt& size) const {
    return static_cast<double>(size.Evaluate(context_.sizes).value_or(1));
  }

  const DeviceProfile& DeviceOf(const AttentionCall& call) const {
    return context_.target.ProfileOf(call.query->tensor());
  }

  // The pairs of a query and a key that take as long as a piece's overhead.
  double ScoresPerPiece(const AttentionCall& call) const {
    const Shape& shape = call.query->shape();
    return kSecondsPerPiece *
           DeviceOf(call).FlopsIn(call.query->tensor().dtype) /
           Count(shape[1] * shape[3] * 4);
  }

  bool Pays(const Site& site) const {
    const AttentionCall call = AsAttention(*site.forward).value();
    const Shape& shape = site.recipe.shape;
    if (!(shape[2] * shape[3]).is_constant()) return true;
    const double bytes =
        Count(Product(shape) * ItemSize(call.mask->tensor().dtype));
    // With its backward, a call does three times the work and more.
    const double scores = Count(call.query->shape()[0] * shape[2] * shape[3]) *
                          (site.backwards.empty() ? 1 : 3);
    return bytes >= kLeastMaskBytes &&
           (scores >= ScoresPerPiece(call) ||
            bytes >= static_cast<double>(kMaskThatDominates *
                                         context_.Bytes(call.query)));
  }

  int64_t TileRows(const AttentionCall& call) const {
    const DeviceProfile& device = DeviceOf(call);
    const Shape& shape = call.query->shape();
    const double balance =
        device.FlopsIn(call.query->tensor().dtype) / device.bandwidth;
    double rows = kTileRowsPerBalance * balance;
    if (shape[2].is_constant())
      rows = std::min(rows, Count(shape[2]) / kLeastTiles);
    return std::max(
        kLeastTileRows,
        static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(rows))));
  }

  Node* Attribute(const std::string& name, Graph subgraph) {
    return builder_.Add(
        {Op::kGetAttr, graph_.AddSubgraph(name, std::make_shared<Graph>(
                                                    std::move(subgraph)))});
  }

  Survey AddSurvey(const MaskRecipe& recipe, const AttentionCall& call) {
    Shape symbols;
    for (const std::string& name : recipe.symbols)
      symbols.push_back(SymInt::Symbol(name));
    Survey survey{Attribute("mask_tile", TileGraph(recipe)),
                  builder_.SizeList(symbols),
                  {},
                  TileRows(call),
                  reports_.size()};
    const Shape shape = {call.query->shape()[0], recipe.shape[2],
                         recipe.shape[3]};
    std::vector<Type> types = {
        TensorType{DType::kI32, {shape[0] * shape[1] + 1, 7}, {}, "cpu"}};
    for (const Node* operand : recipe.operands)
      types.emplace_back(operand->tensor().With(operand->shape()));
    Node* node = builder_.Add(
        {.target = std::string(kSurveyTarget),
         .args = {Attribute("mask_spans", SpansGraph(recipe)), survey.sizes,
                  Argument::ListOf(recipe.operands), builder_.SizeList(shape),
                  DeviceArgument(call.query->tensor().device), survey.rows,
                  SaturatedBytes(ScoresPerPiece(call))},
         .type = Type::Tuple(types),
         .tags = {.functional = true, .saved = true}});
    Arguments results;
    for (size_t i = 0; i < types.size(); ++i)
      results.emplace_back(builder_.Element(node, i));
    survey.results = Argument::List(std::move(results));
    const Type type = call.mask->tensor().With(recipe.shape);
    reports_.push_back(
        {{ViewBase(call.mask)->name(), type.Brief(),
          type.Bytes(context_.sizes).value_or(0), call.mask->location()}});
    return survey;
  }

  // Returns the call that takes the place of `old`, with these further
  // arguments. Its results are `old`'s first, where `types` has none.
  Node* AddCall(Node* old, const Survey& survey, const SymInt& workspace,
                const Arguments& further, std::vector<Type> types) {
    const AttentionCall call = AsAttention(*old).value();
    Arguments arguments = {survey.tile,
                           survey.sizes,
                           survey.results,
                           Argument::List({call.query, call.key, call.value}),
                           Argument::String(call.kernel),
                           call.scale};
    arguments.insert(arguments.end(), further.begin(), further.end());
    Tags tags = old->tags();
    tags.functional = true;
    return builder_.Add({.target = std::string(call.gradient == nullptr
                                                   ? kAttentionTarget
                                                   : kAttentionBackwardTarget),
                         .args = std::move(arguments),
                         .type = Type::Tuple(std::move(types)),
                         .location = old->location(),
                         .tags = tags,
                         .facts = std::make_shared<internal::Facts>(
                             internal::Facts{.workspace = workspace})});
  }

  // The elements below `count` are taken from `call` instead, and `old` goes.
  void HandOver(Node* old, Node* call, int64_t count) {
    for (Node* element : std::vector(old->users())) {
      if (ElementIndex(*element) < count)
        element->SetArguments({call, ElementIndex(*element)}, {});
      else
        EraseWithAliases(element);
    }
    graph_.Erase(old);
  }

  void EraseWithAliases(Node* node) {
    std::vector<Node*> doomed = {node};
    for (size_t i = 0; i < doomed.size(); ++i) {
      for (Node* user : doomed[i]->users()) doomed.push_back(user);
    }
    for (auto each = doomed.rbegin(); each != doomed.rend(); ++each)
      graph_.Erase(*each);
  }

  void Replace(const Site& site) {
    const AttentionCall call = AsAttention(*site.forward).value();
    builder_.set_before(site.forward);
    builder_.set_location(site.forward->location());
    if (!surveys_.contains(site.recipe.identity))
      surveys_.emplace(site.recipe.identity, AddSurvey(site.recipe, call));
    const Survey& survey = surveys_.at(site.recipe.identity);
    ++reports_[survey.report].count;

    const Shape& shape = site.recipe.shape;
    const int64_t item = ItemSize(call.query->tensor().dtype);
    const SymInt tile = shape[0] * shape[1] * shape[3] * item *
                        SymInt::Call("Min", {shape[2], survey.rows});
    const Type result = (*site.forward->type().tuple())[0];
    const Shape& queries = call.query->shape();
    const Type lse = TensorType{item == 8 ? DType::kF64 : DType::kF32,
                                {queries.begin(), queries.begin() + 3},
                                {},
                                call.query->tensor().device};
    // One piece is either a tile's rows, or unmasked and up to the whole.
    Node* forward =
        AddCall(site.forward, survey,
                SymInt::Call("Max", {tile, result.tensor()->numel() * item}),
                {Argument::ListOf(DimOrder(*result.tensor(), context_.sizes)),
                 !site.backwards.empty()},
                {result, lse});
    Node* log_sum_exp = builder_.Element(forward, 1);
    log_sum_exp->set_tags({.recomputed = site.forward->tags().recomputed});
    for (Node* old : site.backwards) {
      const AttentionCall own = AsAttention(*old).value();
      std::vector<Type> types(old->type().tuple()->begin(),
                              old->type().tuple()->begin() + 3);
      std::vector<int> orders;
      SymInt gradients;
      for (const Type& type : types) {
        for (const int dim : DimOrder(*type.tensor(), context_.sizes))
          orders.push_back(dim);
        gradients = gradients + type.tensor()->numel() * item;
      }
      builder_.set_before(old);
      // A piece's own gradients, and in half precision two wider sums.
      HandOver(
          old,
          AddCall(old, survey, tile + gradients,
                  {Argument::ListOf(orders),
                   Argument::List({own.gradient, own.result, log_sum_exp})},
                  std::move(types)),
          3);
    }
    HandOver(site.forward, forward, 1);
  }

  Graph& graph_;
  const Context& context_;
  Builder builder_;
  std::map<std::string, Survey> surveys_;  // By their recipe's identity.
  std::vector<CountedValue> reports_;
};

}  // namespace

bool HasMasks(const Graph& graph, const Context& context) {
  return context.target.surveys_masks && context.Reaches(Backend::kChunking) &&
         std::ranges::any_of(graph.nodes(), [](const Node* node) {
           const std::optional<AttentionCall> call = AsAttention(*node);
           return call && CanRunInPieces(*call);
         });
}

std::vector<CountedValue> RemoveMasks(Graph& graph, const Context& context) {
  return MaskRemover(graph, context).Run();
}

}  // namespace autochunk
