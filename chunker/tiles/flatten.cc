#include "chunker/tiles/flatten.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "chunker/tiles/pointwise.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk::tiling {
namespace {

// More would not fit a kernel's registers anyway.
constexpr size_t kMostFormulas = 4000;
// Much of a product's tile would be padding beyond a shorter group.
constexpr int64_t kShortestGroup = 96;

bool IsOn(const std::vector<Place>& places, TileAxis axis) {
  return std::ranges::count(places, axis, &Place::axis) > 0;
}

// For an operand that broadcasts to a result with these places.
std::vector<Place> BroadcastFrom(const Shape& shape,
                                 const std::vector<Place>& places) {
  std::vector<Place> own(places.end() - std::ssize(shape), places.end());
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (shape[dim] == 1) own[dim] = {};
  }
  return own;
}

// The same places, in a shape that has each dim's groups as a dim in front.
std::pair<Shape, std::vector<Place>> Ungrouped(
    const Shape& shape, const std::vector<Place>& places) {
  Shape sizes;
  std::vector<Place> own;
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    const SymInt& groups = places[dim].groups;
    if (groups != 1) {
      sizes.push_back(groups);
      own.push_back({kBatch});
    }
    sizes.push_back(shape[dim].ExactDiv(groups).value());
    own.emplace_back(places[dim]).groups = 1;
  }
  return {sizes, own};
}

// Each dim of `from` must lie within neighbours in `to` that follow one another
// along one axis, or along the batch and then one axis.
std::optional<std::vector<Place>> ReshapedFrom(
    const Shape& from, const Shape& given, const std::vector<Place>& theirs) {
  const auto [to, places] = Ungrouped(given, theirs);
  std::vector<std::pair<Place, SymInt>> runs;  // With their sizes.
  for (size_t dim = 0; dim < to.size(); ++dim) {
    if (to[dim] == 1) continue;
    const Place& place = places[dim];
    if (place.axis && !runs.empty() && runs.back().first.axis == place.axis &&
        runs.back().first.step == place.step * to[dim]) {
      runs.back() = {place, runs.back().second * to[dim]};
    } else {
      runs.emplace_back(place, to[dim]);
    }
  }
  std::vector<Place> own(from.size());
  auto run = runs.begin();
  for (size_t dim = 0; dim < from.size(); ++dim) {
    if (from[dim] == 1) continue;
    if (run == runs.end()) return std::nullopt;
    if (const auto next = run + 1;
        next != runs.end() && run->first.axis == kBatch &&
        run->first.step == 1 && next->first.axis.value_or(kBatch) != kBatch &&
        run->second * next->second == from[dim] &&
        from[dim].ExactDiv(run->second)) {
      own[dim] = next->first;
      own[dim].groups = run->second;
      run += 2;
      continue;
    }
    const std::optional<SymInt> rest = run->second.ExactDiv(from[dim]);
    if (!rest || (!run->first.axis && *rest != 1)) return std::nullopt;
    own[dim] = run->first;
    own[dim].step = run->first.step * *rest;
    run->second = *rest;
    if (*rest == 1) ++run;
  }
  return own;
}

// Whether it is 0, 1, ... along its one long dim.
bool Counts(const Node* node) {
  const Node* base = ViewBase(node);
  for (; node != base; node = node->inputs()[0]) {
    if ((!IsReshape(*node) && !IsRearrangement(*node)) ||
        std::ranges::count(node->shape(), base->tensor().numel()) != 1)
      return false;
  }
  return base->Is("prims.iota") && base->arg("start").size() == 0 &&
         base->arg("step").size() == 1;
}

}  // namespace

Placing::Placing(const Shape& shape,
                 const std::vector<std::optional<TileAxis>>& axes)
    : places(shape.size()) {
  for (size_t dim = shape.size(); dim-- > 0;) {
    const std::optional<TileAxis> axis = axes[dim];
    if (!axis || shape[dim] == 1) continue;
    places[dim] = {axis, frame[*axis]};
    frame[*axis] = frame[*axis] * shape[dim];
  }
}

Node* Flattener::Flatten(const Node* node, const Placing& placing) {
  frame_ = placing.frame;
  // Without columns, there is no maximum and no element to look up.
  const SymInt& columns = frame_[kColumns];
  const bool is_frame = frame_[kRows] != 1 && columns != 1 &&
                        context_.bounds.Max(columns, 1) == columns;
  return is_frame ? At(node, placing.places) : nullptr;
}

bool Flattener::IsElsewhere(const TensorType& type) const {
  return type.device != tile_.device() &&
         !(IsCpu(type.device) && IsCpu(tile_.device()));
}

