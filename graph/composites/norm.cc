// Composites that normalise, measure or squash.

#include <cmath>
#include <limits>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Node* SelfAsAsked(Emitter& e) {
  Node* x = e.Tensor("self");
  return e.Convert(x, e.DTypeOr("dtype", x->tensor().dtype));
}

Node* Norm(Emitter& e) {
  Node* x = SelfAsAsked(e);
  return e.Convert(VectorNorm(e, e.Widen(x), e.Number("ord", 2), e.Get("dim"),
                              e.Bool("keepdim")),
                   x->tensor().dtype);
}

Node* CosineSimilarity(Emitter& e) {
  const DType dtype =
      Promote(e.Tensor("x1")->tensor().dtype, e.Tensor("x2")->tensor().dtype);
  Node* x = e.Convert(e.Tensor("x1"), dtype);
  Node* y = e.Convert(e.Tensor("x2"), dtype);
  // The dim is one of the broadcast shape, where it has to be whole in both.
  const Node* longer = Emitter::Rank(x) < Emitter::Rank(y) ? y : x;
  const int dim = e.Dim("dim", longer, 1) - Emitter::Rank(longer);
  e.Require(e.SizeOf(x, dim) == e.SizeOf(y, dim));
  auto unit = [&](Node* v) {
    Node* norm = e.Convert(
        VectorNorm(e, e.Widen(v), 2, Argument::List({dim}), true), dtype);
    // max(norm, eps), with the gradient of the norm alone.
    Node* lack = e.Call("relu.default",
                        {e.Call("rsub.Scalar", {norm, e.Number("eps", 1e-8)})});
    return e.Div(v, e.Add(norm, e.Call("detach.default", {lack})));
  };
  return e.Sum(e.Mul(unit(x), unit(y)), dim);
}

Node* PairwiseDistance(Emitter& e) {
  Node* difference =
      e.Add(e.Sub(e.Tensor("x1"), e.Tensor("x2")), e.Number("eps", 1e-6));
  return e.Convert(VectorNorm(e, e.Widen(difference), e.Number("p", 2),
                              Argument::List({-1}), e.Bool("keepdim")),
                   difference->tensor().dtype);
}

// x / sqrt(mean(x^2) + eps) * weight
Node* RmsNorm(Emitter& e) {
  Node* x = e.Widen(e.Tensor("input"));
  Arguments dims;
  for (int64_t dim = -std::ssize(e.Sizes("normalized_shape")); dim < 0; ++dim)
    dims.emplace_back(dim);
  e.Require(!dims.empty());
  Node* mean =
      e.Call("mean.dim", {e.Mul(x, x), Argument::List(std::move(dims)), true});
  const double eps =
      e.Number("eps", x->tensor().dtype == DType::kF64
                          ? std::numeric_limits<double>::epsilon()
                          : std::numeric_limits<float>::epsilon());
  Node* y = e.Mul(x, e.Call("rsqrt.default", {e.Add(mean, eps)}));
  if (Node* weight = e.TensorOrNull("weight")) y = e.Mul(y, weight);
  return e.Convert(y, e.Tensor("input")->tensor().dtype);
}

Node* Glu(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x, -1);
  const SymInt size = e.SizeOf(x, dim);
  const Argument half = e.Value(SymInt::Call("FloorDiv", {size, 2}));
  Node* gate = e.Widen(e.Call("slice.Tensor", {x, dim, half}));
  return e.Convert(e.Mul(e.Call("slice.Tensor", {x, dim, 0, half}),
                         e.Call("sigmoid.default", {gate})),
                   x->tensor().dtype);
}

Node* VarianceOf(Emitter& e, Node* x) {
  const Argument correction = e.Int("unbiased", 1);
  return e.Call("var.correction", {x, e.Get("dim")},
                {{"correction", e.GetOr("correction", correction)},
                 {"keepdim", e.Bool("keepdim")}});
}

Node* Variance(Emitter& e) { return VarianceOf(e, e.Tensor("self")); }

// The variance may be beyond float16's range where its root is not.
Node* Deviation(Emitter& e) {
  Node* x = e.Tensor("self");
  return e.Convert(RootOfSquares(e, VarianceOf(e, e.Widen(x))),
                   x->tensor().dtype);
}

// Another name for a pointwise op.
void AddSynonym(CompositeTable& table, absl::string_view overloads,
                const char* op) {
  table.Add(overloads, "self other", [op](Emitter& e) {
    Arguments operands = {e.Get("self")};
    if (e.Has("other")) operands.push_back(e.Get("other"));
    return e.Call(op, std::move(operands));
  });
}

}  // namespace

