// Loss functions.

#include <cstdint>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

// As ATen numbers them.
enum Reduction : int64_t { kNone = 0, kMean = 1, kSum = 2 };

Node* Reduced(Formula& f, Node* losses) {
  const int64_t reduction = f.Int("reduction", kMean);
  if (reduction != kNone)
    losses =
        f.Call(reduction == kSum ? "sum.default" : "mean.default", {losses});
  return losses;
}

// The dim of the classes: [C], [N, C] or [N, C, ...].
int ClassDim(const Node* scores) { return Formula::Rank(scores) < 2 ? 0 : 1; }

// `x` times the weight of each class, if there are weights.
Node* ByClass(Formula& f, Node* x) {
  Node* weight = f.TensorOrNull("weight");
  if (weight == nullptr || f.failed()) return x;
  Shape along(std::max(Formula::Rank(x) - ClassDim(x), 1), 1);
  along[0] = weight->tensor().numel();
  return f.Mul(x, f.Reshape(weight, along));
}

class Labels {
 public:
  Labels(Formula& f, Node* scores) : f_(f), dim_(ClassDim(scores)) {
    Node* target = f.Convert(f.Tensor("target"), DType::kI64);
    counts_ = f.Call("ne.Scalar", {target, f.GetOr("ignore_index", -100)});
    safe_ = f.Where(counts_, target, 0);
    if (Node* weight = f.TensorOrNull("weight"))
      weights_ = f.Call("index.Tensor", {weight, Argument::List({safe_})});
  }

  Node* index() const { return f_.Unsqueeze(safe_, dim_); }
  Node* Weighted(Node* x) const {
    return weights_ == nullptr ? x : f_.Mul(x, weights_);
  }
  // Zero where the label is ignored.
  Node* Masked(Node* x) const { return f_.Where(counts_, x, 0); }

  // The weighted score of each label.
  Node* Pick(Node* scores) const {
    Node* picked = f_.Call("gather.default", {scores, dim_, index()});
    return Weighted(f_.Widen(f_.Call("squeeze.dim", {picked, dim_})));
  }

  Node* TotalWeight(DType dtype) const {
    Node* each = weights_ == nullptr ? counts_ : f_.Widen(Masked(weights_));
    return f_.Convert(f_.Call("sum.default", {each}), dtype);
  }

  // The loss, from the log-likelihood of each label.
  Node* Loss(Node* likelihoods, DType dtype) const {
    Node* loss = Masked(f_.Call("neg.default", {likelihoods}));
    const int64_t reduction = f_.Int("reduction", kMean);
    if (reduction != kNone) loss = f_.Call("sum.default", {loss});
    if (reduction == kMean)
      loss = f_.Div(loss, TotalWeight(loss->tensor().dtype));
    if (reduction == kNone) loss = f_.Contiguous(loss);
    return f_.Convert(loss, dtype);
  }

 private:
  Formula& f_;
  int dim_;
  Node* counts_;
  Node* safe_;
  Node* weights_ = nullptr;
};

Node* NllLoss(Formula& f) {
  Node* scores = f.Tensor("self");
  const Labels labels(f, scores);
  return labels.Loss(labels.Pick(scores), scores->tensor().dtype);
}

Node* NllLossForward(Formula& f) {
  Node* scores = f.Tensor("self");
  const TensorType& type = scores->tensor();
  const Labels labels(f, scores);
  const bool has_total = f.Int("reduction", kMean) != kNone || type.rank() == 1;
  return f.Results({labels.Loss(labels.Pick(scores), type.dtype),
                    has_total ? labels.TotalWeight(type.dtype)
                              : f.Full(type.With(Shape()), 0)});
}

// It needs only the shape of `self`.
Node* NllLossBackward(Formula& f) {
  Node* scores = f.Tensor("self");
  const Labels labels(f, scores);
  Node* gradient = f.Tensor("grad_output");
  if (f.Int("reduction", kMean) == kMean)
    gradient = f.Div(gradient, f.Tensor("total_weight"));
  Node* each =
      labels.Masked(labels.Weighted(f.Call("neg.default", {gradient})));
  const int dim = ClassDim(scores);
  return f.Call("scatter.src", {f.Full(scores->tensor(), 0), dim,
                                labels.index(), f.Unsqueeze(each, dim)});
}

