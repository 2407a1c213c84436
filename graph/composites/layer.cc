// The functions of torch.nn's layers that are another name for a kernel.

#include <algorithm>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

Node* First(Emitter& e, Node* tuple) {
  return e.Call("operator.getitem", {tuple, 0});
}

// A setting for each of `count` dims, from a list that may give one for all.
Argument PerDim(Emitter& e, absl::string_view name, int count,
                int64_t fallback) {
  Argument given = e.GetOr(name, fallback);
  if (given.is_sequence() && given.items().size() != 1) return given;
  return Argument::List(
      Arguments(count, given.is_sequence() ? given.items()[0] : given));
}

Node* Convolution(Emitter& e) {
  const int dims = std::max(Emitter::Rank(e.Tensor("weight")) - 2, 0);
  return e.Call("convolution.default",
                {e.Get("input"), e.Get("weight"), e.Get("bias"),
                 PerDim(e, "stride", dims, 1), PerDim(e, "padding", dims, 0),
                 PerDim(e, "dilation", dims, 1), false,
                 Argument::List(Arguments(dims, 0)), e.GetOr("groups", 1)});
}

Node* MaxPool(Emitter& e) {
  return First(e, e.Call("max_pool2d_with_indices.default",
                         {e.Get("self"), e.Get("kernel_size"),
                          e.GetOr("stride", Argument::List({})),
                          PerDim(e, "padding", 2, 0),
                          PerDim(e, "dilation", 2, 1), e.Bool("ceil_mode")}));
}

Node* LayerNorm(Emitter& e) {
  return First(
      e, e.Call("native_layer_norm.default",
                {e.Get("input"), e.Get("normalized_shape"), e.Get("weight"),
                 e.Get("bias"), e.Number("eps", 1e-5)}));
}

Node* GroupNorm(Emitter& e) {
  Node* x = e.Tensor("input");
  // The kernel takes the elements as they lie.
  if (!e.Require(Emitter::Rank(x) >= 2 && IsDeclaredContiguous(x->tensor())))
    return x;
  const SymInt places = Product(absl::MakeSpan(x->shape()).subspan(2));
  return First(
      e, e.Call("native_group_norm.default",
                {x, e.Get("weight"), e.Get("bias"), e.Value(x->shape()[0]),
                 e.Value(x->shape()[1]), e.Value(places), e.Get("num_groups"),
                 e.Number("eps", 1e-5)}));
}

// In evaluation: x * scale + shift, with one of each for a channel.
Node* BatchNorm(Emitter& e) {
  Node* x = e.Tensor("input");
  if (!e.Require(!e.Bool("training") && Emitter::Rank(x) >= 2)) return x;
  Node* scale =
      e.Call("rsqrt.default",
             {e.Add(e.Widen(e.Tensor("running_var")), e.Number("eps", 1e-5))});
  if (Node* weight = e.TensorOrNull("weight")) scale = e.Mul(scale, weight);
  Node* shift = e.Call("neg.default", {e.Mul(scale, e.Tensor("running_mean"))});
  if (Node* bias = e.TensorOrNull("bias")) shift = e.Add(shift, bias);
  Shape channels(Emitter::Rank(x) - 1, 1);
  channels[0] = x->shape()[1];
  Node* scaled = e.Mul(x, e.Reshape(scale, channels));
  return e.Convert(e.Add(scaled, e.Reshape(shift, channels)),
                   x->tensor().dtype);
}

}  // namespace

void AddLayerComposites(CompositeTable& table) {
  table.Add("conv1d.default conv2d.default conv3d.default",
            "input weight bias stride padding dilation groups", Convolution);
  table.Add("max_pool2d.default",
            "self kernel_size stride padding dilation ceil_mode", MaxPool);
  table.Add("adaptive_avg_pool2d.default", "self output_size", [](Emitter& e) {
    return e.Call("_adaptive_avg_pool2d.default",
                  {e.Get("self"), e.Get("output_size")});
  });
  table.Add("layer_norm.default",
            "input normalized_shape weight bias eps cudnn_enable", LayerNorm);
  table.Add("group_norm.default",
            "input num_groups weight bias eps cudnn_enabled", GroupNorm);
  table.Add("batch_norm.default",
            "input weight bias running_mean running_var training momentum eps "
            "cudnn_enabled",
            BatchNorm);
}

}  // namespace autochunk
