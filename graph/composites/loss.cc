// Loss functions.

#include <cstdint>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

// As ATen numbers them.
enum Reduction : int64_t { kNone = 0, kMean = 1, kSum = 2 };

Node* Reduced(Emitter& e, Node* losses) {
  const int64_t reduction = e.Int("reduction", kMean);
  if (reduction != kNone)
    losses =
        e.Call(reduction == kSum ? "sum.default" : "mean.default", {losses});
  return losses;
}

// The dim of the classes: [C], [N, C] or [N, C, ...].
int ClassDim(const Node* scores) { return Emitter::Rank(scores) < 2 ? 0 : 1; }

// `x` times the weight of each class, if there are weights.
Node* ByClass(Emitter& e, Node* x) {
  Node* weight = e.TensorOrNull("weight");
  if (weight == nullptr || e.failed()) return x;
  Shape along(std::max(Emitter::Rank(x) - ClassDim(x), 1), 1);
  along[0] = weight->tensor().numel();
  return e.Mul(x, e.Reshape(weight, along));
}

class Labels {
 public:
  Labels(Emitter& e, Node* scores) : e_(e), dim_(ClassDim(scores)) {
    Node* target = e.Convert(e.Tensor("target"), DType::kI64);
    counts_ = e.Call("ne.Scalar", {target, e.GetOr("ignore_index", -100)});
    safe_ = e.Where(counts_, target, 0);
    if (Node* weight = e.TensorOrNull("weight"))
      weights_ = e.Call("index.Tensor", {weight, Argument::List({safe_})});
  }

  Node* index() const { return e_.Unsqueeze(safe_, dim_); }
  Node* Weighted(Node* x) const {
    return weights_ == nullptr ? x : e_.Mul(x, weights_);
  }
  // Zero where the label is ignored.
  Node* Masked(Node* x) const { return e_.Where(counts_, x, 0); }

  // The weighted score of each label.
  Node* Pick(Node* scores) const {
    Node* picked = e_.Call("gather.default", {scores, dim_, index()});
    return Weighted(e_.Widen(e_.Call("squeeze.dim", {picked, dim_})));
  }

  Node* TotalWeight(DType dtype) const {
    Node* each = weights_ == nullptr ? counts_ : e_.Widen(Masked(weights_));
    return e_.Convert(e_.Call("sum.default", {each}), dtype);
  }

  // The loss, from the log-likelihood of each label.
  Node* Loss(Node* likelihoods, DType dtype) const {
    Node* loss = Masked(e_.Call("neg.default", {likelihoods}));
    const int64_t reduction = e_.Int("reduction", kMean);
    if (reduction != kNone) loss = e_.Call("sum.default", {loss});
    if (reduction == kMean)
      loss = e_.Div(loss, TotalWeight(loss->tensor().dtype));
    if (reduction == kNone) loss = e_.Contiguous(loss);
    return e_.Convert(loss, dtype);
  }

 private:
  Emitter& e_;
  int dim_;
  Node* counts_;
  Node* safe_;
  Node* weights_ = nullptr;
};

Node* NllLoss(Emitter& e) {
  Node* scores = e.Tensor("self");
  const Labels labels(e, scores);
  return labels.Loss(labels.Pick(scores), scores->tensor().dtype);
}

Node* NllLossForward(Emitter& e) {
  Node* scores = e.Tensor("self");
  const TensorType& type = scores->tensor();
  const Labels labels(e, scores);
  const bool has_total = e.Int("reduction", kMean) != kNone || type.rank() == 1;
  return e.Results({labels.Loss(labels.Pick(scores), type.dtype),
                    has_total ? labels.TotalWeight(type.dtype)
                              : e.Full(type.With(Shape()), 0)});
}

// It needs only the shape of `self`.
Node* NllLossBackward(Emitter& e) {
  Node* scores = e.Tensor("self");
  const Labels labels(e, scores);
  Node* gradient = e.Tensor("grad_output");
  if (e.Int("reduction", kMean) == kMean)
    gradient = e.Div(gradient, e.Tensor("total_weight"));
  Node* each =
      labels.Masked(labels.Weighted(e.Call("neg.default", {gradient})));
  const int dim = ClassDim(scores);
  return e.Call("scatter.src", {e.Full(scores->tensor(), 0), dim,
                                labels.index(), e.Unsqueeze(each, dim)});
}

// With smoothing s, a share s of each target is spread evenly over the classes.
Node* CrossEntropy(Emitter& e) {
  Node* logits = e.Tensor("self");
  Node* target = e.Tensor("target");
  const int dim = ClassDim(logits);
  const double smoothing = e.Number("label_smoothing", 0);
  const SymInt classes = e.SizeOf(logits, dim);
  Node* scores = e.Call("_log_softmax.default", {logits, dim, false});
  auto smoothed = [&](Node* sharp) {
    if (smoothing == 0) return sharp;
    Node* even =
        e.Div(e.Sum(e.Widen(ByClass(e, scores)), dim), e.Value(classes));
    return e.Add(e.Mul(sharp, 1 - smoothing), e.Mul(even, smoothing));
  };
  if (IsFloat(target->tensor().dtype)) {
    Node* terms = ByClass(e, e.Mul(scores, target));
    Node* losses =
        e.Call("neg.default", {smoothed(e.Sum(e.Widen(terms), dim))});
    return e.Convert(Reduced(e, losses), terms->tensor().dtype);
  }
  const Labels labels(e, scores);
  return labels.Loss(smoothed(labels.Pick(scores)), logits->tensor().dtype);
}

Node* KlDivergence(Emitter& e) {
  Node* x = e.Tensor("self");
  Node* target = e.Tensor("target");
  if (e.Bool("log_target"))
    return Reduced(e, e.Mul(e.Call("exp.default", {target}), e.Sub(target, x)));
  return Reduced(
      e, e.Sub(e.Call("xlogy.Tensor", {target, target}), e.Mul(target, x)));
}

// (1 - t) x + (1 + (w - 1) t) log(1 + exp(-x)), with w the weight of positives.
Node* BinaryCrossEntropy(Emitter& e) {
  Node* x = e.Tensor("self");
  Node* target = e.Tensor("target");
  Node* tail = e.Call("neg.default", {LogSigmoid(e, x)});
  if (Node* positive = e.TensorOrNull("pos_weight"))
    tail = e.Mul(tail, e.Add(e.Mul(e.Sub(positive, 1), target), 1));
  Node* losses = e.Add(e.Mul(e.Call("rsub.Scalar", {target, 1}), x), tail);
  if (Node* weight = e.TensorOrNull("weight")) losses = e.Mul(losses, weight);
  return Reduced(e, losses);
}

Node* Error(Emitter& e) { return e.Sub(e.Tensor("self"), e.Tensor("target")); }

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
  table.Add("l1_loss.default", "self target reduction", [](Emitter& e) {
    return Reduced(e, e.Call("abs.default", {Error(e)}));
  });
  table.Add("mse_loss.default", "self target reduction", [](Emitter& e) {
    Node* error = Error(e);
    return Reduced(e, e.Mul(error, error));
  });
}

}  // namespace autochunk
