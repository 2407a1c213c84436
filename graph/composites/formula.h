// What a decomposition is written with: the arguments of the call that it
// replaces, and a builder that gives up, rather than aborts, at the first step
// that PyTorch would refuse. From then on each method returns a harmless
// stand-in, so a decomposition reads as a formula and is checked once, after.

#ifndef AUTOCHUNK_GRAPH_COMPOSITES_FORMULA_H_
#define AUTOCHUNK_GRAPH_COMPOSITES_FORMULA_H_

#include <cstdint>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "graph/builder.h"

namespace autochunk {

class Formula {
 public:
  // `arguments` are those of `call` by parameter name, and read nodes of the
  // builder's graph, whose inputs give the values of `symbols`.
  Formula(Builder& builder, const std::set<std::string>& symbols,
          const Node& call, Keywords arguments)
      : builder_(builder),
        symbols_(symbols),
        call_(call),
        arguments_(std::move(arguments)) {}

  bool failed() const { return failed_; }
  Node* Fail();
  bool Require(bool condition) {
    failed_ |= !condition;
    return !failed_;
  }

  // Null unless the result is declared to be a tensor.
  const TensorType* declared() const { return call_.type().tensor(); }

  // An argument that is not given is None, and None gives the fallback. One of
  // another kind is a failure.
  const Argument& Get(absl::string_view name) const;
  bool Has(absl::string_view name) const { return !Get(name).is_none(); }
  Argument GetOr(absl::string_view name, const Argument& fallback) const {
    return Has(name) ? Get(name) : fallback;
  }
  Node* Tensor(absl::string_view name) { return AsTensor(Get(name)); }
  Node* TensorOrNull(absl::string_view name) {
    return Has(name) ? Tensor(name) : nullptr;
  }
  std::vector<Node*> Tensors(absl::string_view name);
  int64_t Int(absl::string_view name, int64_t fallback = 0);
  bool Bool(absl::string_view name) { return Int(name) != 0; }
  double Number(absl::string_view name, double fallback);
  SymInt Size(absl::string_view name, const SymInt& fallback = 0);
  Shape Sizes(absl::string_view name);
  DType DTypeOr(absl::string_view name, DType fallback);
  // A dim of `x`, counted from the front.
  int Dim(absl::string_view name, const Node* x, int64_t fallback = 0);

  // Counts a negative dim from the end.
  SymInt SizeOf(const Node* x, int dim);
  static int Rank(const Node* x) { return x->tensor().rank(); }

  // `op` is in the aten namespace unless it names another: "mm.default".
  Node* Call(absl::string_view op, Arguments args, Keywords kwargs = {});
  Argument Value(const SymInt& size);
  Argument Values(const Shape& shape);

  // Each returns `x` itself if it would change nothing.
  Node* Reshape(Node* x, const Shape& shape);
  Node* Expand(Node* x, const Shape& shape);
  Node* Permute(Node* x, const std::vector<int>& order);
  Node* Convert(Node* x, DType dtype);
  Node* Contiguous(Node* x);

  // In at least float32, as PyTorch's kernels compute.
  Node* Widen(Node* x) {
    return Convert(x, AccumulatorType(x->tensor().dtype));
  }
  Node* Transpose(Node* x) { return Call("transpose.int", {x, -2, -1}); }
  Node* Unsqueeze(Node* x, int dim) {
    return Call("unsqueeze.default", {x, dim});
  }
  Node* Full(const TensorType& type, const Argument& value);
  // 0, 1, ..., on the device of `like`.
  Node* Iota(const SymInt& length, const TensorType& like);
  Node* Add(Node* a, const Argument& b) { return Call("add.Tensor", {a, b}); }
  Node* Sub(Node* a, const Argument& b) { return Call("sub.Tensor", {a, b}); }
  Node* Mul(Node* a, const Argument& b) { return Call("mul.Tensor", {a, b}); }
  Node* Div(Node* a, const Argument& b) { return Call("div.Tensor", {a, b}); }
  Node* Sum(Node* x, int dim, bool keepdim = false) {
    return Call("sum.dim_IntList", {x, Argument::List({dim}), keepdim});
  }
  // `x` where `condition` holds, and `otherwise` elsewhere.
  Node* Where(Node* condition, Node* x, const Argument& otherwise);

  // For an op that returns a tuple. Returns the first.
  Node* Results(std::vector<Node*> elements);
  const std::vector<Node*>& results() const { return results_; }

 private:
  Node* AsTensor(const Argument& argument);

  Builder& builder_;
  const std::set<std::string>& symbols_;
  const Node& call_;
  Keywords arguments_;
  std::vector<Node*> results_;
  Graph stand_ins_;
  bool failed_ = false;
};

// Whether the type says that its elements lie in row-major order.
bool IsDeclaredContiguous(const TensorType& type);

// The dims from the outermost in memory to the innermost. Empty if the type has
// no strides.
std::vector<int> DimsByStride(const TensorType& type);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_COMPOSITES_FORMULA_H_
