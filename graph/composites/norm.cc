// Composites that normalise, measure or squash.

#include <cmath>
#include <limits>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Node* SelfAsAsked(Formula& f) {
  Node* x = f.Tensor("self");
  return f.Convert(x, f.DTypeOr("dtype", x->tensor().dtype));
}

Node* Norm(Formula& f) {
  Node* x = SelfAsAsked(f);
  return f.Convert(VectorNorm(f, f.Widen(x), f.Number("ord", 2), f.Get("dim"),
                              f.Bool("keepdim")),
                   x->tensor().dtype);
}

Node* CosineSimilarity(Formula& f) {
  const DType dtype =
      Promote(f.Tensor("x1")->tensor().dtype, f.Tensor("x2")->tensor().dtype);
  Node* x = f.Convert(f.Tensor("x1"), dtype);
  Node* y = f.Convert(f.Tensor("x2"), dtype);
  // The dim is one of the broadcast shape, where it has to be whole in both.
  const Node* longer = Formula::Rank(x) < Formula::Rank(y) ? y : x;
  const int dim = f.Dim("dim", longer, 1) - Formula::Rank(longer);
  f.Require(f.SizeOf(x, dim) == f.SizeOf(y, dim));
  auto unit = [&](Node* v) {
    Node* norm = f.Convert(
        VectorNorm(f, f.Widen(v), 2, Argument::List({dim}), true), dtype);
    // max(norm, eps), with the gradient of the norm alone.
    Node* lack = f.Call("relu.default",
                        {f.Call("rsub.Scalar", {norm, f.Number("eps", 1e-8)})});
    return f.Div(v, f.Add(norm, f.Call("detach.default", {lack})));
  };
  return f.Sum(f.Mul(unit(x), unit(y)), dim);
}

Node* PairwiseDistance(Formula& f) {
  Node* difference =
      f.Add(f.Sub(f.Tensor("x1"), f.Tensor("x2")), f.Number("eps", 1e-6));
  return f.Convert(VectorNorm(f, f.Widen(difference), f.Number("p", 2),
                              Argument::List({-1}), f.Bool("keepdim")),
                   difference->tensor().dtype);
}

// x / sqrt(mean(x^2) + eps) * weight
Node* RmsNorm(Formula& f) {
  Node* x = f.Widen(f.Tensor("input"));
  Arguments dims;
  for (int64_t dim = -std::ssize(f.Sizes("normalized_shape")); dim < 0; ++dim)
    dims.emplace_back(dim);
  f.Require(!dims.empty());
  Node* mean =
      f.Call("mean.dim", {f.Mul(x, x), Argument::List(std::move(dims)), true});
  const double eps =
      f.Number("eps", x->tensor().dtype == DType::kF64
                          ? std::numeric_limits<double>::epsilon()
                          : std::numeric_limits<float>::epsilon());
  Node* y = f.Mul(x, f.Call("rsqrt.default", {f.Add(mean, eps)}));
  if (Node* weight = f.TensorOrNull("weight")) y = f.Mul(y, weight);
  return f.Convert(y, f.Tensor("input")->tensor().dtype);
}

Node* Glu(Formula& f) {
  Node* x = f.Tensor("self");
  const int dim = f.Dim("dim", x, -1);
  const SymInt size = f.SizeOf(x, dim);
  const Argument half = f.Value(SymInt::Call("FloorDiv", {size, 2}));
  Node* gate = f.Widen(f.Call("slice.Tensor", {x, dim, half}));
  return f.Convert(f.Mul(f.Call("slice.Tensor", {x, dim, 0, half}),
                         f.Call("sigmoid.default", {gate})),
                   x->tensor().dtype);
}

Node* VarianceOf(Formula& f, Node* x) {
  const Argument correction = f.Int("unbiased", 1);
  return f.Call("var.correction", {x, f.Get("dim")},
                {{"correction", f.GetOr("correction", correction)},
                 {"keepdim", f.Bool("keepdim")}});
}

Node* Variance(Formula& f) { return VarianceOf(f, f.Tensor("self")); }

// The variance may be beyond float16's range where its root is not.
Node* Deviation(Formula& f) {
  Node* x = f.Tensor("self");
  return f.Convert(RootOfSquares(f, VarianceOf(f, f.Widen(x))),
                   x->tensor().dtype);
}

// Another name for a pointwise op.
void AddSynonym(CompositeTable& table, absl::string_view overloads,
                const char* op) {
  table.Add(overloads, "self other", [op](Formula& f) {
    Arguments operands = {f.Get("self")};
    if (f.Has("other")) operands.push_back(f.Get("other"));
    return f.Call(op, std::move(operands));
  });
}

}  // namespace