// Recurses along a region, which the tiler has found to be short.
Node* Flattener::At(const Node* node, const Places& places) {
  const TensorType* type = node->type().tensor();
  if (type == nullptr) return Unknown(*node);
  if (tile_.graph().size() > kMostFormulas) return nullptr;
  if (IsElsewhere(*type) && type->rank() > 0) return nullptr;
  const std::optional<DType> dtype = HeldAs(type->dtype);
  if (!dtype) return Unknown(*node);
  if (const std::optional<Argument> fill = FillOf(node))
    return tile_.Constant(*fill, *dtype);
  std::string key =
      absl::StrCat(node->id(), ToString({frame_.begin(), frame_.end()}));
  for (size_t dim = 0; dim < places.size(); ++dim) {
    const Place& place = places[dim];
    if (!type->shape[dim].ExactDiv(place.groups)) return nullptr;
    absl::StrAppend(&key, ";", place.axis ? *place.axis : -1, ",",
                    place.step.ToString(), ",", place.index, ",",
                    place.groups.ToString());
  }
  if (const auto found = known_.find(key); found != known_.end())
    return found->second;
  // Within a kernel, a number is not rounded to half precision.
  const bool is_narrow_number = type->rank() == 0 && type->dtype != *dtype;
  Node* formula = nullptr;
  if (whole_[node] == nullptr || is_narrow_number ||
      (IsOn(places, kRows) && IsOn(places, kColumns)))
    formula = Computed(*node, places);
  if (formula == nullptr && whole_[node] != nullptr)
    formula = Loaded(*node, places);
  if (formula != nullptr && rounded_.contains(node))
    formula = tile_.Convert(formula, type->dtype);
  if (formula != nullptr) formula = tile_.Convert(formula, *dtype);
  return known_[key] = formula;
}

Node* Flattener::Unknown(const Node& node) {
  if (unknown_ == nullptr && whole_[&node] == nullptr) unknown_ = &node;
  return nullptr;
}

Node* Flattener::Computed(const Node& node, const Places& places) {
  if (!IsUnderstood(node)) return Unknown(node);
  if (HasKind(node, OpKind::kView)) return ThroughView(node, places);
  if (HasKind(node, OpKind::kPointwise)) return Pointwise(node, places);
  if (whole_[&node] != nullptr) return nullptr;
  if (node.Is("aten.mm") || node.Is("aten.bmm")) return Product(node, places);
  return Unrolled(node, places);
}

Node* Flattener::ThroughView(const Node& node, const Places& places) {
  if (IsTupleElement(node)) return Unknown(*node.inputs()[0]);
  const Node* source = node.inputs()[0];
  const Shape& shape = source->shape();
  if (Has(node, Trait::kBroadcasts))
    return At(source, BroadcastFrom(shape, places));
  if (IsReshape(node)) {
    const std::optional<Places> own = ReshapedFrom(shape, node.shape(), places);
    return own ? At(source, *own) : nullptr;
  }
  if (IsRearrangement(node)) {
    const DimSources dims = RearrangedDims(node).value();
    Places own(shape.size());
    for (size_t dim = 0; dim < dims.size(); ++dim) {
      if (const std::optional<int> from = dims[dim]) own[*from] = places[dim];
    }
    return At(source, own);
  }
  if (!node.Is("aten.select") || !node.arg("index").is_int() ||
      node.arg("index").integer() < 0)
    return Unknown(node);
  Places own = places;
  own.insert(own.begin() + DimOf(node, source->tensor().rank()),
             {.index = node.arg("index").integer()});
  return At(source, own);
}

Node* Flattener::Pointwise(const Node& node, const Places& places) {
  bool has_operands = true;
  Node* formula = SpellOut(node, tile_, [&](Node* operand) -> Node* {
    if (operand->type().tensor() != nullptr) {
      Node* own = At(operand, BroadcastFrom(operand->shape(), places));
      has_operands = own != nullptr;
      return own;
    }
    if (operand->type().size() == nullptr) return nullptr;
    return tile_.LoadRows(outer_.builder().Full(
        {DType::kI64, {1, 1, 1}, {}, outer_.device()}, whole_[operand]));
  });
  if (formula == nullptr) return has_operands ? Unknown(node) : nullptr;
  return formula->Is("aten.eq") ? Narrowed(formula) : formula;
}

// positions == index, in int32: a GPU takes twice as long for 64 bits.
Node* Flattener::Narrowed(Node* comparison) {
  for (const size_t side : {0, 1}) {
    Node* positions = comparison->arg(side).node();
    Node* other = comparison->arg(1 - side).node();
    const TileOperand* counted = tile_.OperandOf(positions);
    const TileOperand* index = tile_.OperandOf(other);
    if (counted == nullptr || !counted->is_positions || index == nullptr)
      continue;
    const bool is_of_columns = TileAlgebra::Varies(other, kColumns);
    if (TileAlgebra::Varies(positions, kColumns) && !is_of_columns)
      return IsColumn(index->value, frame_);
    if (!TileAlgebra::Varies(other, kRows) && is_of_columns &&
        !index->is_positions)
      return tile_.Apply("eq", {tile_.Convert(positions, DType::kI32),
                                tile_.Load({InInt32(index->value)},
                                           {std::nullopt, kColumns})});
  }
  return comparison;
}

