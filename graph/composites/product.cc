// Composites that come down to matrix products.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "graph/composites/table.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

// All but the last `count` sizes.
Shape Leading(const Node* x, int count) {
  return {x->shape().begin(),
          x->shape().end() - std::min(count, Emitter::Rank(x))};
}

Shape JoinedShape(Shape leading, const Shape& trailing) {
  leading.insert(leading.end(), trailing.begin(), trailing.end());
  return leading;
}

Shape CommonBatch(Emitter& e, const Node* a, const Node* b) {
  const absl::StatusOr<Shape> batch = Broadcast(Leading(a, 2), Leading(b, 2));
  return e.Require(batch.ok()) ? *batch : Shape();
}

Node* Rows(Emitter& e, Node* x) {
  return e.Reshape(x, {Product(Leading(x, 1)), e.SizeOf(x, -1)});
}

Node* Linear(Emitter& e) {
  Node* x = e.Tensor("input");
  Node* weight = e.Call("t.default", {e.Tensor("weight")});
  Node* bias = e.TensorOrNull("bias");
  if (bias == nullptr) return Matmul(e, x, weight);
  if (Emitter::Rank(weight) != 2 || Emitter::Rank(bias) > 1)
    return e.Add(Matmul(e, x, weight), bias);
  return e.Reshape(e.Call("addmm.default", {bias, Rows(e, x), weight}),
                   JoinedShape(Leading(x, 1), {e.SizeOf(weight, 1)}));
}

// |x - y|^2 = [-2x, |x|^2, 1] . [y, 1, |y|^2]
Node* EuclideanByProduct(Emitter& e, Node* x, Node* y) {
  auto squares = [&](Node* v) { return e.Sum(e.Mul(v, v), -1, true); };
  auto ones = [&](Node* v) {
    return e.Full(v->tensor().With(JoinedShape(Leading(v, 1), {1})), 1);
  };
  auto cat = [&](Arguments parts) {
    return e.Call("cat.default", {Argument::List(std::move(parts)), -1});
  };
  Node* left = cat({e.Mul(x, -2), squares(x), ones(x)});
  Node* right = cat({y, ones(y), squares(y)});
  return RootOfSquares(e, Matmul(e, left, e.Transpose(right)));
}

// PyTorch takes the product, which rounds differently, in just these cases.
// Where that depends on a symbol, its kernel is left to decide.
Node* Distances(Emitter& e) {
  constexpr int64_t kFewRows = 25;
  Node* x = e.Tensor("x1");
  Node* y = e.Tensor("x2");
  const std::array<SymInt, 2> rows = {e.SizeOf(x, -2), e.SizeOf(y, -2)};
  const bool has_many = std::ranges::any_of(rows, [](const SymInt& count) {
    return count.is_constant() && count.value() > kFewRows;
  });
  const double p = e.Number("p", 2);
  const int64_t mode = e.Int("compute_mode");
  if (p == 2 && (mode == 1 || (mode == 0 && has_many)))
    return EuclideanByProduct(e, x, y);
  return e.Call("_cdist_forward.default", {x, y, p, mode});
}

// Each head of keys or values serves a group of query heads.
Node* SharedHeads(Emitter& e, Node* x, const Node* query) {
  const SymInt heads = e.SizeOf(query, -3);
  const SymInt own = e.SizeOf(x, -3);
  if (own == heads || e.failed()) return x;
  const Shape matrix = {e.SizeOf(x, -2), e.SizeOf(x, -1)};
  const Shape groups = {own, SymInt::Call("FloorDiv", {heads, own})};
  Node* spread =
      e.Expand(e.Unsqueeze(x, -3),
               JoinedShape(JoinedShape(Leading(x, 3), groups), matrix));
  return e.Reshape(spread,
                   JoinedShape(JoinedShape(Leading(x, 3), {heads}), matrix));
}

Node* Attention(Emitter& e) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Node* query = e.Tensor("query");
  Node* key = e.Widen(e.Tensor("key"));
  Node* value = e.Widen(e.Tensor("value"));
  const SymInt width = e.SizeOf(query, -1);
  if (!e.Require(e.Number("dropout_p", 0) == 0 && width.is_constant()))
    return query;
  if (e.Bool("enable_gqa")) {
    key = SharedHeads(e, key, query);
    value = SharedHeads(e, value, query);
  }
  const double scale =
      e.Number("scale", 1 / std::sqrt(static_cast<double>(width.value())));
  Node* scores = Matmul(e, e.Mul(e.Widen(query), scale), e.Transpose(key));
  if (e.Bool("is_causal"))
    scores = e.Where(LowerTriangle(e, scores, 0), scores, -kInfinity);
  if (Node* mask = e.TensorOrNull("attn_mask")) {
    scores = mask->tensor().dtype == DType::kBool
                 ? e.Where(mask, scores, -kInfinity)
                 : e.Add(scores, mask);
  }
  return e.Convert(Matmul(e, SafeSoftmax(e, scores, -1), value),
                   query->tensor().dtype);
}

}  // namespace

Node* Matmul(Emitter& e, Node* a, Node* b) {
  if (!e.Require(Emitter::Rank(a) > 0 && Emitter::Rank(b) > 0)) return a;
  if (Emitter::Rank(b) == 1)
    return e.Reshape(Matmul(e, a, e.Unsqueeze(b, 1)), Leading(a, 1));
  if (Emitter::Rank(b) == 2) {
    return e.Reshape(e.Call("mm.default", {Rows(e, a), b}),
                     JoinedShape(Leading(a, 1), {e.SizeOf(b, 1)}));
  }
  if (Emitter::Rank(a) == 1) {
    return e.Reshape(Matmul(e, e.Unsqueeze(a, 0), b),
                     JoinedShape(Leading(b, 2), {e.SizeOf(b, -1)}));
  }
  const Shape batch = CommonBatch(e, a, b);
  auto stacked = [&](Node* x) {
    const Shape matrix = {e.SizeOf(x, -2), e.SizeOf(x, -1)};
    return e.Reshape(e.Expand(x, JoinedShape(batch, matrix)),
                     JoinedShape({Product(batch)}, matrix));
  };
  return e.Reshape(e.Call("bmm.default", {stacked(a), stacked(b)}),
                   JoinedShape(batch, {e.SizeOf(a, -2), e.SizeOf(b, -1)}));
}

void AddProductComposites(CompositeTable& table) {
  table.Add("linear.default", "input weight bias", Linear);
  table.Add("dot.default linalg_matmul.default matmul.default mv.default",
            "self other", [](Emitter& e) {
              return Matmul(e, e.Tensor("self"), e.Tensor("other"));
            });
  table.Add("ger.default outer.default", "self vec2", [](Emitter& e) {
    return e.Mul(e.Unsqueeze(e.Tensor("self"), 1), e.Tensor("vec2"));
  });
  table.Add("einsum.default", "equation tensors path", Einsum);
  table.Add("cdist.default", "x1 x2 p compute_mode", Distances);
  table.Add("_euclidean_dist.default", "x1 x2", [](Emitter& e) {
    return EuclideanByProduct(e, e.Tensor("x1"), e.Tensor("x2"));
  });
  table.AddKernel(
      "scaled_dot_product_attention.default",
      "query key value attn_mask dropout_p is_causal scale enable_gqa",
      Attention);
}

}  // namespace autochunk
