#include "opcheck/tape.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace autochunk::opcheck {

Node* Tape::Input(const std::string& name, Type type) {
  const std::vector<Node*> nodes = graph_.nodes();
  const auto first_call =
      std::ranges::find(nodes, Op::kCallFunction, &Node::op);
  return graph_.Add(
      {.op = Op::kPlaceholder, .type = std::move(type), .name = name},
      first_call == nodes.end() ? nullptr : *first_call);
}

Node* Tape::Call(const char* op, Arguments args, Keywords kwargs) {
  return builder_.Call(absl::StrCat("aten.", op), std::move(args),
                       std::move(kwargs));
}

Node* Tape::Record(Node* value, Backward backward) {
  steps_.emplace_back(value, std::move(backward));
  return value;
}

void Tape::Pass(Node* value, Node* gradient) {
  const int added = gradient->tensor().rank() - value->tensor().rank();
  Arguments broadcast;
  for (int dim = 0; dim < gradient->tensor().rank(); ++dim) {
    if (dim < added || value->shape()[dim - added] != gradient->shape()[dim])
      broadcast.emplace_back(dim);
  }
  if (!broadcast.empty())
    gradient =
        Call("sum.dim_IntList", {gradient, Argument::List(broadcast), true});
  gradient = builder_.Reshape(gradient, value->shape());
  Node*& total = gradients_[value];
  total = total == nullptr ? gradient : Call("add.Tensor", {total, gradient});
}

Arguments Tape::Differentiate(const std::vector<Node*>& outputs,
                              const std::function<bool()>& has_tangent,
                              const std::function<bool()>& is_trained) {
  for (Node* output : outputs) {
    if (IsFloat(output->tensor().dtype) && has_tangent())
      Pass(output, Input("tangents", output->tensor().With(output->shape())));
  }
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    if (gradients_.contains(step->first)) step->second(gradients_[step->first]);
  }
  Arguments results(outputs.begin(), outputs.end());
  for (const Node* parameter : parameters_) {
    if (gradients_.contains(parameter) && is_trained())
      results.emplace_back(gradients_[parameter]);
  }
  return results;
}

Graph Tape::Returning(Arguments results) && {
  graph_.AddOutput(std::move(results));
  graph_.EliminateDeadCode();
  return std::move(graph_);
}

}  // namespace autochunk::opcheck
