#include "chunker/tiles/tiler.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "chunker/forms/idle_rows.h"
#include "chunker/regions/large_values.h"
#include "chunker/tiles/layouts.h"
#include "chunker/tiles/pieces.h"
#include "chunker/tiles/pointwise.h"
#include "chunker/tiles/rounding.h"
#include "chunker/tiles/schedule.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace tiling {
namespace {

const Subsystem kKernels(Backend::kChunking, "kernels",
                         Subsystem::Kind::kCounted,
                         "computes one region's large values in tile kernels");
const Subsystem kPieces(Backend::kChunking, "pieces", Subsystem::Kind::kSwitch,
                        "gives each part of a concatenation its own kernels");

// A longer region is no kernel, and the tiler recurses along it.
constexpr size_t kMostNodes = 600;
// Along a shorter axis, most of a tile would be padding.
constexpr int64_t kShortestAxis = 16;

class Tiler {
 public:
  // `widest` is the most columns of a product that stays within a kernel.
  Tiler(const Graph& form, const NodeMap<bool>& large, const Phases& phases,
        const Rounding& rounding, int64_t widest, const std::string& device,
        const Context& context)
      : form_(form),
        large_(large),
        rounding_(rounding),
        widest_(widest),
        context_(context),
        groupings_(GroupingsIn(form, large)),
        earliest_(EarliestPhases(form, phases.of_input)),
        due_(DuePhases(form, phases)),
        whole_(form),
        outer_(device),
        tile_(device),
        flattener_(whole_, outer_, tile_, rounding.rounded, context),
        schedule_(flattener_, tile_, outer_, rounding.needs_exact_lookups,
                  context) {}

  std::optional<Graph> Run() {
    for (const Node* input : form_.inputs())
      whole_[input] = outer_.graph().Add(input->spec());
    // What needs no product goes first, so that no pass over one waits for it.
    std::vector<Node*> nodes = form_.nodes();
    const NodeMap<bool> needs_product =
        Downstream(form_, [&](const Node& node) {
          return node.op() == Op::kOutput ||
                 (large_[&node] && HasKind(node, OpKind::kMatmul));
        });
    std::ranges::stable_partition(
        nodes, [&](const Node* node) { return !needs_product[node]; });
    for (const Node* node : nodes) {
      if (large_[node] || whole_[node] != nullptr) continue;
      exit_ = node;
      outer_.builder().set_location(node->location());
      const bool reads_large = std::ranges::any_of(
          node->inputs(), [&](const Node* input) { return large_[input]; });
      if (node->op() == Op::kOutput && (reads_large || !Finish()))
        return std::nullopt;
      whole_[node] = reads_large ? Exit(*node)
                                 : outer_.graph().Add(node->MapInputs(whole_));
      if (whole_[node] == nullptr) return std::nullopt;
    }
    return InOrder();
  }

  bool has_narrow_products() const { return has_narrow_products_; }

  // Why Run has failed.
  Note Obstacle() const {
    const Node* node = flattener_.unknown();
    if (node == nullptr)
      return {exit_->location(),
              "its dims do not line up with a kernel's rows and columns"};
    return {node->location(),
            absl::StrCat("kernels cannot make ", node->type().Brief(), " with ",
                         node->target())};
  }

 private:
  // A TileLayout, with a formula for each of its placings.
  struct Laid {
    std::vector<Request> requests;
    std::vector<int> order;
  };

  bool Finish() {
    // Two kernels may differ in the last place.
    std::optional<int> kernel;
    for (const Node* pick : rounding_.compared_picks) {
      const int own = schedule_.After(whole_[pick]);
      if (std::exchange(kernel, own).value_or(own) != own) return false;
    }
    return schedule_.Finish();
  }

  // Kernels come last in the outer graph, though their results are used before.
  Graph InOrder() {
    Graph& outer = outer_.graph();
    Graph graph;
    for (const auto& [name, subgraph] : outer.subgraphs())
      graph.AddSubgraph(name, subgraph);
    std::vector<Node*> roots = outer.inputs();
    roots.push_back(outer.output());
    NodeMap<Node*> copies(outer);
    for (const Node* node : Cone(roots))
      copies[node] = graph.Add(node->MapInputs(copies));
    return graph;
  }