Node* Flattener::Positions(TileAxis axis, const SymInt& length) {
  Node*& positions = known_[absl::StrCat("along ", axis, length.ToString())];
  if (positions != nullptr) return positions;
  Builder& builder = outer_.builder();
  Shape shape = {1, 1, 1};
  shape[axis] = length;
  std::array<std::optional<TileAxis>, 2> axes;
  axes[axis - 1] = axis;
  return positions = tile_.Load(
             {builder.Reshape(builder.Iota(length, 0, outer_.device()), shape),
              std::nullopt, /*is_positions=*/true},
             axes);
}

Node* Flattener::ColumnNumbers(const Frame& frame) {
  return tile_.Convert(Positions(kColumns, frame[kColumns]), DType::kI32);
}

// An index that does not fit becomes one that no position has.
Node* Flattener::InInt32(Node* index) {
  auto limit = [&](int64_t value) {
    return outer_.Constant(value, DType::kI64);
  };
  return outer_.Convert(
      outer_.Apply("minimum", {outer_.Apply("maximum", {index, limit(-1)}),
                               limit(std::numeric_limits<int32_t>::max())}),
      DType::kI32);
}

Node* Flattener::IsColumn(Node* index, const Frame& frame) {
  index = outer_.Convert(index, DType::kI64);
  Node* hit =
      tile_.Apply("eq", {ColumnNumbers(frame), tile_.LoadRows(InInt32(index))});
  compared_[hit] = index;
  return hit;
}

Node* Flattener::IndexComparedBy(const Node* x) const {
  const auto found = compared_.find(x);
  return found == compared_.end() ? nullptr : found->second;
}

Node* Flattener::LoadMatrices(Node* matrices, bool is_transposed,
                              TileAxis axis) {
  // Forward and backward reach one matrix through different transposes.
  for (const int rank = matrices->tensor().rank();
       matrices->Is("aten.permute") &&
       RearrangedDims(*matrices).value() ==
           (rank == 2 ? DimSources{1, 0} : DimSources{0, 2, 1});
       is_transposed = !is_transposed)
    matrices = matrices->inputs()[0];
  if (matrices->tensor().rank() == 2)
    matrices = outer_.Call("aten.unsqueeze.default", {matrices, 0});
  if (is_transposed)
    matrices = outer_.Call("aten.permute.default",
                           {matrices, Argument::List({0, 2, 1})});
  return tile_.Load({matrices}, {axis});
}

Node* Flattener::Product(const Node& node, const Places& places) {
  const auto [bias, left, right] = OperandsOfProduct(node);
  const Shape& shape = node.shape();
  auto is_long = [&](TileAxis axis) {
    return context_.target.forces_kernels ||
           frame_[axis].Evaluate(context_.sizes).value_or(0) >= kShortestGroup;
  };
  auto fills = [&](size_t dim, TileAxis axis) {
    const SymInt& groups = places[dim].groups;
    return places[dim].axis == axis && shape[dim] == groups * frame_[axis] &&
           (groups == 1 || (groups == frame_[kBatch] && is_long(axis)));
  };
  const size_t first = shape.size() - 2;
  const bool is_upright = fills(first, kRows) && fills(first + 1, kColumns);
  if (whole_[left] == nullptr || whole_[right] == nullptr ||
      !IsFloat(node.tensor().dtype))
    return Unknown(node);
  if ((!is_upright && !(fills(first, kColumns) && fills(first + 1, kRows))) ||
      (first == 1 && shape[0] != 1 && !fills(0, kBatch)))
    return nullptr;
  auto load = [&](const Node* factor, bool is_right) {
    const TileAxis axis = is_upright == is_right ? kColumns : kRows;
    Node* formula = LoadMatrices(whole_[factor], is_right, axis);
    if (places[first + is_right].groups == 1) return formula;
    Node* matrix = tile_.OperandOf(formula)->value;
    return LoadMatrices(outer_.Reshape(matrix, {frame_[kBatch], frame_[axis],
                                                matrix->shape()[2]}),
                        false, axis);
  };
  Node* a = load(left, false);
  Node* b = load(right, true);
  if (!is_upright) std::swap(a, b);
  return tile_.Product(a, tile_.Transposed(b));
}

