// Composites that rearrange, cast or join tensors, or do nothing.

#include <algorithm>
#include <numeric>

#include "graph/bounds.h"
#include "graph/composites/table.h"
#include "graph/device.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

// More pieces than this are left to `unbind`.
constexpr int64_t kMaxSpelledPieces = 1 << 10;

std::vector<int> Identity(const Node* x) {
  std::vector<int> order(Emitter::Rank(x));
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Node* Flatten(Emitter& e) {
  Node* x = e.Tensor("self");
  if (Emitter::Rank(x) == 0) return e.Reshape(x, {1});
  const int first = e.Dim("start_dim", x);
  const int last = e.Dim("end_dim", x, -1);
  if (!e.Require(first <= last)) return x;
  Shape shape = x->shape();
  shape[first] =
      Product(absl::MakeSpan(x->shape()).subspan(first, last - first + 1));
  shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
  return e.Reshape(x, shape);
}

Node* Unflatten(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x);
  const Shape parts = e.Sizes("sizes");
  if (e.failed()) return x;
  Shape shape = x->shape();
  shape.insert(shape.erase(shape.begin() + dim), parts.begin(), parts.end());
  return e.Reshape(x, shape);
}

Node* MoveDim(Emitter& e) {
  Node* x = e.Tensor("self");
  const int from = e.Dim("source", x);
  const int to = e.Dim("destination", x);
  if (e.failed()) return x;
  std::vector<int> order = Identity(x);
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return e.Permute(x, order);
}

Node* Narrow(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x);
  const SymInt start =
      Bounds({}, x->shape()).FromFront(e.Size("start"), e.SizeOf(x, dim));
  return e.Call("slice.Tensor",
                {x, dim, e.Value(start), e.Value(start + e.Size("length"))});
}

Node* Chunk(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x);
  const int64_t count = e.Int("chunks");
  if (!e.Require(count > 0)) return x;
  const SymInt size =
      SymInt::Call("FloorDiv", {e.SizeOf(x, dim) + (count - 1), count});
  return e.Call("split.Tensor", {x, e.Value(size), dim});
}

Node* Unbind(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x);
  const SymInt count = e.SizeOf(x, dim);
  if (!e.Require(count.is_constant() && count.value() <= kMaxSpelledPieces))
    return x;
  std::vector<Node*> pieces;
  for (int64_t i = 0; i < count.value(); ++i)
    pieces.push_back(e.Call("select.int", {x, dim, i}));
  return e.Results(std::move(pieces));
}

Node* BroadcastTensors(Emitter& e) {
  std::vector<Node*> tensors = e.Tensors("tensors");
  Shape shape;
  for (const Node* tensor : tensors) {
    const absl::StatusOr<Shape> both = Broadcast(shape, tensor->shape());
    if (e.Require(both.ok())) shape = *both;
  }
  for (Node*& tensor : tensors) tensor = e.Expand(tensor, shape);
  return e.Results(std::move(tensors));
}

Node* Stack(Emitter& e) {
  const Argument dim = e.GetOr("dim", 0);
  Arguments parts;
  for (Node* part : e.Tensors("tensors"))
    parts.emplace_back(e.Call("unsqueeze.default", {part, dim}));
  return e.Call("cat.default", {Argument::List(std::move(parts)), dim});
}

Node* RepeatInterleave(Emitter& e) {
  Node* x = e.Tensor("self");
  if (!e.Has("dim")) x = e.Reshape(x, {x->tensor().numel()});
  const int dim = e.Dim("dim", x);
  const SymInt repeats = e.Size("repeats");
  if (e.failed()) return x;
  Shape spread = x->shape();
  spread.insert(spread.begin() + dim + 1, repeats);
  Shape shape = x->shape();
  shape[dim] = shape[dim] * repeats;
  return e.Reshape(e.Contiguous(e.Expand(e.Unsqueeze(x, dim + 1), spread)),
                   shape);
}

