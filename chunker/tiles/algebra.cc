#include "chunker/tiles/algebra.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graph/schema.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk::tiling {

Node* Algebra::Call(const std::string& target, Arguments args,
                    Keywords kwargs) {
  std::string key = target + Argument::List(args).ToString();
  for (const auto& [name, value] : kwargs)
    absl::StrAppend(&key, name, value.ToString());
  Node*& node = known_[key];
  if (node == nullptr)
    node = builder_.Call(target, std::move(args), std::move(kwargs));
  return node;
}

Node* Algebra::Apply(absl::string_view op, const std::vector<Node*>& operands) {
  static const auto* const kOverloads =
      new absl::flat_hash_map<absl::string_view, absl::string_view>{
          {"add", "Tensor"},        {"sub", "Tensor"},      {"mul", "Tensor"},
          {"div", "Tensor"},        {"eq", "Tensor"},       {"ne", "Tensor"},
          {"lt", "Tensor"},         {"le", "Tensor"},       {"where", "self"},
          {"pow", "Tensor_Tensor"}, {"remainder", "Tensor"}};
  const auto overload = kOverloads->find(op);
  return Call(absl::StrCat(
                  "aten.", op, ".",
                  overload == kOverloads->end() ? "default" : overload->second),
              {operands.begin(), operands.end()});
}

Node* Algebra::Redo(const Node& node, absl::FunctionRef<Node*(Node*)> operand) {
  NodeSpec call = node.MapSlots(
      [&](const Argument& slot) { return Argument(operand(slot.node())); });
  return Call(call.target, std::move(call.args), std::move(call.kwargs));
}

Node* Algebra::Constant(const Argument& value, DType dtype) {
  Argument own = value.number();
  if (dtype == DType::kBool) {
    own = value.number() != 0;
  } else if (!IsFloat(dtype)) {
    own =
        value.is_int() ? value.integer() : static_cast<int64_t>(value.number());
  }
  Node*& node = known_[absl::StrCat(ShortName(dtype), own.ToString())];
  if (node == nullptr) node = builder_.Full({dtype, {}, {}, device_}, own);
  return node;
}

Node* Algebra::Convert(Node* x, DType dtype) {
  if (x->tensor().dtype == dtype) return x;
  const std::optional<Argument> fill = FillOf(x);
  if (fill && x->shape().empty() &&
      (dtype == DType::kF32 || x->tensor().dtype == DType::kBool))
    return Constant(*fill, dtype);
  return Call("prims.convert_element_type.default", {x, dtype});
}

Node* Algebra::Reshape(Node* x, const Shape& shape) {
  while (IsReshape(*x)) x = x->inputs()[0];
  Node*& node = known_[absl::StrCat(x->id(), " as ", ToString(shape))];
  if (node == nullptr) node = builder_.Reshape(x, shape);
  return node;
}

Node* Algebra::Expand(Node* x, const Shape& shape) {
  Node*& node = known_[absl::StrCat(x->id(), " to ", ToString(shape))];
  if (node == nullptr) node = builder_.Expand(x, shape);
  return node;
}

Node* Algebra::Reduce(absl::string_view op, Node* x) {
  const Arguments args = {x, Argument::List({x->tensor().rank() - 1}), true};
  return op == "sum" ? Call("aten.sum.dim_IntList", args)
                     : Call(absl::StrCat("aten.", op, ".default"), args);
}

Node* Algebra::Times(Node* a, Node* b) {
  if (a == nullptr || b == nullptr) return a == nullptr ? b : a;
  return Apply("mul", {a, b});
}

Node* Algebra::Shift(Node* maximum) {
  return Apply("where",
               {Apply("eq", {Apply("abs", {maximum}), Constant(HUGE_VAL)}),
                Constant(0), maximum});
}

std::optional<Argument> FillOf(const Node* node) {
  node = ViewBase(node);
  const bool is_scalar = node->Is("aten.scalar_tensor");
  if (!is_scalar && !node->Is("aten.full")) return std::nullopt;
  const Argument& fill = node->arg(size_t{is_scalar ? 0U : 1U});
  return fill.is_number() ? std::optional(fill) : std::nullopt;
}

std::vector<Node*> Cone(const std::vector<Node*>& roots) {
  std::vector<Node*> cone;
  absl::flat_hash_set<const Node*> entered;
  for (Node* root : roots) {
    if (root == nullptr) continue;
    PostOrder(
        root, [&](Node* node) { return entered.insert(node).second; },
        [](Node* node) -> const std::vector<Node*>& { return node->inputs(); },
        [&](Node* node) { cone.push_back(node); });
  }
  return cone;
}

TileAlgebra::TileAlgebra(std::string device) : Algebra(std::move(device)) {
  AddSides(graph());
}

SymInt TileAlgebra::Side(TileAxis axis) {
  return SymInt::Symbol(axis == kRows ? "tile_rows" : "tile_columns");
}

void TileAlgebra::AddSides(Graph& graph) {
  for (const TileAxis axis : {kRows, kColumns})
    graph.AddInput(*Side(axis).AsSymbol(), Side(axis));
}

bool TileAlgebra::Varies(const Node* x, TileAxis axis) {
  return x->type().tensor() != nullptr &&
         std::ranges::count(x->shape(), Side(axis)) > 0;
}

Node* TileAlgebra::Load(const TileOperand& operand,
                        const std::array<std::optional<TileAxis>, 2>& axes) {
  Shape shape;
  for (const std::optional<TileAxis>& axis : axes)
    shape.push_back(axis ? Side(*axis)
                         : operand.value->shape()[shape.size() + 1]);
  Node*& input = loads_[{
      operand.value, ToString(shape) + operand.repeats.value_or(0).ToString()}];
  if (input == nullptr) {
    input = graph().AddInput("operand", operand.value->tensor().With(shape));
    operands_[input] = operand;
  }
  return input;
}

Node* TileAlgebra::LoadRows(Node* value) {
  return Load({value},
              {value->shape()[1] == 1 ? std::nullopt : std::optional(kRows)});
}

const TileOperand* TileAlgebra::OperandOf(const Node* x) const {
  const auto found = operands_.find(x);
  return found == operands_.end() ? nullptr : &found->second;
}

Node* TileAlgebra::Product(Node* a, Node* b) {
  return Apply("mm", {Convert(a, DType::kF32), Convert(b, DType::kF32)});
}

Node* TileAlgebra::Transposed(Node* x) {
  return Call("aten.permute.default", {x, Argument::List({1, 0})});
}

Node* TileAlgebra::AsWholeTile(Node* x) {
  return Expand(x, {Side(kRows), Side(kColumns)});
}

}  // namespace autochunk::tiling