// sum(x, d) = x[0] + x[1] + ..., as over the coordinates of two points.
Node* Flattener::Unrolled(const Node& node, const Places& places) {
  const bool is_mean = node.Is("aten.mean");
  const char* op = is_mean || node.Is("aten.sum") ? "add"
                   : node.Is("aten.amax")         ? "maximum"
                                                  : nullptr;
  if (op == nullptr || !IsFloat(node.tensor().dtype)) return Unknown(node);
  const Node* source = node.inputs()[0];
  const std::vector<bool> reduced = ReducedDims(node).value();
  if (std::ranges::count(reduced, true) != 1) return Unknown(node);
  const auto dim =
      std::find(reduced.begin(), reduced.end(), true) - reduced.begin();
  const SymInt& size = source->shape()[dim];
  if (!size.is_constant() || size.value() > kMostUnrolled) return Unknown(node);
  Places own = places;
  if (own.size() < reduced.size()) own.emplace(own.begin() + dim);
  Node* total = nullptr;
  for (int64_t index = 0; index < size.value(); ++index) {
    own[dim] = {.index = index};
    Node* part = At(source, own);
    if (part == nullptr) return nullptr;
    part = tile_.Convert(part, DType::kF32);
    total = total == nullptr ? part : tile_.Apply(op, {total, part});
  }
  if (total == nullptr || !is_mean) return total;
  return tile_.Apply("div", {total, tile_.Constant(size.value())});
}

Node* Flattener::Loaded(const Node& node, const Places& places) {
  const auto [shape, own] = Ungrouped(node.shape(), places);
  for (const TileAxis axis : {kRows, kColumns}) {
    if (IsOn(own, axis) && !IsOn(own, kBatch) &&
        node.tensor().numel() == frame_[axis] && Counts(&node))
      return Positions(axis, frame_[axis]);
  }
  Node* value = whole_[&node];
  // Any op takes a number that is on the CPU, but a kernel does not.
  if (IsElsewhere(node.tensor()))
    value =
        outer_.Apply("mul", {outer_.Constant(1, value->tensor().dtype), value});
  return Arranged(shape == node.shape() ? value : outer_.Reshape(value, shape),
                  own);
}

// Brings a small value into the shape [batch, rows, columns], with 1 for an
// axis that it does not vary along.
Node* Flattener::Arranged(Node* value, Places places) {
  Shape sizes = value->shape();
  for (int dim = value->tensor().rank(); dim-- > 0;) {
    if (places[dim].axis) continue;
    if (value->shape()[dim] != 1)
      value = outer_.Call("aten.slice.Tensor", {value, dim, places[dim].index,
                                                places[dim].index + 1});
    sizes.erase(sizes.begin() + dim);
    places.erase(places.begin() + dim);
  }
  value = outer_.Reshape(value, sizes);
  std::vector<int> order(places.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int dim) {
    return std::pair(places[dim].axis,
                     -places[dim].step.Evaluate(context_.sizes).value_or(0));
  });
  const bool spans = IsOn(places, kRows) && IsOn(places, kColumns);
  // With 1 for each factor of an axis that the value lacks, and with its size.
  Shape gapped;
  Shape filled;
  Shape shape = {1, 1, 1};
  TileOperand operand;
  for (size_t i = 0; i < order.size(); ++i) {
    const Place& place = places[order[i]];
    const TileAxis axis = place.axis.value();
    const SymInt& size = value->shape()[order[i]];
    const bool is_first = i == 0 || places[order[i - 1]].axis != axis;
    const bool is_last =
        i + 1 == order.size() || places[order[i + 1]].axis != axis;
    std::optional<SymInt> before =
        (is_first ? frame_[axis] : places[order[i - 1]].step)
            .ExactDiv(place.step * size);
    SymInt after = is_last ? place.step : 1;
    // A matrix that several heads share is too large to copy for each.
    if (spans && axis == kBatch) {
      if (is_first) before = 1;
      if (is_last) operand.repeats = std::exchange(after, 1);
    }
    if (!before || (spans && (*before != 1 || after != 1))) return nullptr;
    gapped.insert(gapped.end(), {1, size, 1});
    filled.insert(filled.end(), {*before, size, after});
    shape[axis] = shape[axis] * *before * size * after;
  }
  if (shape[kBatch] == frame_[kBatch]) operand.repeats.reset();
  if (!std::ranges::is_sorted(order))
    value =
        outer_.Call("aten.permute.default", {value, Argument::ListOf(order)});
  if (gapped != filled)
    value = outer_.Expand(outer_.Reshape(value, gapped), filled);
  operand.value = outer_.Reshape(value, shape);
  auto along = [&](TileAxis axis) {
    return IsOn(places, axis) ? std::optional(axis) : std::nullopt;
  };
  return tile_.Load(operand, {along(kRows), along(kColumns)});
}

}  // namespace autochunk::tiling
