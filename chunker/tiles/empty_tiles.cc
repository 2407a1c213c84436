#include "chunker/tiles/empty_tiles.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "absl/container/flat_hash_set.h"
#include "chunker/tiles/assume.h"
#include "graph/traits.h"

namespace autochunk::tiling {
namespace {

// Narrower blocks than this would seldom skip one more tile.
constexpr int64_t kWidthOfBlock = 32;
constexpr int64_t kLeastBlocks = 4;
constexpr int64_t kMostBlocks = 128;

// Of an integer or a boolean, over each block: [batch, rows, blocks].
struct Interval {
  Node* least;
  Node* greatest;
};

class BlockBounds {
 public:
  BlockBounds(const SymInt& columns, int64_t count, TileAlgebra& tile,
              Algebra& outer)
      : columns_(columns),
        count_(count),
        // PyTorch would compile anew for a length that makes it 1.
        width_(SymInt::Call("FloorDiv", {columns + (count - 1), count}) +
               (columns.is_constant() ? 0 : 1)),
        tile_(tile),
        outer_(outer) {}

  // None if nothing is known.
  std::optional<Interval> Of(Node* formula) {
    for (Node* node : Cone({formula})) {
      if (intervals_.contains(node) || node->type().tensor() == nullptr)
        continue;
      const std::optional<Interval> interval = Bounded(node);
      intervals_[node] = interval;
    }
    return intervals_.at(formula);
  }

  // The first column of each block.
  Node* Starts() {
    Node* numbers = outer_.builder().Iota(count_, 0, outer_.device());
    return outer_.Times(outer_.Reshape(numbers, {1, 1, count_}), Width());
  }
  Node* Width() { return Number(width_); }
  Node* Number(const SymInt& size) {
    return outer_.builder().Full({DType::kI64, {}, {}, outer_.device()},
                                 outer_.builder().Size(size));
  }

 private:
  // Whether the formula needs no more than a vector of each operand.
  bool IsOfVectors(Node* formula) const {
    return !TileAlgebra::Spans(formula) &&
           std::ranges::all_of(Cone({formula}), [](const Node* node) {
             return node->shape().empty() ||
                    std::ranges::count(node->shape(), 1) > 0;
           });
  }

  std::optional<Interval> Bounded(Node* node) {
    if (IsFloat(node->tensor().dtype)) return std::nullopt;
    if (IsOfVectors(node)) return OfVector(node);
    std::vector<Interval> of;
    bool is_known = false;
    for (const Argument& argument : node->args()) {
      if (argument.node() == nullptr) continue;
      const std::optional<Interval>& own = intervals_.at(argument.node());
      if (!own && argument.tensor()->dtype != DType::kBool) return std::nullopt;
      is_known |= own.has_value();
      of.push_back(own.value_or(Interval{outer_.Constant(false, DType::kBool),
                                         outer_.Constant(true, DType::kBool)}));
    }
    return is_known ? Through(*node, of) : std::nullopt;
  }

  Interval OfVector(Node* formula) {
    Node* value = OutsideKernel(formula, tile_, outer_);
    if (!TileAlgebra::Varies(formula, kColumns)) return {value, value};
    const TileOperand* operand = tile_.OperandOf(formula);
    if (operand != nullptr && operand->is_positions) {
      Node* starts = Starts();
      return {starts, outer_.Apply("add", {starts, Number(width_ - 1)})};
    }
    // The last blocks are filled up with the last column.
    Node* index = outer_.Apply(
        "minimum", {outer_.builder().Iota(width_ * count_, 0, outer_.device()),
                    Number(columns_ - 1)});
    Node* blocks = outer_.Reshape(
        outer_.Call("aten.index.Tensor",
                    {outer_.Convert(value, DType::kI64),
                     Argument::List({Argument(), Argument(), index})}),
        {value->shape()[0], count_, width_});
    auto extreme = [&](const char* op) {
      return outer_.Convert(outer_.Reshape(outer_.Reduce(op, blocks),
                                           {value->shape()[0], 1, count_}),
                            value->tensor().dtype);
    };
    return {extreme("amin"), extreme("amax")};
  }

