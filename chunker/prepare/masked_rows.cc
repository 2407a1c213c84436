#include "chunker/prepare/masked_rows.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "chunker/support/call_text.h"
#include "chunker/support/emit_chunk.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

const Subsystem kMaskedRows(
    Backend::kCanonicalize, "masked_rows", Subsystem::Kind::kSwitch,
    "computes all rows of a value that a mask selects from");

// The mask of `self[mask]`, or of a write to that; else null.
Node* MaskOfRows(const Node& node) {
  if (!node.Is("aten.index") && !node.Is("aten.index_put")) return nullptr;
  const Arguments& indices = node.arg("indices").items();
  const TensorType* mask = indices.size() == 1 ? indices[0].tensor() : nullptr;
  return mask != nullptr && mask->dtype == DType::kBool && mask->rank() > 0 &&
                 mask->device == Self(node).device
             ? indices[0].node()
             : nullptr;
}

// As `y != 0` is, wherever it is written.
bool IsSameValue(const Node* a, const Node* b, int depth = 0) {
  constexpr int kDeepest = 6;
  if (a == b || a == nullptr || b == nullptr) return a == b;
  auto text = [](const Node* node) {
    return CallText(*node, [&](const Node* input) {
      return absl::StrCat("%", std::ranges::find(node->inputs(), input) -
                                   node->inputs().begin());
    });
  };
  return depth < kDeepest && IsUnderstood(*a) && text(a) == text(b) &&
         std::ranges::equal(
             a->inputs(), b->inputs(),
             [&](const Node* x, const Node* y) {
               return IsSameValue(x, y, depth + 1);
             });
}

// Whether a product or a convolution that widens its rows is near.
bool FollowsWidening(const Node* node, const Context& context) {
  while (!HasKind(*node, OpKind::kMatmul)) {
    if (!context.HasRule(node) || node->inputs().empty()) return false;
    if (Has(*node, Trait::kConvolves))
      return context.Numel(node) > 2 * context.Numel(node->inputs()[0]);
    const Node* largest = std::ranges::max(
        node->inputs(), {}, [&](const Node* x) { return context.Numel(x); });
    if (HasKind(*node, OpKind::kPointwise) &&
        context.Numel(node) > context.Numel(largest))
      return true;
    node = largest;
  }
  return context.Numel(node) > 2 * context.Numel(OperandsOfProduct(*node).left);
}

bool IsSelection(const Node& node, const Context& context) {
  return node.Is("aten.index") && MaskOfRows(node) != nullptr &&
         node.type().tensor() != nullptr && node.tensor().rank() > 1 &&
         node.shape()[0].AsSymbol() != nullptr &&
         !node.shape()[0].Evaluate(context.sizes) &&
         FollowsWidening(node.inputs()[0], context);
}

class RowLifter {
 public:
  RowLifter(Graph& graph, const Node& selection, const Context& context)
      : builder_(graph),
        context_(context),
        mask_(MaskOfRows(selection)),
        selected_(selection.shape()[0]),
        all_(mask_->tensor().numel()),
        wide_(Product(absl::MakeSpan(selection.shape()).subspan(1))
                  .Evaluate(context.sizes)
                  .value_or(0) /
              2) {}

  // Returns false if it has left the graph worse than it was.
  bool Run() && {
    Graph& graph = builder_.graph();
    UseOneSymbol();
    for (Node* node : graph.nodes()) {
      if (node->op() != Op::kCallFunction) continue;
      builder_.set_before(node);
      builder_.set_location(node->location());
      if (places_ == nullptr && HasOurMask(*node) && HasRows(*node))
        FindPlaces(*node);
      if (places_ == nullptr) continue;
      if (node->type().size() != nullptr && *node->type().size() == selected_) {
        node->ReplaceAllUsesWith(count_);
      } else if (Node* lifted = Lift(*node); lifted && HasRows(*node)) {
        Node* compact = Select(lifted, *node);
        lifted_[compact] = lifted;
        node->ReplaceAllUsesWith(compact);
      } else if (lifted != nullptr) {
        node->ReplaceAllUsesWith(lifted);
      }
    }
    graph.EliminateDeadCode();
    return places_ != nullptr &&
           std::ranges::none_of(graph.nodes(), [&](const Node* node) {
             Sizes one = context_.sizes;
             one[*selected_.AsSymbol()] = 1;
             return HasRows(*node) && node->type().Numel(one) > wide_;
           });
  }

 private:
  bool HasOurMask(const Node& node) const {
    return IsSameValue(MaskOfRows(node), mask_);
  }

  // PyTorch gives each spelling of the mask a count of its own.
  void UseOneSymbol() {
    std::vector<SymInt> others;
    auto unified = [&](const SymInt& size) {
      return std::ranges::count(others, size) > 0 ? selected_ : size;
    };
    for (Node* node : builder_.graph().nodes()) {
      if (const SymInt* size = node->type().size())
        node->set_type(unified(*size));
      if (node->type().tensor() == nullptr) continue;
      Shape shape = node->shape();
      if (node->Is("aten.index") && HasOurMask(*node) &&
          shape[0].AsSymbol() != nullptr)
        others.push_back(shape[0]);
      std::ranges::transform(shape, shape.begin(), unified);
      if (shape != node->shape()) node->set_type(node->tensor().With(shape));
    }
  }

