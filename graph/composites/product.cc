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
          x->shape().end() - std::min(count, Formula::Rank(x))};
}

Shape JoinedShape(Shape leading, const Shape& trailing) {
  leading.insert(leading.end(), trailing.begin(), trailing.end());
  return leading;
}

Shape CommonBatch(Formula& f, const Node* a, const Node* b) {
  const absl::StatusOr<Shape> batch = Broadcast(Leading(a, 2), Leading(b, 2));
  return f.Require(batch.ok()) ? *batch : Shape();
}

Node* Rows(Formula& f, Node* x) {
  return f.Reshape(x, {Product(Leading(x, 1)), f.SizeOf(x, -1)});
}

Node* Linear(Formula& f) {
  Node* x = f.Tensor("input");
  Node* weight = f.Call("t.default", {f.Tensor("weight")});
  Node* bias = f.TensorOrNull("bias");
  if (bias == nullptr) return Matmul(f, x, weight);
  if (Formula::Rank(weight) != 2 || Formula::Rank(bias) > 1)
    return f.Add(Matmul(f, x, weight), bias);
  return f.Reshape(f.Call("addmm.default", {bias, Rows(f, x), weight}),
                   JoinedShape(Leading(x, 1), {f.SizeOf(weight, 1)}));
}

// |x - y|^2 = [-2x, |x|^2, 1] . [y, 1, |y|^2]
Node* EuclideanByProduct(Formula& f, Node* x, Node* y) {
  auto squares = [&](Node* v) { return f.Sum(f.Mul(v, v), -1, true); };
  auto ones = [&](Node* v) {
    return f.Full(v->tensor().With(JoinedShape(Leading(v, 1), {1})), 1);
  };
  auto cat = [&](Arguments parts) {
    return f.Call("cat.default", {Argument::List(std::move(parts)), -1});
  };
  Node* left = cat({f.Mul(x, -2), squares(x), ones(x)});
  Node* right = cat({y, ones(y), squares(y)});
  return RootOfSquares(f, Matmul(f, left, f.Transpose(right)));
}

// PyTorch takes the product, which rounds differently, in just these cases.
// Where that depends on a symbol, its kernel is left to decide.
Node* Distances(Formula& f) {
  constexpr int64_t kFewRows = 25;
  Node* x = f.Tensor("x1");
  Node* y = f.Tensor("x2");
  const std::array<SymInt, 2> rows = {f.SizeOf(x, -2), f.SizeOf(y, -2)};
  const bool has_many = std::ranges::any_of(rows, [](const SymInt& count) {
    return count.is_constant() && count.value() > kFewRows;
  });
  const double p = f.Number("p", 2);
  const int64_t mode = f.Int("compute_mode");
  if (p == 2 && (mode == 1 || (mode == 0 && has_many)))
    return EuclideanByProduct(f, x, y);
  return f.Call("_cdist_forward.default", {x, y, p, mode});
}

// Each head of keys or values serves a group of query heads.
Node* SharedHeads(Formula& f, Node* x, const Node* query) {
  const SymInt heads = f.SizeOf(query, -3);
  const SymInt own = f.SizeOf(x, -3);
  if (own == heads || f.failed()) return x;
  const Shape matrix = {f.SizeOf(x, -2), f.SizeOf(x, -1)};
  const Shape groups = {own, SymInt::Call("FloorDiv", {heads, own})};
  Node* spread =
      f.Expand(f.Unsqueeze(x, -3),
               JoinedShape(JoinedShape(Leading(x, 3), groups), matrix));
  return f.Reshape(spread,
                   JoinedShape(JoinedShape(Leading(x, 3), {heads}), matrix));
}

Node* Attention(Formula& f) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Node* query = f.Tensor("query");
  Node* key = f.Widen(f.Tensor("key"));
  Node* value = f.Widen(f.Tensor("value"));
  const SymInt width = f.SizeOf(query, -1);
  if (!f.Require(f.Number("dropout_p", 0) == 0 && width.is_constant()))
    return query;
  if (f.Bool("enable_gqa")) {
    key = SharedHeads(f, key, query);
    value = SharedHeads(f, value, query);
  }
  const double scale =
      f.Number("scale", 1 / std::sqrt(static_cast<double>(width.value())));
  Node* scores = Matmul(f, f.Mul(f.Widen(query), scale), f.Transpose(key));
  if (f.Bool("is_causal"))
    scores = f.Where(LowerTriangle(f, scores, 0), scores, -kInfinity);
  if (Node* mask = f.TensorOrNull("attn_mask")) {
    scores = mask->tensor().dtype == DType::kBool
                 ? f.Where(mask, scores, -kInfinity)
                 : f.Add(scores, mask);
  }
  return f.Convert(Matmul(f, SafeSoftmax(f, scores, -1), value),
                   query->tensor().dtype);
}

}  // namespace

Node* Matmul(Formula& f, Node* a, Node* b) {
  if (!f.Require(Formula::Rank(a) > 0 && Formula::Rank(b) > 0)) return a;
  if (Formula::Rank(b) == 1)
    return f.Reshape(Matmul(f, a, f.Unsqueeze(b, 1)), Leading(a, 1));
  if (Formula::Rank(b) == 2) {
    return f.Reshape(f.Call("mm.default", {Rows(f, a), b}),
                     JoinedShape(Leading(a, 1), {f.SizeOf(b, 1)}));
  }
  if (Formula::Rank(a) == 1) {
    return f.Reshape(Matmul(f, f.Unsqueeze(a, 0), b),
                     JoinedShape(Leading(b, 2), {f.SizeOf(b, -1)}));
  }
  const Shape batch = CommonBatch(f, a, b);
  auto stacked = [&](Node* x) {
    const Shape matrix = {f.SizeOf(x, -2), f.SizeOf(x, -1)};
    return f.Reshape(f.Expand(x, JoinedShape(batch, matrix)),
                     JoinedShape({Product(batch)}, matrix));
  };
  return f.Reshape(f.Call("bmm.default", {stacked(a), stacked(b)}),
                   JoinedShape(batch, {f.SizeOf(a, -2), f.SizeOf(b, -1)}));
}

void AddProductComposites(CompositeTable& table) {
  table.Add("linear.default", "input weight bias", Linear);
  table.Add("dot.default linalg_matmul.default matmul.default mv.default",
            "self other", [](Formula& f) {
              return Matmul(f, f.Tensor("self"), f.Tensor("other"));
            });
  table.Add("ger.default outer.default", "self vec2", [](Formula& f) {
    return f.Mul(f.Unsqueeze(f.Tensor("self"), 1), f.Tensor("vec2"));
  });
  table.Add("einsum.default", "equation tensors path", Einsum);
  table.Add("cdist.default", "x1 x2 p compute_mode", Distances);
  table.Add("_euclidean_dist.default", "x1 x2", [](Formula& f) {
    return EuclideanByProduct(f, f.Tensor("x1"), f.Tensor("x2"));
  });
  table.AddKernel(
      "scaled_dot_product_attention.default",
      "query key value attn_mask dropout_p is_causal scale enable_gqa",
      Attention);
}

}  // namespace autochunk
