#include "chunker/masks/recipe.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "chunker/support/call_text.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A mask has at least this many times the elements of each operand.
constexpr int64_t kLeastMaskAmplification = 4;
// A GPU's kernels want the rows of a mask this many elements apart, as a
// multiple.
constexpr int64_t kMaskRowAlignment = 16;
// A key is hidden if its mask is at most this, the least float16. PyTorch gives
// cuDNN that for `False`. It is hidden only from a query that has a key above
// half of this: one that sees no key attends to them all.
constexpr double kHidden = -65504;

bool IsMadeByElement(const Node& node) {
  if (node.op() != Op::kCallFunction || node.type().tensor() == nullptr ||
      node.tags().opaque || Has(node, Trait::kScatters))
    return false;
  return node.tags().pointwise || HasKind(node, OpKind::kPointwise) ||
         HasKind(node, OpKind::kIndexing) ||
         (HasKind(node, OpKind::kView) && !IsTupleElement(node));
}

Shape ShapeWithoutBroadcast(const TensorType& mask) {
  Shape shape = mask.shape;
  for (size_t dim = 0; mask.strides && dim < shape.size(); ++dim) {
    if ((*mask.strides)[dim] == 0) shape[dim] = 1;
  }
  shape.insert(shape.begin(), 4 - shape.size(), 1);
  return shape;
}

std::string IdentityOf(const MaskRecipe& recipe) {
  absl::flat_hash_map<const Node*, std::string> names;
  for (const Node* operand : recipe.operands) names[operand] = operand->name();
  std::string identity = ToString(recipe.shape);
  for (const Node* step : recipe.steps) {
    absl::StrAppend(&identity, ";", CallText(*step, [&](const Node* input) {
      const SymInt* size = input->type().size();
      return size == nullptr ? names.at(input) : size->ToString();
    }));
    names[step] = absl::StrCat("#", names.size());
  }
  return identity;
}

// Adds the graph's inputs, and returns the mask in the recipe's shape.
Node* Follow(const MaskRecipe& recipe, const std::vector<std::string>& sizes,
             std::optional<Type> last_input, Builder& builder) {
  Graph& graph = builder.graph();
  graph.AddInput("unused", SymInt::Symbol("unused"));
  for (const std::string& name : sizes)
    graph.AddInput(name, SymInt::Symbol(name));
  for (const std::string& name : recipe.symbols)
    graph.AddInput(name, SymInt::Symbol(name));
  absl::flat_hash_map<const Node*, Node*> copies;
  for (const Node* operand : recipe.operands) {
    copies[operand] =
        graph.AddInput("operand", operand->tensor().With(operand->shape()));
  }
  if (last_input) graph.AddInput("buffer", *std::move(last_input));
  for (const Node* step : recipe.steps) {
    NodeSpec spec = step->MapSlots([&](const Argument& slot) {
      const std::optional<SymInt> size = slot.size();
      return size ? builder.Size(*size) : Argument(copies.at(slot.node()));
    });
    // The operands may lie otherwise than they did.
    if (IsReshape(*step)) spec.target = "aten.reshape.default";
    spec.type = step->tensor().With(step->shape());
    spec.name.clear();
    spec.location = nullptr;
    spec.tags = {.pointwise = spec.tags.pointwise};
    copies[step] = graph.Add(std::move(spec));
  }
  Node* mask = copies.at(recipe.steps.back());
  while (mask->tensor().rank() < 4)
    mask = builder.Call("aten.unsqueeze.default", {mask, 0});
  for (const int dim : {0, 1})
    mask = builder.Narrow(mask, dim, 0, recipe.shape[dim]);
  return mask;
}

}  // namespace

MaskRecipes::MaskRecipes(const Graph& graph, const Context& context)
    : context_(context), sources_(SymbolSources(graph)), is_generated_(graph) {
  for (const Node* node : graph.nodes()) {
    is_generated_[node] =
        IsMadeByElement(*node) &&
        std::ranges::all_of(node->inputs(), [&](const Node* input) {
          return is_generated_[input] || input->type().size() != nullptr;
        });
  }
}