  // A small value that is made from large ones.
  Node* Exit(const Node& node) {
    Node* value = nullptr;
    if (HasKind(node, OpKind::kReduction)) {
      value = Reduction(node);
    } else if (node.Is("aten.gather")) {
      value = Lookup(node);
    } else if (node.Is("aten.mm") || node.Is("aten.bmm")) {
      value = Product(node);
    }
    if (value == nullptr) return FromMemory(node);
    // The rest of the program may count on its being dense.
    value = outer_.Convert(outer_.Reshape(value, node.shape()),
                           node.tensor().dtype);
    return ViewBase(value) == value || IsDense(value)
               ? value
               : outer_.Call("aten.clone.default", {value},
                             {{"memory_format",
                               Argument::Expr("torch.contiguous_format")}});
  }

  static bool IsDense(const Node* value) {
    for (; ViewBase(value) != value; value = value->inputs()[0]) {
      if (!IsReshape(*value)) return false;
    }
    return true;
  }

  int64_t Evaluate(const SymInt& size) const {
    return size.Evaluate(context_.sizes).value_or(0);
  }

  std::optional<Request> Requested(const Node* value, const Placing& placing) {
    Node* formula = flattener_.Flatten(value, placing);
    if (formula == nullptr) return std::nullopt;
    return Request{formula, placing.frame, earliest_[exit_], due_[exit_]};
  }

  // In the first layout that works, or in a later one that has enough rows.
  std::optional<Laid> LaidOut(const Node* value, int column, bool may_unroll) {
    std::optional<Laid> thin;
    for (const TileLayout& layout :
         LayoutsOf(value->shape(), column, may_unroll, groupings_)) {
      if (thin && layout.is_last_resort) break;
      Laid laid{{}, layout.order};
      for (const Placing& placing : layout.placings) {
        if (const std::optional<Request> request = Requested(value, placing))
          laid.requests.push_back(*request);
      }
      if (laid.requests.size() < layout.placings.size()) continue;
      if (Evaluate(laid.requests[0].frame[kRows]) >= kShortestAxis) return laid;
      if (!thin) thin = std::move(laid);
    }
    return thin;
  }

  // `x` has the elements of `shape`, with its dims in that `order`.
  Node* InOrderOfDims(Node* x, const Shape& shape,
                      const std::vector<int>& order) {
    Shape permuted;
    std::vector<int> inverse(order.size());
    std::vector<int> long_dims;
    for (const int dim : order) {
      inverse[dim] = static_cast<int>(permuted.size());
      permuted.push_back(shape[dim]);
      if (shape[dim] != 1) long_dims.push_back(dim);
    }
    if (std::ranges::is_sorted(long_dims)) return outer_.Reshape(x, shape);
    return outer_.Call("aten.permute.default", {outer_.Reshape(x, permuted),
                                                Argument::ListOf(inverse)});
  }

  // Whether the value is in memory already, with `column` as its rows.
  bool IsStoredAcross(const Node* value, int column) {
    if (value->tensor().rank() < 2) return false;
    const int last = value->tensor().rank() - 1;
    const std::optional<Laid> across =
        LaidOut(value, column == last ? last - 1 : last, /*may_unroll=*/false);
    return across && schedule_.FindStored(across->requests[0],
                                          value->tensor().dtype) != nullptr;
  }

