// The functions of torch.nn's layers that are another name for a kernel.

#include <algorithm>

#include "graph/composites/table.h"

namespace autochunk {
namespace {

Node* First(Formula& f, Node* tuple) {
  return f.Call("operator.getitem", {tuple, 0});
}

// A setting for each of `count` dims, from a list that may give one for all.
Argument PerDim(Formula& f, absl::string_view name, int count,
                int64_t fallback) {
  Argument given = f.GetOr(name, fallback);
  if (given.is_sequence() && given.items().size() != 1) return given;
  return Argument::List(
      Arguments(count, given.is_sequence() ? given.items()[0] : given));
}

Node* Convolution(Formula& f) {
  const int dims = std::max(Formula::Rank(f.Tensor("weight")) - 2, 0);
  return f.Call("convolution.default",
                {f.Get("input"), f.Get("weight"), f.Get("bias"),
                 PerDim(f, "stride", dims, 1), PerDim(f, "padding", dims, 0),
                 PerDim(f, "dilation", dims, 1), false,
                 Argument::List(Arguments(dims, 0)), f.GetOr("groups", 1)});
}

Node* MaxPool(Formula& f) {
  return First(f, f.Call("max_pool2d_with_indices.default",
                         {f.Get("self"), f.Get("kernel_size"),
                          f.GetOr("stride", Argument::List({})),
                          PerDim(f, "padding", 2, 0),
                          PerDim(f, "dilation", 2, 1), f.Bool("ceil_mode")}));
}

Node* LayerNorm(Formula& f) {
  return First(
      f, f.Call("native_layer_norm.default",
                {f.Get("input"), f.Get("normalized_shape"), f.Get("weight"),
                 f.Get("bias"), f.Number("eps", 1e-5)}));
}

Node* GroupNorm(Formula& f) {
  Node* x = f.Tensor("input");
  // The kernel takes the elements as they lie.
  if (!f.Require(Formula::Rank(x) >= 2 && IsDeclaredContiguous(x->tensor())))
    return x;
  const SymInt places = Product(absl::MakeSpan(x->shape()).subspan(2));
  return First(
      f, f.Call("native_group_norm.default",
                {x, f.Get("weight"), f.Get("bias"), f.Value(x->shape()[0]),
                 f.Value(x->shape()[1]), f.Value(places), f.Get("num_groups"),
                 f.Number("eps", 1e-5)}));
}

// In evaluation: x * scale + shift, with one of each for a channel.
Node* BatchNorm(Formula& f) {
  Node* x = f.Tensor("input");
  if (!f.Require(!f.Bool("training") && Formula::Rank(x) >= 2)) return x;
  Node* scale =
      f.Call("rsqrt.default",
             {f.Add(f.Widen(f.Tensor("running_var")), f.Number("eps", 1e-5))});
  if (Node* weight = f.TensorOrNull("weight")) scale = f.Mul(scale, weight);
  Node* shift = f.Call("neg.default", {f.Mul(scale, f.Tensor("running_mean"))});
  if (Node* bias = f.TensorOrNull("bias")) shift = f.Add(shift, bias);
  Shape channels(Formula::Rank(x) - 1, 1);
  channels[0] = x->shape()[1];
  Node* scaled = f.Mul(x, f.Reshape(scale, channels));
  return f.Convert(f.Add(scaled, f.Reshape(shift, channels)),
                   x->tensor().dtype);
}

}  // namespace

void AddLayerComposites(CompositeTable& table) {
  table.Add("conv1d.default conv2d.default conv3d.default",
            "input weight bias stride padding dilation groups", Convolution);
  table.Add("max_pool2d.default",
            "self kernel_size stride padding dilation ceil_mode", MaxPool);
  table.Add("adaptive_avg_pool2d.default", "self output_size", [](Formula& f) {
    return f.Call("_adaptive_avg_pool2d.default",
                  {f.Get("self"), f.Get("output_size")});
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