// relu's gradient selects, where a product with 0 would keep the infinity.
Node* RootOfSquares(Emitter& e, Node* sum) {
  return e.Call("sqrt.default", {e.Call("relu.default", {sum})});
}

Node* VectorNorm(Emitter& e, Node* x, double p, const Argument& dims,
                 bool keepdim) {
  auto reduce = [&](const char* op, Node* terms) {
    return e.Call(op,
                  {terms, dims.is_none() ? Argument::List({}) : dims, keepdim});
  };
  e.Require(IsFloat(x->tensor().dtype));
  if (p == 2) return RootOfSquares(e, reduce("sum.dim_IntList", e.Mul(x, x)));
  if (p == 0) {
    return reduce("sum.dim_IntList",
                  e.Convert(e.Call("ne.Scalar", {x, 0}), x->tensor().dtype));
  }
  Node* size = e.Call("abs.default", {x});
  if (p == 1) return reduce("sum.dim_IntList", size);
  if (std::isinf(p))
    return reduce(p > 0 ? "amax.default" : "amin.default", size);
  // As in RootOfSquares, a power below 1 gets a gradient of 0 at 0.
  auto power = [&](Node* base, double exponent) {
    if (exponent < 1) base = e.Call("relu.default", {base});
    return e.Call("pow.Tensor_Scalar", {base, exponent});
  };
  return power(reduce("sum.dim_IntList", power(size, p)), 1 / p);
}

Node* SafeSoftmax(Emitter& e, Node* x, int dim) {
  Node* is_live =
      e.Call("any.dim", {e.Call("ne.Scalar", {x, -kInfinity}), dim, true});
  return e.Where(is_live, e.Call("_softmax.default", {x, dim, false}), 0);
}

// min(x, 0) - log(1 + exp(-|x|)). At 0, `minimum` gives the gradient of 1/2.
Node* LogSigmoid(Emitter& e, Node* x) {
  Node* wide = e.Widen(x);
  Node* tail = e.Call("exp.default",
                      {e.Call("neg.default", {e.Call("abs.default", {wide})})});
  return e.Convert(
      e.Sub(e.Call("minimum.default",
                   {wide, e.Full(wide->tensor().With(Shape()), 0)}),
            e.Call("log1p.default", {tail})),
      x->tensor().dtype);
}

void AddNormComposites(CompositeTable& table) {
  auto softmax = [](const char* op) {
    return [op](Emitter& e) {
      return e.Call(op, {SelfAsAsked(e), e.Get("dim"), false});
    };
  };
  table.Add("softmax.int special_softmax.default", "self dim dtype",
            softmax("_softmax.default"));
  table.Add("log_softmax.int special_log_softmax.default", "self dim dtype",
            softmax("_log_softmax.default"));
  table.Add("_safe_softmax.default", "self dim dtype", [](Emitter& e) {
    Node* x = SelfAsAsked(e);
    return SafeSoftmax(e, x, e.Dim("dim", x));
  });
  table.Add("rms_norm.default", "input normalized_shape weight eps", RmsNorm);

  table.Add("linalg_vector_norm.default norm.ScalarOpt_dim",
            "self ord dim keepdim dtype", Norm);
  table.Add("linalg_norm.default", "self ord dim keepdim dtype",
            [](Emitter& e) {
              // Over two dims, an order means a norm of matrices.
              e.Require(!e.Has("ord") ||
                        (e.Has("dim") ? std::ssize(e.Sizes("dim"))
                                      : Emitter::Rank(e.Tensor("self"))) == 1);
              return Norm(e);
            });
  table.Add("cosine_similarity.default", "x1 x2 dim eps", CosineSimilarity);
  table.Add("pairwise_distance.default", "x1 x2 p eps keepdim",
            PairwiseDistance);
  table.Add("var.default", "self unbiased", Variance);
  table.Add("std.default", "self unbiased", Deviation);
  table.Add("std.dim", "self dim unbiased keepdim", Deviation);
  table.Add("std.correction", "self dim correction keepdim", Deviation);

  table.Add("log_sigmoid.default", "self",
            [](Emitter& e) { return LogSigmoid(e, e.Tensor("self")); });
  table.Add("glu.default", "self dim", Glu);
  AddSynonym(table, "absolute.default", "abs.default");
  AddSynonym(table, "negative.default", "neg.default");
  AddSynonym(table, "special_expit.default", "sigmoid.default");
  AddSynonym(table, "multiply.Scalar multiply.Tensor", "mul.Tensor");
  AddSynonym(table, "divide.Scalar divide.Tensor", "div.Tensor");
  AddSynonym(table, "subtract.Scalar subtract.Tensor", "sub.Tensor");
}

}  // namespace autochunk
