#include "graph/builder.h"

#include <algorithm>
#include <set>

#include "base/macros.h"
#include "graph/device.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

// The op that computes a function of two sizes, or null.
const char* TargetFor(const SymInt::Atom& call) {
  if (call.args.size() != 2) return nullptr;
  if (call.name == "FloorDiv" || call.name == "CeilDiv")
    return "operator.floordiv";
  if (call.name == "Mod" || call.name == "PythonMod") return "operator.mod";
  if (call.name == "Max") return "torch.sym_max";
  return call.name == "Min" ? "torch.sym_min" : nullptr;
}

}  // namespace

bool IsComputable(const SymInt& size) {
  if (size.is_constant()) return true;
  for (const SymInt::Term& term : size.terms()) {
    for (const auto& atom : term.atoms) {
      if (atom->args.empty()) continue;
      if (TargetFor(*atom) == nullptr ||
          !std::ranges::all_of(atom->args, IsComputable))
        return false;
    }
  }
  return !size.overflowed();
}

bool IsComputableFrom(const SymInt& size,
                      const std::map<std::string, Node*>& sources) {
  std::set<std::string> symbols;
  size.CollectSymbols(symbols);
  return IsComputable(size) &&
         std::ranges::all_of(symbols, [&](const std::string& name) {
           return sources.contains(name);
         });
}

std::map<std::string, Node*> SymbolSources(const Graph& graph) {
  std::map<std::string, Node*> sources;
  const std::vector<Node*> inputs = graph.inputs();
  auto offer = [&](const SymInt& size, Node* input) {
    if (const std::string* name = size.AsSymbol())
      sources.emplace(*name, input);
  };
  for (Node* input : inputs) {
    if (input->type().size() != nullptr) offer(*input->type().size(), input);
  }
  for (Node* input : inputs) {
    if (input->type().tensor() == nullptr || input->is_tangent()) continue;
    for (const SymInt& size : input->shape()) offer(size, input);
  }
  return sources;
}

Node* Builder::Add(NodeSpec spec) {
  if (spec.location == nullptr) spec.location = location_;
  Node* node = graph_.Add(std::move(spec), before_);
  if (node->type().is_unknown()) {
    const absl::Status status = InferAndCheck(*node);
    if (!status.ok()) Die(__FILE__, __LINE__, status.message());
  }
  return node;
}

Node* Builder::Call(std::string target, Arguments args, Keywords kwargs) {
  return Add({Op::kCallFunction, std::move(target), std::move(args),
              std::move(kwargs)});
}

Node* Builder::SymbolSource(const std::string& name) {
  if (!sources_.contains(name)) sources_ = SymbolSources(graph_);
  Node* source = sources_.at(name);
  if (source->type().size() != nullptr) return source;
  const Shape& shape = source->shape();
  return Call(
      "aten.sym_size.int",
      {source, std::ranges::find(shape, SymInt::Symbol(name)) - shape.begin()});
}

Argument Builder::Atom(const SymInt::Atom& atom) {
  if (atom.args.empty()) return SymbolSource(atom.name);
  AC_CHECK(TargetFor(atom) != nullptr);
  const SymInt left =
      atom.name == "CeilDiv" ? atom.args[0] + atom.args[1] - 1 : atom.args[0];
  return Add({.target = TargetFor(atom),
              .args = {Size(left), Size(atom.args[1])},
              .type = SymInt::Call(atom.name, atom.args)});
}

Argument Builder::Size(const SymInt& size) {
  if (size.is_constant()) return size.value();
  Argument sum;
  for (const SymInt::Term& term : size.terms()) {
    Argument product;
    if (term.coefficient != 1 || term.atoms.empty()) product = term.coefficient;
    for (const auto& atom : term.atoms) {
      product = product.is_none()
                    ? Atom(*atom)
                    : Call("operator.mul", {Atom(*atom), product});
    }
    sum = sum.is_none() ? product : Call("operator.add", {sum, product});
  }
  return sum;
}

Argument Builder::SizeList(const Shape& shape) {
  Arguments sizes;
  for (const SymInt& size : shape) sizes.push_back(Size(size));
  return Argument::List(std::move(sizes));
}

Node* Builder::Reshape(Node* x, const Shape& shape) {
  return x->shape() == shape
             ? x
             : Call("aten.reshape.default", {x, SizeList(shape)});
}

Node* Builder::Expand(Node* x, const Shape& shape) {
  return x->shape() == shape
             ? x
             : Call("aten.expand.default", {x, SizeList(shape)});
}

Node* Builder::Convert(Node* x, DType dtype) {
  return x->tensor().dtype == dtype
             ? x
             : Call("prims.convert_element_type.default", {x, dtype});
}

Node* Builder::Narrow(Node* x, int dim, const SymInt& start,
                      const SymInt& length) {
  Shape shape = x->shape();
  if (shape[dim] == length) return x;
  shape[dim] = length;
  return Add({.target = "aten.slice.Tensor",
              .args = {x, dim, Size(start), Size(start + length)},
              .type = x->tensor().With(std::move(shape))});
}

Node* Builder::Element(Node* tuple, size_t index) {
  return Call("operator.getitem", {tuple, index});
}

Node* Builder::Full(const TensorType& type, Argument value) {
  return Add({.target = "aten.full.default",
              .args = {SizeList(type.shape), std::move(value)},
              .kwargs = {{"dtype", type.dtype},
                         {"device", DeviceArgument(type.device)}},
              .type = type.With(type.shape)});
}

Node* Builder::Iota(const SymInt& length, const SymInt& start,
                    const std::string& device) {
  return Add({.target = "prims.iota.default",
              .args = {Size(length)},
              .kwargs = {{"start", Size(start)},
                         {"step", 1},
                         {"dtype", DType::kI64},
                         {"device", DeviceArgument(device)},
                         {"requires_grad", false}},
              .type = TensorType{DType::kI64, {length}, std::nullopt, device}});
}

Node* Builder::Where(Node* condition, Node* if_true, Node* if_false) {
  return Call("aten.where.self", {condition, if_true, if_false});
}

Node* Builder::FromFront(Node* index, const SymInt& extent) {
  return Where(Call("aten.lt.Scalar", {index, 0}),
               Call("aten.add.Tensor", {index, Size(extent)}), index);
}

}  // namespace autochunk