  // A kernel reduces the longest of the dims, and ATen the others.
  Node* Reduction(const Node& node) {
    const Node* value = node.inputs()[0];
    const std::vector<bool> reduced = ReducedDims(node).value();
    int column = -1;
    for (int dim = 0; dim < std::ssize(reduced); ++dim) {
      if (reduced[dim] &&
          (column < 0 || Evaluate(value->shape()[dim]) >= kShortestAxis * 4 ||
           Evaluate(value->shape()[dim]) >= Evaluate(value->shape()[column])))
        column = dim;
    }
    const bool is_partial = std::ranges::count(reduced, true) > 1;
    if (column < 0 || node.type().tensor() == nullptr ||
        !HeldAs(node.tensor().dtype) || IsStoredAcross(value, column) ||
        (is_partial && (node.Is("aten.argmax") || node.Is("aten.argmin"))))
      return nullptr;
    const std::optional<Laid> laid =
        LaidOut(value, column, /*may_unroll=*/true);
    if (!laid) return nullptr;
    Arguments parts;
    for (const Request& request : laid->requests) {
      Node* part = Reduced(node, request);
      if (part == nullptr) return nullptr;
      parts.emplace_back(part);
    }
    Node* result = parts.size() == 1
                       ? parts[0].node()
                       : outer_.Call("aten.cat.default",
                                     {Argument::List(std::move(parts)), 2});
    Shape kept = value->shape();
    kept[column] = 1;
    result = InOrderOfDims(result, kept, laid->order);
    return is_partial ? outer_.Redo(node, [&](Node*) { return result; })
                      : result;
  }

  Node* Reduced(const Node& node, Request request) {
    Node*& x = request.formula;
    auto op = [&](Algebra& algebra, const char* name, Node* operand) {
      return algebra.Apply(name, {operand});
    };
    if (node.Is("aten.sum") || node.Is("aten.mean")) {
      const DType dtype = HeldAs(node.tensor().dtype).value();
      if (dtype == DType::kBool || dtype == DType::kI32) return nullptr;
      x = tile_.Convert(x, dtype);
      Node* sum = schedule_.Sum(request);
      if (node.Is("aten.sum")) return sum;
      return outer_.Call("aten.div.Tensor",
                         {sum, outer_.builder().Size(request.frame[kColumns])});
    }
    if (node.Is("aten.any")) {
      x = tile_.Convert(tile_.Convert(x, DType::kBool), DType::kF32);
      return outer_.Apply("lt", {outer_.Constant(0), schedule_.Sum(request)});
    }
    if (x->tensor().dtype != DType::kF32) return nullptr;
    const bool is_least = node.Is("aten.amin") || node.Is("aten.argmin") ||
                          node.Is("aten.min.default");
    if (is_least) x = op(tile_, "neg", x);
    if (node.Is("aten.argmax") || node.Is("aten.argmin"))
      return schedule_.PlaceOfMaximum(request);
    if (is_least) return op(outer_, "neg", schedule_.Maximum(request));
    return node.Is("aten.amax") || node.Is("aten.max.default")
               ? schedule_.Maximum(request)
               : nullptr;
  }

  Node* Lookup(const Node& node) {
    const Node* value = node.arg("self").node();
    Node* index = whole_[node.arg("index").node()];
    const int column = DimOf(node, value->tensor().rank());
    Shape kept = value->shape();
    kept[column] = 1;
    if (index == nullptr || index->shape() != kept) return nullptr;
    const std::optional<Laid> laid =
        LaidOut(value, column, /*may_unroll=*/false);
    if (!laid ||
        !std::ranges::is_sorted(laid->order.begin(), laid->order.end() - 1))
      return nullptr;
    const Frame& frame = laid->requests[0].frame;
    return schedule_.Lookup(laid->requests[0],
                            outer_.Reshape(outer_.Convert(index, DType::kI64),
                                           {frame[kBatch], frame[kRows], 1}));
  }

  // The large operand of a product, with the dim that is summed over as the
  // columns or else as the rows.
  std::optional<Request> OperandOf(const Node* value, bool is_transposed) {
    std::vector<std::optional<TileAxis>> axes = {kBatch, kRows, kColumns};
    if (is_transposed) std::swap(axes[1], axes[2]);
    axes.erase(axes.begin(), axes.end() - value->tensor().rank());
    return Requested(value, Placing(value->shape(), axes));
  }

  Node* Transposed(Node* x) {
    return outer_.Call("aten.permute.default", {x, Argument::List({0, 2, 1})});
  }

  // A column's operands are loaded for each tile, and a row's only once.
  std::tuple<bool, bool, int64_t> Merit(const Request& request, DType dtype) {
    return {schedule_.FindStored(request, dtype) != nullptr,
            schedule_.WouldShareKernel(request, dtype),
            -std::ranges::count_if(Cone({request.formula}), [&](Node* x) {
              const TileOperand* operand = tile_.OperandOf(x);
              return operand != nullptr && !operand->is_positions &&
                     TileAlgebra::Varies(x, kColumns);
            })};
  }