Node* Diff(Emitter& e) {
  Node* x = e.Tensor("self");
  const int dim = e.Dim("dim", x, -1);
  e.Require(e.Int("n", 1) == 1);
  Arguments parts = {e.Get("prepend"), x, e.Get("append")};
  std::erase_if(parts, std::mem_fn(&Argument::is_none));
  if (parts.size() > 1) x = e.Call("cat.default", {Argument::List(parts), dim});
  return e.Call(x->tensor().dtype == DType::kBool ? "ne.Tensor" : "sub.Tensor",
                {e.Call("slice.Tensor", {x, dim, 1}),
                 e.Call("slice.Tensor", {x, dim, 0, -1})});
}

bool IsOneOf(const Argument& argument, absl::string_view constant) {
  return argument.is_none() || argument.ToString() == constant;
}

// Whether the call, as far as it says, leaves `x` on its device and strided.
bool StaysPut(Emitter& e, const Node* x) {
  if (!IsOneOf(e.Get("layout"), "torch.strided")) return false;
  if (!e.Has("device")) return true;
  const std::string& from = x->tensor().device;
  const std::string to = DeviceName(e.Get("device"));
  // Text without devices would hide a move.
  if (from.empty()) return false;
  const bool is_declared =
      e.declared() != nullptr && !e.declared()->device.empty();
  return from == (is_declared ? e.declared()->device : to);
}

Node* Cast(Emitter& e, DType dtype, bool copies) {
  Node* x = e.Tensor("self");
  e.Require(StaysPut(e, x) && !e.Bool("pin_memory") &&
            IsOneOf(e.Get("memory_format"), "torch.preserve_format"));
  return copies && dtype == x->tensor().dtype ? e.Call("clone.default", {x})
                                              : e.Convert(x, dtype);
}

Node* To(Emitter& e) {
  return Cast(e, e.DTypeOr("dtype", e.Tensor("self")->tensor().dtype),
              e.Bool("copy"));
}

Node* ToOther(Emitter& e) {
  const TensorType& other = e.Tensor("other")->tensor();
  e.Require(other.device == e.Tensor("self")->tensor().device);
  return Cast(e, other.dtype, e.Bool("copy"));
}

// Export puts one in front of each cast. It reads no element, but as a call it
// would keep its operand whole. Where the types prove it, it can go.
Node* AssertMetadata(Emitter& e) {
  const TensorType& type = e.Tensor("a")->tensor();
  e.Require(e.DTypeOr("dtype", type.dtype) == type.dtype && !e.Has("stride") &&
            (!e.Has("size") || e.Sizes("size") == type.shape) &&
            IsOneOf(e.Get("layout"), "torch.strided") &&
            (!e.Has("device") || type.device.empty() ||
             DeviceName(e.Get("device")) == type.device));
  return nullptr;
}

Node* ZerosOfInput(Emitter& e) {
  return e.Full(e.Tensor("grad_output")->tensor().With(e.Sizes("input_sizes")),
                0);
}

}  // namespace

