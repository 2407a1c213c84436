#include "chunker/tiles/kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <utility>

namespace autochunk::tiling {
namespace {

using Kind = Summary::Kind;

constexpr int64_t kNowhere = std::numeric_limits<int32_t>::max();

// `place` where `value` is the maximum. As in argmax, a NaN beats all.
Node* PlaceIfBest(Algebra& algebra, Node* place, Node* value, Node* maximum) {
  Node* wins =
      algebra.Apply("logical_or", {algebra.Apply("eq", {value, maximum}),
                                   algebra.Apply("ne", {value, value})});
  return algebra.Apply("where",
                       {wins, place, algebra.Constant(kNowhere, DType::kI32)});
}

Argument IdentityOf(const Summary& summary) {
  if (summary.kind == Kind::kMaximum) return -HUGE_VAL;
  return summary.kind == Kind::kSum ? 0 : kNowhere;
}

// A graph that computes `results` from `inputs`.
Graph Outlined(const std::vector<Node*>& inputs,
               const std::vector<Node*>& results) {
  Graph graph;
  NodeMap<Node*> copies(results[0]->graph());
  for (const Node* input : inputs) copies[input] = graph.Add(input->spec());
  for (const Node* node : Cone(results)) {
    if (copies[node] == nullptr)
      copies[node] = graph.Add(node->MapInputs(copies));
  }
  Arguments returned;
  for (const Node* result : results) returned.emplace_back(copies[result]);
  graph.AddOutput(std::move(returned));
  return graph;
}

}  // namespace

Kernel::Kernel(Frame frame, int phase, TileAlgebra& tile, Algebra& outer)
    : frame_(std::move(frame)),
      phase_(phase),
      tile_(tile),
      outer_(outer),
      stub_(outer.graph().Add({.op = Op::kGetAttr, .target = "kernel"})) {}

std::vector<Node*> Kernel::Formulas() const {
  std::vector<Node*> roots;
  auto add = [&](const Monomial& of) {
    roots.insert(roots.end(), {of.tile, of.exponent, of.distance});
  };
  for (const Summary& summary : summaries_) {
    add(summary.of);
    roots.push_back(summary.with);
  }
  if (stored_) add(stored_->of);
  return Cone(roots);
}

bool Kernel::SharesTiles(const std::vector<Node*>& formulas) const {
  return std::ranges::any_of(Formulas(), [&](const Node* formula) {
    return TileAlgebra::Spans(formula) &&
           std::ranges::count(formulas, formula) > 0;
  });
}

void Kernel::Absorb(const Kernel& other) {
  summaries_.insert(summaries_.end(), other.summaries_.begin(),
                    other.summaries_.end());
  results_.insert(results_.end(), other.results_.begin(), other.results_.end());
}

Node* Kernel::AddResult(DType dtype, const SymInt& width) {
  return outer_.builder().Add(
      {.target = "operator.getitem",
       .args = {stub_, 0},
       .type = TensorType{dtype,
                          {frame_[kBatch], frame_[kRows], width},
                          {},
                          outer_.device()}});
}

Node* Kernel::Find(const Summary& summary) const {
  const auto found = std::ranges::find(summaries_, summary);
  return found == summaries_.end() ? nullptr
                                   : results_[found - summaries_.begin()];
}

Node* Kernel::Summarise(const Summary& summary) {
  if (Node* known = Find(summary)) return known;
  // These are what `Combine` needs beside it.
  if (summary.kind == Kind::kPlaceOfMaximum)
    Summarise({Kind::kMaximum, summary.of});
  if (summary.of.distance != nullptr)
    Summarise(
        {Kind::kSum, {summary.of.tile, summary.of.exponent}, summary.with});
  const Node* part = OfTile(summary);
  summaries_.push_back(summary);
  return results_.emplace_back(
      AddResult(part->tensor().dtype, part->shape()[1]));
}

Node* Kernel::Store(const Monomial& of, DType dtype, Node* shift) {
  stored_ = {of, shift == nullptr ? nullptr : tile_.LoadRows(shift),
             AddResult(dtype, frame_[kColumns])};
  return stored_->result;
}

Node* Kernel::Update(Node* old, Node* redo, Node* formula) {
  updated_ = tile_.Load({old}, {kRows, kColumns});
  Builder& builder = outer_.builder();
  const TensorType bound = redo->tensor().With(DType::kI32);
  Node* none = builder.Full(bound.With({1, 1, 1}), 0);
  Node* all = builder.Full(bound.With(Shape()), builder.Size(frame_[kColumns]));
  SetBounds(none, outer_.Apply("where", {redo, all, none}));
  return Store({tile_.Apply("where", {tile_.LoadRows(redo), formula,
                                      tile_.Convert(updated_, DType::kF32)})},
               old->tensor().dtype);
}

// With the tile's own maxima.
Node* Kernel::OfTile(const Monomial& monomial) {
  auto centred = [&](Node* u) {
    return tile_.Apply("sub",
                       {u, tile_.Shift(OfTile(Summary{Kind::kMaximum, {u}}))});
  };
  Node* value = monomial.tile;
  if (monomial.exponent != nullptr)
    value =
        tile_.Times(tile_.Apply("exp", {centred(monomial.exponent)}), value);
  if (monomial.distance != nullptr)
    value = tile_.Times(value, centred(monomial.distance));
  return tile_.AsWholeTile(value == nullptr ? tile_.Constant(1) : value);
}

Node* Kernel::OfTile(const Summary& summary) {
  Node* value = OfTile(summary.of);
  if (summary.kind == Kind::kSum) {
    if (summary.with == nullptr) return tile_.Reduce("sum", value);
    return tile_.Product(tile_.Convert(value, summary.with->tensor().dtype),
                         summary.with);
  }
  Node* maximum = tile_.Reduce("amax", value);
  if (summary.kind == Kind::kMaximum) return maximum;
  return tile_.Reduce("amin", PlaceIfBest(tile_, summary.with, value, maximum));
}

// exp(u - shift) = exp(u - m) * exp(m - shift), and the sums have the first.
Node* Kernel::StoredTile(const Stored& stored) {
  Node* value = OfTile(stored.of);
  if (stored.shift != nullptr) {
    Node* maximum = OfTile(Summary{Kind::kMaximum, {stored.of.exponent}});
    value = tile_.Times(
        value,
        tile_.Apply("exp", {tile_.Apply("sub", {maximum, stored.shift})}));
  }
  return tile_.Convert(value, stored.result->tensor().dtype);
}

// A sum that was taken with the maximum m moves to the maximum m' so:
//
//   sum(t * exp(u - m'))  =  exp(m - m') * sum(t * exp(u - m))
//   sum(t * (u - m'))     =  sum(t * (u - m)) + (m - m') * sum(t)
Graph Kernel::Combine(const std::vector<Node*>& parts) const {
  TileAlgebra merge(tile_.device());
  std::array<std::vector<Node*>, 2> sides;
  for (std::vector<Node*>& side : sides) {
    for (const Node* part : parts)
      side.push_back(merge.graph().AddInput("part", part->type()));
  }
  auto of = [&](int side, const Summary& summary) {
    return sides[side]
                [std::ranges::find(summaries_, summary) - summaries_.begin()];
  };
  auto own_maximum = [&](int side, Node* u) {
    return of(side, {Kind::kMaximum, {u}});
  };
  auto maximum = [&](Node* u) {
    return merge.Apply("maximum", {own_maximum(0, u), own_maximum(1, u)});
  };
  auto moved = [&](int side, const Summary& summary) {
    Node* value = of(side, summary);
    const auto [tile, exponent, distance] = summary.of;
    if (summary.kind == Kind::kPlaceOfMaximum)
      return PlaceIfBest(merge, value, own_maximum(side, tile), maximum(tile));
    if (distance != nullptr) {
      Node* step = merge.Apply("sub", {merge.Shift(own_maximum(side, distance)),
                                       merge.Shift(maximum(distance))});
      Node* weight = of(side, {Kind::kSum, {tile, exponent}, summary.with});
      value = merge.Apply("add", {value, merge.Times(step, weight)});
    }
    if (exponent == nullptr) return value;
    Node* step = merge.Apply(
        "sub", {own_maximum(side, exponent), merge.Shift(maximum(exponent))});
    Node* scale = merge.Apply("exp", {step});
    if (tile == nullptr && distance == nullptr)
      return merge.Times(value, scale);
    // Where a mask has filled a tile with the least float, its own sum may have
    // overflowed. Under a mask of -inf, a NaN is eager mode's too.
    Node* zero = merge.Constant(0);
    Node* vanishes = merge.Apply(
        "logical_and", {merge.Apply("eq", {scale, zero}),
                        merge.Apply("ne", {own_maximum(side, exponent),
                                           merge.Constant(-HUGE_VAL)})});
    return merge.Apply("where", {vanishes, zero, merge.Times(value, scale)});
  };
  Arguments results;
  for (const Summary& summary : summaries_) {
    results.emplace_back(merge.Apply(summary.kind == Kind::kSum ? "add"
                                     : summary.kind == Kind::kMaximum
                                         ? "maximum"
                                         : "minimum",
                                     {moved(0, summary), moved(1, summary)}));
  }
  merge.graph().AddOutput(std::move(results));
  return std::move(merge.graph());
}

bool Kernel::Finish() {
  std::vector<Node*> parts;
  Arguments identities;
  for (const Summary& summary : summaries_) {
    parts.push_back(OfTile(summary));
    identities.push_back(IdentityOf(summary));
  }
  Graph combine = Combine(parts);
  if (stored_) {
    parts.insert(parts.begin(), StoredTile(*stored_));
    results_.insert(results_.begin(), stored_->result);
  }

  Builder& builder = outer_.builder();
  std::vector<Node*> inputs = tile_.graph().inputs();
  inputs.resize(Tiles::kLeadingInputs);
  Arguments operands;
  Arguments repeats;
  Arguments positions;
  std::array<bool, 3> is_covered = {frame_[kBatch] == 1};
  std::vector<Node*> roots = {updated_};
  roots.insert(roots.end(), parts.begin(), parts.end());
  for (Node* node : Cone(roots)) {
    const TileOperand* operand = tile_.OperandOf(node);
    if (operand == nullptr) continue;
    is_covered[kBatch] |= !operand->repeats && operand->value->shape()[0] != 1;
    for (const TileAxis axis : {kRows, kColumns})
      is_covered[axis] |= TileAlgebra::Varies(node, axis);
    if (operand->is_positions) positions.emplace_back(operands.size());
    inputs.push_back(node);
    operands.emplace_back(operand->value);
    repeats.push_back(operand->repeats ? builder.Size(*operand->repeats)
                                       : Argument());
  }
  if (std::ranges::count(is_covered, false) > 0) return false;

  auto attribute = [&](const char* name, Graph graph) {
    return builder.Add(
        {Op::kGetAttr, outer_.graph().AddSubgraph(
                           name, std::make_shared<Graph>(std::move(graph)))});
  };
  Node* call = builder.Call(
      std::string(kTilesTarget),
      {attribute("tile", Outlined(inputs, parts)),
       attribute("combine", std::move(combine)),
       Argument::List(std::move(operands)), Argument::ListOf(bounds_)},
      {{"identities", Argument::List(std::move(identities))},
       {"repeats", Argument::List(std::move(repeats))},
       {"positions", Argument::List(std::move(positions))},
       {"updates", updated_ != nullptr}});
  call->set_facts({.is_new_kernel = true});
  for (size_t i = 0; i < results_.size(); ++i)
    results_[i]->SetArguments({call, i}, {});
  return true;
}

}  // namespace autochunk::tiling
