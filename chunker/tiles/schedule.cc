#include "chunker/tiles/schedule.h"

#include <algorithm>

#include "chunker/tiles/assume.h"
#include "chunker/tiles/empty_tiles.h"
#include "graph/schema.h"
#include "graph/traits.h"

namespace autochunk::tiling {
namespace {

const Subsystem kRunningMaximum(
    Backend::kChunking, "running_maximum", Subsystem::Kind::kSwitch,
    "lets a kernel sum in the pass that finds the maximum");
const Subsystem kRowFactors(
    Backend::kChunking, "row_factors", Subsystem::Kind::kSwitch,
    "stores tiles before their rows' sums are known, and scales afterwards");
const Subsystem kEmptyTiles(Backend::kChunking, "empty_tiles",
                            Subsystem::Kind::kSwitch,
                            "skips the tiles that a mask leaves empty");

// bfloat16 and float32 reach e^88. Exponentials that are stored ahead go up to
// e to this, and the rest is left for the products of them.
constexpr double kMostGrowth = 40;
// A row's factor, and an element over it, stay within this and its inverse.
constexpr double kWidestScale = 1e28;

}  // namespace

int Schedule::After(const Node* node) {
  if (const auto found = after_.find(node); found != after_.end())
    return found->second;
  int after = -1;
  if (const TileOperand* operand = tile_.OperandOf(node))
    after = After(operand->value);
  for (const Node* input : node->inputs())
    after = std::max(after, After(input));
  return after_[node] = after;
}

bool Schedule::MayJoin(const Kernel& kernel, const Request& request) const {
  return kernel.frame() == request.frame &&
         request.earliest <= kernel.phase() && kernel.phase() <= request.due;
}

// One that computes a part of the formula anyway.
Kernel* Schedule::FindKernel(const Request& request, int after, bool to_store) {
  const std::vector<Node*> needed = Cone({request.formula});
  for (size_t i = after + 1; i < kernels_.size(); ++i) {
    Kernel& kernel = kernels_[i];
    if (MayJoin(kernel, request) && !kernel.updates() &&
        !(to_store && kernel.stores()) && kernel.SharesTiles(needed))
      return &kernel;
  }
  return nullptr;
}

Kernel& Schedule::KernelFor(const Request& request, int after, bool to_store) {
  if (Kernel* found = FindKernel(request, after, to_store)) return *found;
  Kernel& kernel =
      kernels_.emplace_back(request.frame, request.due, tile_, outer_);
  after_[kernel.stub()] = static_cast<int>(kernels_.size()) - 1;
  return kernel;
}

// For the last kernel that the formula waits for.
std::optional<std::vector<Term>> Schedule::Separated(const Request& request,
                                                     bool checks_factors) {
  const int after = After(request.formula);
  if (after < 0 || !MayJoin(kernels_[after], request) ||
      kernels_[after].updates() || !context_.Allows(kRunningMaximum))
    return std::nullopt;
  auto waits = [&](const Node* formula) { return After(formula) == after; };
  auto maximum = [&](Node* formula) {
    return kernels_[after].Find({Summary::Kind::kMaximum, {formula}});
  };
  return Separate(request.formula, {waits, maximum, checks_factors}, tile_,
                  outer_);
}

Node* Schedule::Maximum(const Request& request) {
  return KernelFor(request, After(request.formula))
      .Summarise({Summary::Kind::kMaximum, {request.formula}});
}

Node* Schedule::PlaceOfMaximum(const Request& request) {
  return KernelFor(request, After(request.formula))
      .Summarise({Summary::Kind::kPlaceOfMaximum,
                  {request.formula},
                  flattener_.ColumnNumbers(request.frame)});
}

Node* Schedule::Sum(const Request& request, Node* matrix) {
  const int after = After(request.formula);
  const int matrix_after = matrix == nullptr ? -1 : After(matrix);
  std::optional<std::vector<Term>> terms;
  if (matrix_after < after) terms = Separated(request);
  if (terms && matrix != nullptr) {
    // A product rounds each term, so terms must not cancel. In float16, only an
    // exponential is sure to be within range without its factor.
    const Monomial& only = terms->front().monomial;
    if (terms->size() > 1 || only.distance != nullptr ||
        (matrix->tensor().dtype == DType::kF16 && only.tile != nullptr))
      terms.reset();
  }
  if (!terms)
    return KernelFor(request, std::max(after, matrix_after))
        .Summarise({Summary::Kind::kSum, {request.formula}, matrix});
  Node* total = nullptr;
  auto add = [&](Node* factor, const Monomial& monomial) {
    Node* part = outer_.Times(
        kernels_[after].Summarise({Summary::Kind::kSum, monomial, matrix}),
        factor);
    total = total == nullptr ? part : outer_.Apply("add", {total, part});
  };
  for (const auto& [factor, monomial] : *terms) {
    Node* u = monomial.exponent;
    if (matrix != nullptr || u == nullptr || monomial != Monomial{u, u}) {
      add(factor, monomial);
      continue;
    }
    // u = (u - m) + m. A sum of u overflows in a row of the least float.
    add(factor, {.exponent = u, .distance = u});
    Node* maximum = kernels_[after].Find({Summary::Kind::kMaximum, {u}});
    add(outer_.Times(factor, outer_.Shift(maximum)), {.exponent = u});
  }
  return total;
}

// (a @ b.T)[i, j] = sum(a[i] * b[j])
Node* Schedule::ProductAt(const Node& product, const Frame& frame,
                          Node* index) {
  std::array<Node*, 2> sides = {};
  for (const size_t side : {0, 1}) {
    Node* matrix =
        tile_.OperandOf(Cone({product.arg(side).node()}).front())->value;
    if (side == 1) {
      const SymInt& depth = matrix->shape()[2];
      matrix = outer_.Call(
          "aten.gather.default",
          {outer_.Expand(matrix, {frame[kBatch], frame[kColumns], depth}), 1,
           outer_.Expand(index, {frame[kBatch], frame[kRows], depth})});
    }
    sides[side] = outer_.Convert(matrix, DType::kF32);
  }
  return outer_.Reduce("sum", outer_.Times(sides[0], sides[1]));
}

// f(x, y)[i, j] = f(x[i, j], y[i, j]), down to the products and the operands.
// Those are computed apart from the kernel, unless their bits matter.
Node* Schedule::LookupOutside(const Request& request, Node* index,
                              bool is_rough) {
  const Frame& frame = request.frame;
  index = outer_.Expand(index, {frame[kBatch], frame[kRows], 1});
  auto gathered = [&](Node* value) {
    // What all rows share is looked up as one row, so that nothing is large.
    const bool is_shared = value->shape()[kRows] == 1;
    Node* found = outer_.Call(
        "aten.gather.default",
        {outer_.Expand(value,
                       {frame[kBatch], value->shape()[kRows], frame[kColumns]}),
         2,
         is_shared ? outer_.Reshape(index, {frame[kBatch], 1, frame[kRows]})
                   : index});
    return outer_.Reshape(found, index->shape());
  };
  auto within_kernel = [&](Node* formula) {
    // Looking the index up in the numbers of the columns checks its range.
    Node* checked = gathered(outer_.Reshape(
        outer_.builder().Iota(frame[kColumns], 0, outer_.device()),
        {1, 1, frame[kColumns]}));
    Node* picked = tile_.Apply(
        "where", {flattener_.IsColumn(checked, frame),
                  tile_.Convert(formula, DType::kF32), tile_.Constant(0)});
    return outer_.Convert(Sum(request.With(picked)), formula->tensor().dtype);
  };
  absl::flat_hash_map<const Node*, Node*> known;
  auto at = [&](auto& self, Node* formula) -> Node* {
    if (const auto found = known.find(formula); found != known.end())
      return found->second;
    const TileOperand* operand = tile_.OperandOf(formula);
    Node* value = nullptr;
    if (!TileAlgebra::Varies(formula, kColumns)) {
      value = OutsideKernel(formula, tile_, outer_);
    } else if ((is_exact_ && !is_rough && After(formula) < 0 &&
                IsFloat(formula->tensor().dtype) &&
                TileAlgebra::Spans(formula)) ||
               (operand != nullptr && operand->repeats)) {
      value = is_rough ? outer_.Constant(0, formula->tensor().dtype)
                       : within_kernel(formula);
    } else if (operand != nullptr) {
      value = operand->is_positions ? index : gathered(operand->value);
    } else if (HasKind(*formula, OpKind::kMatmul)) {
      value = ProductAt(*formula, frame, index);
    } else {
      value =
          outer_.Redo(*formula, [&](Node* input) { return self(self, input); });
    }
    // No element exceeds the maximum, so no log-probability is positive.
    for (const Kernel& kernel : kernels_) {
      Node* maximum = kernel.Find({Summary::Kind::kMaximum, {formula}});
      if (maximum != nullptr && !is_rough && !is_exact_ &&
          kernel.frame() == frame && kernel.phase() <= request.due)
        value = outer_.Apply(
            "where", {outer_.Apply("lt", {maximum, value}), maximum, value});
    }
    return known[formula] = value;
  };
  return outer_.Expand(at(at, request.formula),
                       {frame[kBatch], frame[kRows], 1});
}

Node* Schedule::Lookup(const Request& request, Node* index) {
  return LookupOutside(request, index, /*is_rough=*/false);
}

// The one term that the formula is, but for the elements that labels pick.
std::optional<Schedule::Guess> Schedule::GuessFor(const Request& request,
                                                  DType dtype) {
  const int after = After(request.formula);
  if (dtype != DType::kBF16 || after < 0 || kernels_[after].stores() ||
      !context_.Allows(kRowFactors))
    return std::nullopt;
  std::vector<Node*> hits;
  std::vector<Node*> indices;
  for (Node* formula : Cone({request.formula})) {
    if (Node* index = flattener_.IndexComparedBy(formula)) {
      hits.push_back(formula);
      indices.push_back(index);
    }
  }
  Assumption assumption(tile_, hits, false);
  // A margin at the label is a part of what the kernel has the maximum of.
  for (const Summary& summary : kernels_[after].summaries()) {
    if (summary.kind == Summary::Kind::kMaximum)
      assumption.Keep(summary.of.tile);
  }
  Node* dense = assumption.Simplified(request.formula);
  if (After(dense) != after) return std::nullopt;
  const std::optional<std::vector<Term>> terms =
      Separated(request.With(dense), /*checks_factors=*/true);
  if (!terms || terms->size() != 1 ||
      terms->front().monomial.exponent == nullptr ||
      terms->front().monomial.distance != nullptr)
    return std::nullopt;
  return Guess{terms->front(), std::move(indices)};
}

// f * exp(u - m) is stored as exp(u - g), with the factor f * exp(g - m), in
// the pass that finds m. The guess g is one element of the row. Where it turns
// out too small, or the factor is extreme, a second kernel stores the row
// itself. That kernel skips all other rows, so it mostly does nothing.
Scaled Schedule::StoreAhead(const Request& request, const Guess& guess,
                            DType dtype) {
  const Frame& frame = request.frame;
  const int after = After(request.formula);
  Kernel& kernel = kernels_[after];
  Builder& builder = outer_.builder();
  auto op = [&](const char* name, const std::vector<Node*>& operands) {
    return outer_.Apply(name, operands);
  };
  Node* zero = outer_.Constant(0, DType::kI64);
  Node* last = builder.Full(zero->tensor(), builder.Size(frame[kColumns] - 1));
  std::vector<Node*> indices;
  for (Node* index : guess.indices)
    indices.push_back(
        outer_.Expand(op("minimum", {op("maximum", {index, zero}), last}),
                      {frame[kBatch], frame[kRows], 1}));

  Node* u = guess.term.monomial.exponent;
  Node* maximum = kernel.Find({Summary::Kind::kMaximum, {u}});
  const bool is_known = !indices.empty() && After(indices[0]) < after;
  Node* shift = LookupOutside(request.With(u), is_known ? indices[0] : zero,
                              /*is_rough=*/true);
  Node* tiles = kernel.Store(guess.term.monomial, dtype, shift);
  Node* growth = op("sub", {maximum, shift});
  Node* factor =
      outer_.Times(guess.term.factor, op("exp", {op("neg", {growth})}));

  Node* is_safe = op("le", {op("abs", {growth}), outer_.Constant(kMostGrowth)});
  // `scale` is 0 only with `value`, and is otherwise moderate.
  auto checked = [&](Node* scale, Node* value) {
    Node* size = op("abs", {scale});
    Node* is_moderate =
        op("logical_and", {op("le", {outer_.Constant(1 / kWidestScale), size}),
                           op("le", {size, outer_.Constant(kWidestScale)})});
    Node* is_zero = op("eq", {value, outer_.Constant(0)});
    is_safe =
        op("logical_and", {is_safe, op("logical_or", {is_zero, is_moderate})});
    return op("where", {is_zero, outer_.Constant(0), scale});
  };
  checked(factor, guess.term.factor);
  for (Node* index : indices) {
    Node* value = Lookup(request, index);
    Node* scaled = checked(op("div", {value, factor}), value);
    tiles = outer_.Call("aten.scatter.src",
                        {tiles, 2, index, outer_.Convert(scaled, dtype)});
  }
  Kernel& second = KernelFor(request, static_cast<int>(kernels_.size()));
  return {second.Update(tiles, op("logical_not", {is_safe}), request.formula),
          op("where", {is_safe, factor, outer_.Constant(1)})};
}

const Scaled* Schedule::FindStored(const Request& request, DType dtype) const {
  for (const auto& [formula, frame, own_dtype, scaled] : stored_) {
    if (formula == request.formula && frame == request.frame &&
        own_dtype == dtype)
      return &scaled;
  }
  return nullptr;
}

bool Schedule::WouldShareKernel(const Request& request, DType dtype) {
  return FindKernel(request, After(request.formula), true) != nullptr ||
         GuessFor(request, dtype);
}

Scaled Schedule::Store(const Request& request, DType dtype) {
  if (const Scaled* known = FindStored(request, dtype)) return *known;
  const int after = After(request.formula);
  const std::optional<Guess> guess = FindKernel(request, after, true) == nullptr
                                         ? GuessFor(request, dtype)
                                         : std::nullopt;
  const Scaled scaled =
      guess ? StoreAhead(request, *guess, dtype)
            : Scaled{KernelFor(request, after, /*to_store=*/true)
                         .Store({request.formula}, dtype)};
  stored_.emplace_back(request.formula, request.frame, dtype, scaled);
  return scaled;
}

// Hands a kernel's work to a later one that computes the same tiles, if nothing
// in between waits for it. In attention, the values' gradient so joins the
// keys'.
bool Schedule::Postpone(size_t index) {
  Kernel& own = kernels_[index];
  if (own.stores()) return false;
  for (size_t later = index + 1; later < kernels_.size(); ++later) {
    Kernel& other = kernels_[later];
    std::vector<Node*> operands;
    for (const Node* formula : other.Formulas()) {
      if (const TileOperand* operand = tile_.OperandOf(formula))
        operands.push_back(operand->value);
    }
    if (other.stores() || std::ranges::count(Cone(operands), own.stub()) > 0)
      return false;
    if (other.frame() == own.frame() && other.phase() == own.phase() &&
        other.SharesTiles(own.Formulas())) {
      other.Absorb(own);
      return true;
    }
  }
  return false;
}

bool Schedule::Finish() {
  for (size_t index = 0; index < kernels_.size(); ++index) {
    if (Postpone(index)) continue;
    Kernel& kernel = kernels_[index];
    if (context_.Allows(kEmptyTiles))
      SkipEmptyTiles(kernel, tile_, outer_, context_.sizes);
    if (!kernel.Finish()) return false;
  }
  return true;
}

}  // namespace autochunk::tiling
