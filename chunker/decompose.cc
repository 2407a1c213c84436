// Writes reductions that cannot merge across chunks in terms of those that can.

#include <vector>

#include "chunker/canonicalize.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// The reduction `op` of `x` over the dims that `like` reduces.
Node* ReduceLike(Builder& builder, const char* op, Node* x, const Node& like,
                 const Argument& keepdim) {
  Arguments dims;
  const std::vector<bool> reduced = ReducedDims(like).value();
  for (size_t dim = 0; dim < reduced.size(); ++dim) {
    if (reduced[dim]) dims.emplace_back(dim);
  }
  return builder.Call(op, {x, Argument::List(std::move(dims)), keepdim});
}

Node* Widened(Builder& builder, const Node& node) {
  return builder.Convert(node.arg("self").node(),
                         AccumulatorType(Self(node).dtype));
}

Node* Finish(Builder& builder, Node* value, const Node& node) {
  return builder.Convert(builder.Reshape(value, node.shape()),
                         node.tensor().dtype);
}

Node* Mean(Builder& builder, const Node& node) {
  return ReduceLike(builder, "aten.mean.dim", Widened(builder, node), node,
                    true);
}

// sum((x - mean(x))^2) / (n - correction), in two passes, which is stable.
Node* Variance(Builder& builder, const Node& node) {
  Argument correction = node.Is("aten.var.dim")
                            ? Argument(node.arg("unbiased").integer())
                            : node.arg("correction");
  if (correction.is_none()) correction = 1;
  if (!correction.is_int() &&
      (!correction.is_number() ||
       (correction.number() != 0 && correction.number() != 1)))
    return nullptr;
  const SymInt count =
      SymInt::Call("FloorDiv", {Self(node).numel(), node.tensor().numel()});
  const SymInt freedom = SymInt::Call(
      "Max", {count - static_cast<int64_t>(correction.number()), 0});
  Node* centred = builder.Call("aten.sub.Tensor",
                               {Widened(builder, node), Mean(builder, node)});
  Node* squares = builder.Call("aten.mul.Tensor", {centred, centred});
  Node* sum = ReduceLike(builder, "aten.sum.dim_IntList", squares, node, true);
  return Finish(builder,
                builder.Call("aten.div.Tensor", {sum, builder.Size(freedom)}),
                node);
}

// m + log(sum(exp(x - m))), where m is the maximum unless that is infinite.
Node* LogSumExp(Builder& builder, const Node& node) {
  Node* x = Widened(builder, node);
  Node* maximum = ReduceLike(builder, "aten.amax.default", x, node, true);
  Node* shift =
      builder.Where(builder.Call("aten.isinf.default", {maximum}),
                    builder.Full(x->tensor().With(Shape()), 0), maximum);
  Node* powers = builder.Call("aten.exp.default",
                              {builder.Call("aten.sub.Tensor", {x, shift})});
  Node* log = builder.Call(
      "aten.log.default",
      {ReduceLike(builder, "aten.sum.dim_IntList", powers, node, true)});
  return Finish(builder, builder.Call("aten.add.Tensor", {log, shift}), node);
}

Node* Element(Builder& builder, const Node& pair, bool is_first) {
  if (pair.Is("aten.var_mean.correction")) {
    return is_first ? Variance(builder, pair)
                    : Finish(builder, Mean(builder, pair), pair);
  }
  const bool is_max = pair.Is("aten.max.dim");
  if ((!is_max && !pair.Is("aten.min.dim")) || Self(pair).dtype == DType::kBool)
    return nullptr;
  Node* x = pair.arg("self").node();
  if (is_first)
    return ReduceLike(builder,
                      is_max ? "aten.amax.default" : "aten.amin.default", x,
                      pair, pair.arg("keepdim"));
  return builder.Call(is_max ? "aten.argmax.default" : "aten.argmin.default",
                      {x, pair.arg("dim"), pair.arg("keepdim")});
}

}  // namespace

Node* DecomposeReduction(Builder& builder, Node& node) {
  if (IsTupleElement(node))
    return Element(builder, *node.inputs()[0],
                   node.arg("index").integer() % 2 == 0);
  if (node.Is("aten.var.correction") || node.Is("aten.var.dim"))
    return Variance(builder, node);
  return node.Is("aten.logsumexp") && IsFloat(Self(node).dtype)
             ? LogSumExp(builder, node)
             : nullptr;
}

}  // namespace autochunk
