// Builds a forward graph and then its backward, as AOTAutograd does.

#ifndef AUTOCHUNK_OPCHECK_TAPE_H_
#define AUTOCHUNK_OPCHECK_TAPE_H_

#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "graph/builder.h"

namespace autochunk::opcheck {

class Tape {
 public:
  // Given the gradient of a value, passes on those of what it was made from.
  using Backward = std::function<void(Node* gradient)>;

  explicit Tape(DType dtype) : dtype_(dtype) {}

  Builder& builder() { return builder_; }
  DType dtype() const { return dtype_; }

  // Inputs go in front of the calls so far. Only a parameter gets a gradient.
  Node* Input(const std::string& name, Type type);
  Node* Input(Shape shape, DType dtype) {
    return Input("x", TensorType{dtype, std::move(shape), {}, "cpu"});
  }
  Node* Parameter(Shape shape) {
    return parameters_.emplace_back(Input(std::move(shape), dtype_));
  }

  // `op` is in aten: "mul.Tensor".
  Node* Call(const char* op, Arguments args, Keywords kwargs = {});
  Node* Full(const Shape& shape, double value) {
    return builder_.Full({dtype_, shape, {}, "cpu"}, value);
  }

  Node* Record(Node* value, Backward backward);
  // Sums `gradient` over the dims that `value` was broadcast along.
  void Pass(Node* value, Node* gradient);

  // Returns `outputs` and, given a tangent for each that `has_tangent`, the
  // gradients of the parameters that `is_trained`.
  Arguments Differentiate(const std::vector<Node*>& outputs,
                          const std::function<bool()>& has_tangent,
                          const std::function<bool()>& is_trained);

  Graph Returning(Arguments results) &&;

 private:
  DType dtype_;
  Graph graph_;
  Builder builder_{graph_};
  std::vector<Node*> parameters_;
  std::vector<std::pair<Node*, Backward>> steps_;
  std::map<const Node*, Node*> gradients_;
};

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_TAPE_H_