  Node* Product(const Node& node) {
    const auto [bias, left, right] = OperandsOfProduct(node);
    const bool is_left = large_[left];
    const Node* value = is_left ? left : right;
    Node* other = whole_[is_left ? right : left];
    const DType dtype = node.tensor().dtype;
    if (other == nullptr || !IsFloat(dtype)) return nullptr;
    const std::optional<Request> along = OperandOf(value, !is_left);
    const std::optional<Request> across = OperandOf(value, is_left);
    if (!along || !across) return nullptr;
    if (Evaluate(node.shape().end()[is_left ? -1 : -2]) <= widest_) {
      has_narrow_products_ = true;
      Node* product = schedule_.Sum(
          *along, flattener_.LoadMatrices(other, !is_left, kColumns));
      return is_left ? product : Transposed(product);
    }
    // (f * t) @ w = f * (t @ w), and (f * t).T @ h = t.T @ (f * h).
    const bool sums_rows = Merit(*across, dtype) > Merit(*along, dtype);
    auto [tiles, factor] = schedule_.Store(sums_rows ? *across : *along, dtype);
    auto as_operand = [&](Node* x, bool is_transposed) {
      if (node.tensor().rank() == 3) return is_transposed ? Transposed(x) : x;
      x = outer_.Reshape(x, {x->shape()[1], x->shape()[2]});
      return is_transposed ? outer_.Call("aten.permute.default",
                                         {x, Argument::List({1, 0})})
                           : x;
    };
    auto scaled = [&](Node* x) {
      return outer_.Times(x, as_operand(factor, !is_left));
    };
    tiles = as_operand(tiles, sums_rows == is_left);
    if (factor != nullptr && sums_rows)
      other = outer_.Convert(scaled(other), dtype);
    Node* product = outer_.Call(
        node.target(), {is_left ? tiles : other, is_left ? other : tiles});
    if (IdleFactOf(node).adds_nothing)
      product->set_facts({.in_idle_rows = {.adds_nothing = true}});
    return factor != nullptr && !sums_rows ? scaled(product) : product;
  }

  // The op itself, on stored tiles.
  Node* FromMemory(const Node& node) {
    NodeMap<Node*> operands = whole_;
    for (const Node* input : node.inputs()) {
      if (!large_[input]) continue;
      if (input->type().tensor() == nullptr) return nullptr;
      operands[input] = Stored(input);
      if (operands[input] == nullptr) return nullptr;
    }
    return outer_.graph().Add(node.MapInputs(operands));
  }

  // With its last dim as the columns, or else the one before.
  Node* Stored(const Node* value) {
    const DType dtype = value->tensor().dtype;
    const int rank = value->tensor().rank();
    for (int column = rank - 1; column >= std::max(rank - 2, 0); --column) {
      const std::optional<Laid> laid =
          LaidOut(value, column, /*may_unroll=*/false);
      if (!laid) continue;
      auto [tiles, factor] = schedule_.Store(laid->requests[0], dtype);
      if (factor != nullptr)
        tiles = outer_.Convert(outer_.Times(tiles, factor), dtype);
      return InOrderOfDims(tiles, value->shape(), laid->order);
    }
    return nullptr;
  }