  bool HasRows(const Node& node) const {
    std::set<std::string> symbols;
    if (node.type().leading_tensor() != nullptr)
      node.type().CollectSymbols(symbols);
    return symbols.contains(*selected_.AsSymbol());
  }

  // The one dim that is the selected rows.
  std::optional<int> DimOfRows(const Node& node) const {
    const TensorType* type = node.type().tensor();
    if (type == nullptr) return std::nullopt;
    std::optional<int> found;
    for (int dim = 0; dim < type->rank(); ++dim) {
      std::set<std::string> symbols;
      type->shape[dim].CollectSymbols(symbols);
      if (!symbols.contains(*selected_.AsSymbol())) continue;
      if (found || type->shape[dim] != selected_) return std::nullopt;
      found = dim;
    }
    return found;
  }

  void FindPlaces(const Node& first) {
    mask_ = MaskOfRows(first);
    TensorType type =
        first.tensor().With(Shape{selected_, mask_->tensor().rank()});
    type.dtype = DType::kI64;
    Node* nonzero = builder_.Add({.target = "aten.nonzero.default",
                                  .args = {mask_},
                                  .type = type,
                                  .tags = {.functional = true}});
    count_ = builder_.Call("aten.sym_size.int", {nonzero, 0});
    for (int dim = 0; dim < mask_->tensor().rank(); ++dim) {
      Node* place = builder_.Call("aten.select.int", {nonzero, 1, dim});
      if (dim > 0) {
        place = builder_.Call(
            "aten.add.Tensor",
            {builder_.Call("aten.mul.Tensor",
                           {places_, builder_.Size(mask_->shape()[dim])}),
             place});
      }
      places_ = place;
    }
  }

  Argument PlacesAlong(int dim) const {
    Arguments indices(dim);
    indices.emplace_back(places_);
    return Argument::List(std::move(indices));
  }

  Node* Select(Node* lifted, const Node& like) {
    return builder_.Call("aten.index.Tensor",
                         {lifted, PlacesAlong(DimOfRows(like).value())});
  }

  // In the other rows, it may have any value.
  Node* Lifted(Node* value) {
    if (const auto found = lifted_.find(value); found != lifted_.end())
      return found->second;
    const int dim = DimOfRows(*value).value();
    Shape shape = value->shape();
    shape[dim] = all_;
    return lifted_[value] =
               builder_.Call("aten.index_put.default",
                             {builder_.Full(value->tensor().With(shape), 0),
                              PlacesAlong(dim), value});
  }

  Node* Masked(Node* lifted, int dim, Node* otherwise = nullptr) {
    Shape shape(lifted->tensor().rank() - dim, 1);
    shape[0] = all_;
    return builder_.Where(
        builder_.Reshape(mask_, shape), lifted,
        otherwise != nullptr
            ? otherwise
            : builder_.Full(lifted->tensor().With(Shape()), 0));
  }

  Node* Flattened(Node* x) {
    Shape shape(x->shape().begin() + mask_->tensor().rank() - 1,
                x->shape().end());
    shape[0] = all_;
    return builder_.Reshape(x, shape);
  }

  Node* LiftWrite(const Node& node) {
    Node* self = Flattened(node.arg("self").node());
    Node* values = node.arg("values").node();
    if (DimOfRows(*values) != 0 ||
        values->tensor().rank() != self->tensor().rank())
      return nullptr;
    Node* rows = Lifted(values);
    if (node.arg("accumulate").boolean())
      rows = builder_.Call("aten.add.Tensor", {self, rows});
    return builder_.Reshape(
        Masked(builder_.Expand(rows, self->shape()), 0, self), node.shape());
  }

  // A multiple of the number of rows, as a tensor; null for any other size.
  Node* Counted(const std::optional<SymInt>& size) {
    const std::optional<SymInt> times =
        size ? size->ExactDiv(selected_) : std::nullopt;
    if (!times || *times == 0 || !times->Evaluate(context_.sizes))
      return nullptr;
    return builder_.Call(
        "aten.mul.Tensor",
        {builder_.Call("aten.sum.default", {mask_}), builder_.Size(*times)});
  }