std::optional<MaskRecipe> MaskRecipes::Find(const Node* mask) const {
  if (mask->tensor().rank() < 2 || mask->tensor().rank() > 4 ||
      !IsFloat(mask->tensor().dtype) || !IsMadeByElement(*mask))
    return std::nullopt;
  MaskRecipe recipe{.shape = ShapeWithoutBroadcast(mask->tensor())};
  const std::optional<std::vector<int64_t>> shape =
      Evaluate(recipe.shape, context_.sizes);
  if (!shape || (*shape)[2] < 2 || (*shape)[3] < 2) return std::nullopt;
  const int64_t square = (*shape)[2] * (*shape)[3];
  const int64_t most =
      (*shape)[0] * (*shape)[1] * square / kLeastMaskAmplification;
  bool is_usable = true;
  absl::flat_hash_set<const Node*> seen;
  auto enter = [&](const Node* node) {
    if (!seen.insert(node).second) return false;
    const Type& type = node->type();
    if (type.size() != nullptr) {
      is_usable &= IsComputableFrom(*type.size(), sources_);
      type.CollectSymbols(recipe.symbols);
      return false;
    }
    if (type.tensor() == nullptr) return is_usable = false;
    for (const SymInt& size : node->shape()) {
      is_usable &= IsComputableFrom(size, sources_);
      size.CollectSymbols(recipe.symbols);
    }
    if (is_generated_[node] ||
        (IsMadeByElement(*node) &&
         context_.Numel(node) >= std::min(square, most + 1)))
      return true;
    is_usable &= context_.Numel(node) <= most;
    recipe.operands.push_back(node->graph().Find(node->name()));
    return false;
  };
  WalkInputs(mask, enter,
             [&](const Node* node) { recipe.steps.push_back(node); });
  if (!is_usable) return std::nullopt;
  recipe.identity = IdentityOf(recipe);
  return recipe;
}

Graph TileGraph(const MaskRecipe& recipe) {
  constexpr std::array<std::pair<int, const char*>, 3> kCut = {
      {{0, "batch"}, {2, "queries"}, {3, "keys"}}};
  std::vector<std::string> sizes;
  Shape shape = recipe.shape;
  for (const auto& [dim, name] : kCut) {
    sizes.push_back(absl::StrCat(name, "_from"));
    sizes.emplace_back(name);
    if (shape[dim] != 1) shape[dim] = SymInt::Symbol(name);
  }
  // Inductor would write to a part of a buffer by way of a second one.
  const TensorType& mask = recipe.steps.back()->tensor();
  Shape padded = shape;
  if (!IsCpu(mask.device))
    padded[3] = SymInt::Call("FloorDiv", {shape[3] + (kMaskRowAlignment - 1),
                                          kMaskRowAlignment}) *
                kMaskRowAlignment;
  Graph graph;
  Builder builder(graph);
  Node* tile = Follow(recipe, sizes, mask.With(padded), builder);
  for (const auto& [dim, name] : kCut) {
    tile = builder.Narrow(
        tile, dim, SymInt::Symbol(absl::StrCat(name, "_from")) - 2, shape[dim]);
  }
  if (padded != shape) {
    tile = builder.Add(
        {.target = "aten.constant_pad_nd.default",
         .args = {tile, builder.SizeList({0, padded[3] - shape[3]}), 0},
         .type = mask.With(padded)});
  }
  graph.AddOutput({tile});
  return graph;
}

Graph SpansGraph(const MaskRecipe& recipe) {
  Graph graph;
  Builder builder(graph);
  Node* mask = Follow(recipe, {}, std::nullopt, builder);
  // Narrow integers are faster on a CPU. In Triton, Inductor mixes them up with
  // its own wide indices once a mask has 2^31 elements.
  const std::string& device = mask->tensor().device;
  const DType dtype = IsCpu(device) ? DType::kI32 : DType::kI64;
  const TensorType scalar{dtype, {}, {}, device};
  auto integer = [&](int32_t value) { return builder.Full(scalar, value); };
  auto counted = [&](Node* x) { return builder.Convert(x, dtype); };
  auto positions = [&](int first) {
    return counted(builder.Iota(recipe.shape[3], first, device));
  };
  auto reduced = [&](const char* target, Node* x, int dim) {
    return builder.Call(target, {x, Argument::List({dim})});
  };
  constexpr const char* kLeast = "aten.amin.default";
  constexpr const char* kMost = "aten.amax.default";
  Node* is_hidden = builder.Call("aten.le.Scalar", {mask, kHidden});
  Node* beyond = integer(std::numeric_limits<int32_t>::max());
  Node* zero = integer(0);
  Node* first =
      reduced(kLeast, builder.Where(is_hidden, beyond, positions(0)), 3);
  Node* end = reduced(kMost, builder.Where(is_hidden, zero, positions(1)), 3);
  Node* zeros = builder.Call(
      "aten.sum.dim_IntList",
      {counted(builder.Call("aten.eq.Scalar", {mask, 0})), Argument::List({3})},
      {{"dtype", dtype}});
  Node* top = reduced(kMost, mask, 3);
  Node* sees_any = builder.Call("aten.gt.Scalar", {top, kHidden / 2});
  Node* is_swamped =
      builder.Call("aten.lt.Scalar", {reduced(kLeast, top, 1), kHidden * 2});
  first = reduced(kLeast, builder.Where(sees_any, first, zero), 1);
  end = reduced(kMost, builder.Where(sees_any, end, beyond), 1);
  Node* is_plain = builder.Call(
      "aten.eq.Tensor", {reduced(kLeast, zeros, 1),
                         builder.Call("aten.sub.Tensor", {end, first})});
  graph.AddOutput({first, end, counted(is_plain), counted(is_swamped)});
  return graph;
}

}  // namespace autochunk