void AddViewComposites(CompositeTable& table) {
  table.Add("flatten.using_ints", "self start_dim end_dim", Flatten);
  table.Add("unflatten.int", "self dim sizes", Unflatten);
  table.Add("reshape_as.default view_as.default", "self other", [](Emitter& e) {
    return e.Reshape(e.Tensor("self"), e.Tensor("other")->shape());
  });
  table.Add("expand_as.default", "self other", [](Emitter& e) {
    return e.Expand(e.Tensor("self"), e.Tensor("other")->shape());
  });
  table.Add("broadcast_to.default", "self size", [](Emitter& e) {
    return e.Call("expand.default", {e.Get("self"), e.Get("size")});
  });
  table.Add("broadcast_tensors.default", "tensors", BroadcastTensors);
  table.Add("numpy_T.default", "self", [](Emitter& e) {
    std::vector<int> order = Identity(e.Tensor("self"));
    std::ranges::reverse(order);
    return e.Permute(e.Tensor("self"), order);
  });
  table.Add("adjoint.default mH.default mT.default", "self",
            [](Emitter& e) { return e.Transpose(e.Tensor("self")); });
  table.Add("swapaxes.default swapdims.default", "self a b", [](Emitter& e) {
    return e.Call("transpose.int", {e.Get("self"), e.Get("a"), e.Get("b")});
  });
  table.Add("moveaxis.int movedim.int", "self source destination", MoveDim);
  table.Add("narrow.default", "self dim start length", Narrow);
  table.Add("chunk.default", "self chunks dim", Chunk);
  table.Add("unbind.int", "self dim", Unbind);

  table.Add("stack.default", "tensors dim", Stack);
  table.Add(
      "concat.default concatenate.default", "tensors dim", [](Emitter& e) {
        return e.Call("cat.default", {e.Get("tensors"), e.GetOr("dim", 0)});
      });
  table.Add("repeat_interleave.self_int", "self repeats dim output_size",
            RepeatInterleave);
  table.Add("diff.default", "self n dim prepend append", Diff);
  table.Add("pad.default", "self pad mode value", [](Emitter& e) {
    e.Require(IsOneOf(e.Get("mode"), "'constant'"));
    return e.Call("constant_pad_nd.default",
                  {e.Get("self"), e.Get("pad"), e.GetOr("value", 0)});
  });
  table.Add("slice_backward.default",
            "grad_output input_sizes dim start end step", [](Emitter& e) {
              return e.Call(
                  "slice_scatter.default",
                  {ZerosOfInput(e), e.Get("grad_output"), e.Get("dim"),
                   e.Get("start"), e.Get("end"), e.Get("step")});
            });
  table.Add("select_backward.default", "grad_output input_sizes dim index",
            [](Emitter& e) {
              return e.Call("select_scatter.default",
                            {ZerosOfInput(e), e.Get("grad_output"),
                             e.Get("dim"), e.Get("index")});
            });

  table.Add("to.dtype", "self dtype non_blocking copy memory_format", To);
  table.Add("to.device", "self device dtype non_blocking copy memory_format",
            To);
  table.Add(
      "to.dtype_layout",
      "self dtype layout device pin_memory non_blocking copy memory_format",
      To);
  table.Add("to.other type_as.default",
            "self other non_blocking copy memory_format", ToOther);
  table.Add("_to_copy.default",
            "self dtype layout device pin_memory non_blocking memory_format",
            [](Emitter& e) {
              const DType own = e.Tensor("self")->tensor().dtype;
              return Cast(e, e.DTypeOr("dtype", own), /*copies=*/true);
            });
  table.Add("contiguous.default", "self memory_format", [](Emitter& e) {
    e.Require(IsOneOf(e.Get("memory_format"), "torch.contiguous_format"));
    return e.Contiguous(e.Tensor("self"));
  });
  table.Add("lift_fresh_copy.default", "self", [](Emitter& e) {
    return e.Call("clone.default", {e.Get("self")});
  });
  table.Add("alpha_dropout.default dropout.default feature_dropout.default",
            "input p train", [](Emitter& e) {
              e.Require(!e.Bool("train") || e.Number("p", 1) == 0);
              return e.Tensor("input");
            });
  table.Add("_assert_tensor_metadata.default",
            "a size stride dtype device layout", AssertMetadata);

  // As --unroll writes it: all of a contiguous tensor.
  table.AddKernel("as_strided.default", "self size stride", [](Emitter& e) {
    Node* x = e.Tensor("self");
    TensorType seen = x->tensor().With(e.Sizes("size"));
    seen.strides = e.Sizes("stride");
    e.Require(seen.shape == x->shape() &&
              seen.strides->size() == seen.shape.size() &&
              IsDeclaredContiguous(seen) && IsDeclaredContiguous(x->tensor()));
    return e.Call("clone.default", {x});
  });
}

}  // namespace autochunk