  // A loop cannot be told the number of rows, but it can be given a tensor.
  Node* LiftCount(const Node& node) {
    if (node.type().tensor() == nullptr) return nullptr;
    const DType dtype = node.tensor().dtype;
    auto quotient = [&](Node* x, Node* count) {
      return builder_.Convert(
          builder_.Call("aten.div.Tensor",
                        {builder_.Convert(x, AccumulatorType(dtype)), count}),
          dtype);
    };
    if (node.Is("aten.scalar_tensor") &&
        node.tensor().device == mask_->tensor().device) {
      Node* count = Counted(node.arg(size_t{0}).size());
      return count == nullptr ? nullptr : builder_.Convert(count, dtype);
    }
    if (node.inputs().empty() || !IsFloat(dtype)) return nullptr;
    Node* x = node.inputs()[0];
    const std::optional<int> dim = DimOfRows(*x);
    if (node.Is("aten.mean") && dim && ReducedDims(node).value()[*dim]) {
      const std::vector<bool> reduced = ReducedDims(node).value();
      std::vector<int> dims;
      SymInt size = 1;
      for (int each = 0; each < std::ssize(reduced); ++each) {
        if (!reduced[each]) continue;
        dims.push_back(each);
        size = size * x->shape()[each];
      }
      Node* count = Counted(size);
      if (count == nullptr) return nullptr;
      Node* terms =
          builder_.Convert(Masked(Lifted(x), *dim), AccumulatorType(dtype));
      return quotient(
          builder_.Call("aten.sum.dim_IntList",
                        {terms, Argument::ListOf(dims),
                         node.tensor().rank() == x->tensor().rank()}),
          count);
    }
    if (!node.Is("aten.div") || node.args().size() != 2 ||
        !node.kwargs().empty() || x != node.arg("self").node() ||
        (HasRows(*x) && !dim) || node.tensor().device != mask_->tensor().device)
      return nullptr;
    Node* count = Counted(node.arg("other").size());
    return count == nullptr ? nullptr : quotient(dim ? Lifted(x) : x, count);
  }

  // The node on all rows, or its very value if it has none. Null if it stays.
  Node* Lift(const Node& node) {
    if (HasOurMask(node) && !HasRows(*node.inputs()[0])) {
      if (!node.Is("aten.index")) return LiftWrite(node);
      return DimOfRows(node) == 0 ? Flattened(node.inputs()[0]) : nullptr;
    }
    if (Node* counted = LiftCount(node)) return counted;
    const std::optional<Signature> signature = context_.rules.SignatureOf(node);
    if (!signature || node.type().tensor() == nullptr ||
        node.schema() == nullptr ||
        std::ranges::count(signature->axes, selected_, &Axis::size) != 1)
      return nullptr;
    const auto axis =
        std::ranges::find(signature->axes, selected_, &Axis::size);
    const AxisCut cut{static_cast<int>(axis - signature->axes.begin())};
    auto has_only_these = [&](const Node& value, const DimMap* dims) {
      const std::optional<Cut> own =
          dims == nullptr ? std::nullopt : signature->CutFor(*dims, cut);
      return own ? own->is_plain() && DimOfRows(value) == own->dim
                 : !HasRows(value);
    };
    bool fits =
        !axis->is_positional && has_only_these(node, &signature->result);
    const bool takes_shape =
        HasKind(node, OpKind::kView) ||
        std::ranges::all_of(node.inputs(), [](const Node* input) {
          return input->type().size() != nullptr;
        });
    node.ForEachSlot([&](const Argument& slot) {
      // A loop cannot be told their number.
      fits &= slot.node() != count_ || takes_shape;
      fits &= has_only_these(*slot.node(), signature->DimsOf(slot));
    });
    const bool sums = axis->merge == Merge::kSum &&
                      (node.Is("aten.sum") || node.Is("aten.mm"));
    // In another row, an integer may be a divisor of 0, or an index out of
    // range.
    const bool may_fail =
        !IsFloat(node.tensor().dtype) &&
        (Has(node, Trait::kDivides) || node.Is("aten.floor_divide") ||
         node.Is("aten.remainder") || node.Is("aten.fmod"));
    if (!fits || may_fail || (axis->merge != Merge::kConcat && !sums))
      return nullptr;
    auto operand = [&](const Argument& slot, const std::optional<Cut>&) {
      Node* value = slot.node();
      if (!HasRows(*value)) return value;
      const bool may_index =
          HasKind(node, OpKind::kIndexing) && !IsFloat(value->tensor().dtype);
      return sums || may_index
                 ? Masked(Lifted(value), DimOfRows(*value).value())
                 : Lifted(value);
    };
    if (sums)
      return builder_.Add(node.MapSlots([&](const Argument& slot) {
        return Argument(operand(slot, std::nullopt));
      }));
    return EmitChunk(builder_, *context_.rules.Find(node), node, *signature,
                     cut, {0, all_}, operand);
  }

  Builder builder_;
  const Context& context_;
  Node* mask_;
  SymInt selected_;
  SymInt all_;
  int64_t wide_;            // The elements of a row that is not to be selected.
  Node* places_ = nullptr;  // Of the selected rows, among all.
  Node* count_ = nullptr;
  absl::flat_hash_map<const Node*, Node*> lifted_;
};

}  // namespace

std::optional<Graph> WithAllRows(const Graph& graph, const Context& context) {
  std::optional<Graph> best;
  for (const Node* node : graph.nodes()) {
    if (!IsSelection(*node, context) || !context.Allows(kMaskedRows)) continue;
    Graph trial = (best ? *best : graph).Clone();
    trial.ReserveNamesOf(graph);
    const Node* selection = trial.Find(node->name());
    if (selection != nullptr && RowLifter(trial, *selection, context).Run())
      best = std::move(trial);
  }
  return best;
}

}  // namespace autochunk