  const Graph& form_;
  const NodeMap<bool>& large_;
  const Rounding& rounding_;
  int64_t widest_;
  const Context& context_;
  std::vector<Grouping> groupings_;
  NodeMap<int> earliest_;
  NodeMap<int> due_;
  NodeMap<Node*> whole_;
  Algebra outer_;
  TileAlgebra tile_;
  Flattener flattener_;
  Schedule schedule_;
  const Node* exit_ = nullptr;  // The one at hand.
  bool has_narrow_products_ = false;
};

// The large values, without those that a kernel takes from memory.
NodeMap<bool> ValuesOfTiles(const Graph& form, int64_t floor,
                            const Context& context) {
  NodeMap<bool> large = LargeValues(form, floor, context);
  // Such as a weight that is broadcast to a batch of products.
  NodeMap<bool> is_factor(form);
  for (const Node* node : Reversed(form)) {
    // A tuple of small values is computed from large ones, like any other exit.
    large[node] = large[node] && context.Numel(node) > floor;
    is_factor[node] = HasKind(*node, OpKind::kView) &&
                      std::ranges::all_of(node->users(), [&](const Node* user) {
                        return is_factor[user] ||
                               (large[user] && HasKind(*user, OpKind::kMatmul));
                      });
  }
  for (const Node* node : form.nodes()) {
    if (is_factor[node] && !large[node->inputs()[0]]) large[node] = false;
  }
  return large;
}

struct Tiled {
  std::vector<Form> forms;
  std::optional<Note> obstacle;
};

Tiled TileForm(const Form& form, const Analysis& analysis, int region,
               const Context& context) {
  const Node* seed = analysis.regions.list[region].seed;
  const int64_t floor = analysis.regions.list[region].floor;
  const NodeMap<bool> large = ValuesOfTiles(form.graph, floor, context);
  const Rounding rounding =
      RoundingOf(form.graph, large, analysis.boundaries[region]);
  if (rounding.tie != nullptr)
    return {.obstacle = Note{rounding.tie->location(),
                             "this, or its gradient, compares it with a value "
                             "that is made from it, and two kernels may round "
                             "the two differently"}};
  const auto widest_product = static_cast<int64_t>(
      context.target.ProfileOf(seed->tensor()).widest_product);
  Tiled tiled;
  for (const int64_t widest : {widest_product, int64_t{0}}) {
    Tiler tiler(form.graph, large, analysis.phases[region], rounding, widest,
                seed->tensor().device, context);
    std::optional<Graph> graph = tiler.Run();
    if (!graph) tiled.obstacle = tiler.Obstacle();
    if (graph && std::ranges::any_of(graph->nodes(), [](const Node* node) {
          return IsTiles(*node);
        }))
      tiled.forms.push_back({*std::move(graph), form.factors_tangent,
                             form.has_idle_rows, /*is_tiled=*/true});
    if (!tiler.has_narrow_products() || context.target.forces_kernels) break;
  }
  return tiled;
}

// The form as it is, or else in pieces.
Tiled TileAnyhow(const Form& form, const Analysis& analysis, int region,
                 const Context& context) {
  const Region& own = analysis.regions.list[region];
  if (form.graph.size() > kMostNodes)
    return {.obstacle = Note{
                own.seed->location(),
                absl::StrCat("its region has more than ", kMostNodes, " ops")}};
  Tiled tiled = TileForm(form, analysis, region, context);
  if (!tiled.forms.empty() || form.has_idle_rows || !context.Allows(kPieces))
    return tiled;
  if (std::optional<Graph> pieces = InPieces(form.graph, own.floor, context))
    return TileForm({*std::move(pieces), form.factors_tangent}, analysis,
                    region, context);
  return tiled;
}

}  // namespace
}  // namespace tiling

void AddTiledForms(std::vector<RegionForms>& forms, const Analysis& analysis,
                   const Context& context) {
  for (int region = 0; region < std::ssize(forms); ++region) {
    const Node* seed = analysis.regions.list[region].seed;
    auto& [list, obstacle] = forms[region];
    if (list.empty() || !context.target.HasKernelsFor(seed->tensor()) ||
        !context.Allows(tiling::kKernels, seed))
      continue;
    std::optional<Note> first;
    const size_t count = list.size();
    for (size_t i = 0; i < count; ++i) {
      tiling::Tiled tiled =
          tiling::TileAnyhow(list[i], analysis, region, context);
      if (!first) first = tiled.obstacle;
      std::ranges::move(tiled.forms, std::back_inserter(list));
    }
    const bool convolves = std::ranges::any_of(
        analysis.regions.list[region].nodes,
        [](const Node* node) { return Has(*node, Trait::kConvolves); });
    if (list.size() == count && !convolves) obstacle = first;
  }
}

}  // namespace autochunk