// With smoothing s, a share s of each target is spread evenly over the classes.
Node* CrossEntropy(Formula& f) {
  Node* logits = f.Tensor("self");
  Node* target = f.Tensor("target");
  const int dim = ClassDim(logits);
  const double smoothing = f.Number("label_smoothing", 0);
  const SymInt classes = f.SizeOf(logits, dim);
  Node* scores = f.Call("_log_softmax.default", {logits, dim, false});
  auto smoothed = [&](Node* sharp) {
    if (smoothing == 0) return sharp;
    Node* even =
        f.Div(f.Sum(f.Widen(ByClass(f, scores)), dim), f.Value(classes));
    return f.Add(f.Mul(sharp, 1 - smoothing), f.Mul(even, smoothing));
  };
  if (IsFloat(target->tensor().dtype)) {
    Node* terms = ByClass(f, f.Mul(scores, target));
    Node* losses =
        f.Call("neg.default", {smoothed(f.Sum(f.Widen(terms), dim))});
    return f.Convert(Reduced(f, losses), terms->tensor().dtype);
  }
  const Labels labels(f, scores);
  return labels.Loss(smoothed(labels.Pick(scores)), logits->tensor().dtype);
}

Node* KlDivergence(Formula& f) {
  Node* x = f.Tensor("self");
  Node* target = f.Tensor("target");
  if (f.Bool("log_target"))
    return Reduced(f, f.Mul(f.Call("exp.default", {target}), f.Sub(target, x)));
  return Reduced(
      f, f.Sub(f.Call("xlogy.Tensor", {target, target}), f.Mul(target, x)));
}

// (1 - t) x + (1 + (w - 1) t) log(1 + exp(-x)), with w the weight of positives.
Node* BinaryCrossEntropy(Formula& f) {
  Node* x = f.Tensor("self");
  Node* target = f.Tensor("target");
  Node* tail = f.Call("neg.default", {LogSigmoid(f, x)});
  if (Node* positive = f.TensorOrNull("pos_weight"))
    tail = f.Mul(tail, f.Add(f.Mul(f.Sub(positive, 1), target), 1));
  Node* losses = f.Add(f.Mul(f.Call("rsub.Scalar", {target, 1}), x), tail);
  if (Node* weight = f.TensorOrNull("weight")) losses = f.Mul(losses, weight);
  return Reduced(f, losses);
}

Node* Error(Formula& f) { return f.Sub(f.Tensor("self"), f.Tensor("target")); }

}  // namespace

void AddLossComposites(CompositeTable& table) {
  constexpr absl::string_view kLabelled =
      "self target weight reduction ignore_index label_smoothing";
  table.Add("cross_entropy_loss.default", kLabelled, CrossEntropy);
  table.Add("nll_loss.default nll_loss2d.default nll_loss_nd.default",
            kLabelled, NllLoss);
  table.Add("nll_loss2d_forward.default nll_loss_forward.default", kLabelled,
            NllLossForward);
  table.Add(
      "nll_loss2d_backward.default nll_loss_backward.default",
      "grad_output self target weight reduction ignore_index total_weight",
      NllLossBackward);
  table.Add("kl_div.default", "self target reduction log_target", KlDivergence);
  table.Add("binary_cross_entropy_with_logits.default",
            "self target weight pos_weight reduction", BinaryCrossEntropy);
  table.Add("l1_loss.default", "self target reduction", [](Formula& f) {
    return Reduced(f, f.Call("abs.default", {Error(f)}));
  });
  table.Add("mse_loss.default", "self target reduction", [](Formula& f) {
    Node* error = Error(f);
    return Reduced(f, f.Mul(error, error));
  });
}

}  // namespace autochunk