  std::optional<Interval> Through(const Node& node,
                                  const std::vector<Interval>& of) {
    auto op = [&](const char* name, const std::vector<Node*>& operands) {
      return outer_.Apply(name, operands);
    };
    auto redo = [&](Node* a, Node* b) {
      return outer_.Call(node.target(), {a, b});
    };
    const auto [low, high] = of[0];
    if (node.Is("aten.neg") || node.Is("aten.logical_not"))
      return Interval{outer_.Call(node.target(), {high}),
                      outer_.Call(node.target(), {low})};
    if (node.Is("aten.abs")) {
      Node* zero = outer_.Constant(0, node.tensor().dtype);
      return Interval{
          op("maximum", {op("maximum", {low, op("neg", {high})}), zero}),
          op("maximum", {high, op("neg", {low})})};
    }
    if (Has(node, Trait::kConverts) && node.tensor().dtype == DType::kI64)
      return Interval{outer_.Convert(low, DType::kI64),
                      outer_.Convert(high, DType::kI64)};
    if (of.size() != 2) return std::nullopt;
    const auto [other_low, other_high] = of[1];
    for (const char* rising : {"aten.add", "aten.maximum", "aten.minimum",
                               "aten.logical_and", "aten.logical_or"}) {
      if (node.Is(rising))
        return Interval{redo(low, other_low), redo(high, other_high)};
    }
    if (node.Is("aten.sub"))
      return Interval{redo(low, other_high), redo(high, other_low)};
    if (node.Is("aten.lt") || node.Is("aten.le"))
      return Interval{redo(high, other_low), redo(low, other_high)};
    if (!node.Is("aten.eq") && !node.Is("aten.ne")) return std::nullopt;
    auto both_at_most = [&](Node* a, Node* b, Node* c, Node* d) {
      return op("logical_and", {op("le", {a, b}), op("le", {c, d})});
    };
    Node* always = both_at_most(high, other_low, other_high, low);
    Node* ever = both_at_most(low, other_high, other_low, high);
    if (node.Is("aten.eq")) return Interval{always, ever};
    return Interval{op("logical_not", {ever}), op("logical_not", {always})};
  }

  SymInt columns_;
  int64_t count_;
  SymInt width_;
  TileAlgebra& tile_;
  Algebra& outer_;
  absl::flat_hash_map<const Node*, std::optional<Interval>> intervals_;
};

bool ChangesNothing(const Summary& summary, Assumption& assumption) {
  auto becomes = [&](Node* formula, double value) {
    return formula != nullptr &&
           IsNumber(assumption.Simplified(formula), value);
  };
  const Monomial& of = summary.of;
  if (summary.kind == Summary::Kind::kMaximum)
    return becomes(of.tile, -HUGE_VAL);
  return summary.kind == Summary::Kind::kSum && of.distance == nullptr &&
         (becomes(of.exponent, -HUGE_VAL) || becomes(of.tile, 0));
}

// Whether the vectors that the assumption has dropped are what it took them
// for. The maximum of a row that is masked throughout is not, so its NaNs stay.
Node* Justifies(const Assumption& assumption, TileAlgebra& tile) {
  Node* holds = tile.Constant(true, DType::kBool);
  auto require = [&](const char* comparison, Node* x, double limit) {
    if (!TileAlgebra::Spans(x))
      holds = tile.Apply(
          "logical_and",
          {holds, tile.Apply(comparison,
                             {tile.Apply("abs", {x}), tile.Constant(limit)})});
  };
  for (Node* x : assumption.finite()) require("lt", x, HUGE_VAL);
  for (Node* x : assumption.divisors()) require("ne", x, 0);
  return holds;
}

// The booleans that something other than logic is computed from.
std::vector<Node*> MasksOf(const Kernel& kernel) {
  std::vector<Node*> masks;
  for (const Node* formula : kernel.Formulas()) {
    for (Node* input : formula->inputs()) {
      if (input->type().tensor() != nullptr &&
          input->tensor().dtype == DType::kBool &&
          formula->tensor().dtype != DType::kBool &&
          std::ranges::count(masks, input) == 0)
        masks.push_back(input);
    }
  }
  return masks;
}

}  // namespace

void SkipEmptyTiles(Kernel& kernel, TileAlgebra& tile, Algebra& outer,
                    const Sizes& sizes) {
  if (kernel.stores()) return;
  const SymInt& columns = kernel.frame()[kColumns];
  BlockBounds blocks(
      columns,
      std::clamp(columns.Evaluate(sizes).value_or(0) / kWidthOfBlock,
                 kLeastBlocks, kMostBlocks),
      tile, outer);
  Node* is_empty = nullptr;
  for (Node* mask : MasksOf(kernel)) {
    for (const bool value : {false, true}) {
      Assumption assumption(tile, {mask}, value);
      if (!std::ranges::all_of(kernel.summaries(),
                               [&](const Summary& each) {
                                 return ChangesNothing(each, assumption);
                               }) ||
          !blocks.Of(mask))
        continue;
      Node* holds = tile.Apply(
          "logical_and", {value ? mask : tile.Apply("logical_not", {mask}),
                          Justifies(assumption, tile)});
      Node* throughout = blocks.Of(holds).value().least;
      is_empty = is_empty == nullptr
                     ? throughout
                     : outer.Apply("logical_or", {is_empty, throughout});
    }
  }
  if (is_empty == nullptr) return;
  Node* starts = blocks.Starts();
  auto extreme = [&](const char* op, const SymInt& otherwise, Node* column) {
    return outer.Convert(
        outer.Reduce(
            op,
            outer.Apply("where", {is_empty, blocks.Number(otherwise), column})),
        DType::kI32);
  };
  kernel.SetBounds(
      extreme("amin", columns, starts),
      extreme("amax", 0, outer.Apply("add", {starts, blocks.Width()})));
}

}  // namespace autochunk::tiling