// relu's gradient selects, where a product with 0 would keep the infinity.
Node* RootOfSquares(Formula& f, Node* sum) {
  return f.Call("sqrt.default", {f.Call("relu.default", {sum})});
}

Node* VectorNorm(Formula& f, Node* x, double p, const Argument& dims,
                 bool keepdim) {
  auto reduce = [&](const char* op, Node* terms) {
    return f.Call(op,
                  {terms, dims.is_none() ? Argument::List({}) : dims, keepdim});
  };
  f.Require(IsFloat(x->tensor().dtype));
  if (p == 2) return RootOfSquares(f, reduce("sum.dim_IntList", f.Mul(x, x)));
  if (p == 0) {
    return reduce("sum.dim_IntList",
                  f.Convert(f.Call("ne.Scalar", {x, 0}), x->tensor().dtype));
  }
  Node* size = f.Call("abs.default", {x});
  if (p == 1) return reduce("sum.dim_IntList", size);
  if (std::isinf(p))
    return reduce(p > 0 ? "amax.default" : "amin.default", size);
  // As in RootOfSquares, a power below 1 gets a gradient of 0 at 0.
  auto power = [&](Node* base, double exponent) {
    if (exponent < 1) base = f.Call("relu.default", {base});
    return f.Call("pow.Tensor_Scalar", {base, exponent});
  };
  return power(reduce("sum.dim_IntList", power(size, p)), 1 / p);
}

Node* SafeSoftmax(Formula& f, Node* x, int dim) {
  Node* is_live =
      f.Call("any.dim", {f.Call("ne.Scalar", {x, -kInfinity}), dim, true});
  return f.Where(is_live, f.Call("_softmax.default", {x, dim, false}), 0);
}

// min(x, 0) - log(1 + exp(-|x|)). At 0, `minimum` gives the gradient of 1/2.
Node* LogSigmoid(Formula& f, Node* x) {
  Node* wide = f.Widen(x);
  Node* tail = f.Call("exp.default",
                      {f.Call("neg.default", {f.Call("abs.default", {wide})})});
  return f.Convert(
      f.Sub(f.Call("minimum.default",
                   {wide, f.Full(wide->tensor().With(Shape()), 0)}),
            f.Call("log1p.default", {tail})),
      x->tensor().dtype);
}

void AddNormComposites(CompositeTable& table) {
  auto softmax = [](const char* op) {
    return [op](Formula& f) {
      return f.Call(op, {SelfAsAsked(f), f.Get("dim"), false});
    };
  };
  table.Add("softmax.int special_softmax.default", "self dim dtype",
            softmax("_softmax.default"));
  table.Add("log_softmax.int special_log_softmax.default", "self dim dtype",
            softmax("_log_softmax.default"));
  table.Add("_safe_softmax.default", "self dim dtype", [](Formula& f) {
    Node* x = SelfAsAsked(f);
    return SafeSoftmax(f, x, f.Dim("dim", x));
  });
  table.Add("rms_norm.default", "input normalized_shape weight eps", RmsNorm);

  table.Add("linalg_vector_norm.default norm.ScalarOpt_dim",
            "self ord dim keepdim dtype", Norm);
  table.Add("linalg_norm.default", "self ord dim keepdim dtype",
            [](Formula& f) {
              // Over two dims, an order means a norm of matrices.
              f.Require(!f.Has("ord") ||
                        (f.Has("dim") ? std::ssize(f.Sizes("dim"))
                                      : Formula::Rank(f.Tensor("self"))) == 1);
              return Norm(f);
            });
  table.Add("cosine_similarity.default", "x1 x2 dim eps", CosineSimilarity);
  table.Add("pairwise_distance.default", "x1 x2 p eps keepdim",
            PairwiseDistance);
  table.Add("var.default", "self unbiased", Variance);
  table.Add("std.default", "self unbiased", Deviation);
  table.Add("std.dim", "self dim unbiased keepdim", Deviation);
  table.Add("std.correction", "self dim correction keepdim", Deviation);

  table.Add("log_sigmoid.default", "self",
            [](Formula& f) { return LogSigmoid(f, f.Tensor("self")); });
  table.Add("glu.default", "self dim", Glu);
  AddSynonym(table, "absolute.default", "abs.default");
  AddSynonym(table, "negative.default", "neg.default");
  AddSynonym(table, "special_expit.default", "sigmoid.default");
  AddSynonym(table, "multiply.Scalar multiply.Tensor", "mul.Tensor");
  AddSynonym(table, "divide.Scalar divide.Tensor", "div.Tensor");
  AddSynonym(table, "subtract.Scalar subtract.Tensor", "sub.Tensor");
}

}  // namespace autochunk
