#include "runtime/inputs.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

#include "base/macros.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/walk.h"
#include "runtime/iterate.h"

namespace autochunk {
namespace {

// For integers that index nothing.
constexpr int64_t kDefaultLimit = 10;

// What the uses of an integer value ask of it.
struct Demand {
  std::optional<int64_t> limit;    // It indexes a dim of this size,
  bool is_guarded = true;          // though only ever through a `where`.
  std::optional<int64_t> ignored;  // It is compared with this negative label.

  void Add(const Demand& other) {
    if (other.limit) {
      limit = std::min(*other.limit, limit.value_or(*other.limit));
      is_guarded &= other.is_guarded;
    }
    if (!ignored) ignored = other.ignored;
  }
};

// The dim of `self` that the slot indexes, if it is an index.
std::optional<int> IndexedDim(const Node& node, const Argument& slot) {
  if (node.Is("aten.embedding"))
    return &slot == &node.arg("indices") ? std::optional(0) : std::nullopt;
  if (node.schema()->Position("indices") && node.arg("indices").is_sequence()) {
    const Arguments& indices = node.arg("indices").items();
    for (int dim = 0; dim < std::ssize(indices); ++dim) {
      if (&slot == &indices[dim]) return dim;
    }
  }
  const bool is_index = node.schema()->Position("index") &&
                        &slot == &node.arg("index") && slot.tensor() != nullptr;
  return is_index && node.schema()->Position("dim")
             ? std::optional(DimOf(node, Self(node).rank()))
             : std::nullopt;
}

Demand DemandOf(const Node& node, const Argument& slot, const Demand& on_result,
                const Sizes& sizes) {
  if (const std::optional<int> dim = IndexedDim(node, slot)) {
    return {Self(node).rank() == 0 ? 1 : Self(node).shape[*dim].Evaluate(sizes),
            node.Is("aten._unsafe_masked_index_put_accumulate")};
  }
  if (node.Is("aten.max_pool2d_with_indices_backward") &&
      &slot == &node.arg("indices"))
    return {(node.shape().end()[-2] * node.shape().back()).Evaluate(sizes),
            false};
  if (node.Is("aten.ne") || node.Is("aten.eq")) {
    const Argument& other = node.arg("other");
    return {.ignored = other.is_int() && other.integer() < 0
                           ? std::optional(other.integer())
                           : std::nullopt};
  }
  Demand demand = on_result;
  demand.is_guarded |= node.Is("aten.where") || node.Is("aten.masked_fill") ||
                       node.Is("aten.clamp_min") || node.Is("aten.clamp");
  return demand;
}

NodeMap<Demand> FindDemands(const Graph& graph, const Sizes& sizes) {
  NodeMap<Demand> demands(graph);
  for (const Node* node : Reversed(graph)) {
    if (IsLoop(*node)) {
      const Loop loop = Loop::Of(*node).value();
      const NodeMap<Demand> inner = FindDemands(
          *loop.body,
          loop.SizesOfChunk(sizes, 0, loop.extent.Evaluate(sizes).value_or(1)));
      const std::vector<Node*> parameters = loop.body->inputs();
      for (size_t i = 0; i < loop.inputs.size(); ++i)
        demands[loop.inputs[i]].Add(
            inner[parameters[Loop::kLeadingInputs + i]]);
    } else if (IsUnderstood(*node)) {
      node->ForEachSlot([&](const Argument& slot) {
        const TensorType* type = slot.node()->type().leading_tensor();
        if (type != nullptr && !IsFloat(type->dtype) &&
            type->dtype != DType::kBool) {
          demands[slot.node()].Add(DemandOf(*node, slot, demands[node], sizes));
        }
      });
    }
  }
  return demands;
}

class Generator {
 public:
  explicit Generator(const InputOptions& options)
      : only_positive_(options.only_positive), engine_(options.seed) {}

  void Fill(const Node& input, const Tensor& tensor, const Demand& demand) {
    const Runs runs({tensor.layout});
    runs.ForEachElement([&](const Run& element) {
      if (IsFloat(tensor.dtype)) {
        tensor.Set(element.offsets[0], Float(input, tensor.layout));
      } else {
        tensor.Set(element.offsets[0],
                   tensor.dtype == DType::kBool ? Below(4) : Integer(demand));
      }
    });
  }

 private:
  // The standard's distributions differ between libraries; its engines do not.
  double Uniform() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  int64_t Below(int64_t limit) {
    return static_cast<int64_t>(
        engine_() % static_cast<uint64_t>(std::max<int64_t>(limit, 1)));
  }

  double Float(const Node& input, const Layout& layout) {
    if (layout.rank() < 2)
      return input.is_tangent() ? -0.25 - Uniform() / 2 : 0.5 + Uniform();
    const double value = only_positive_ ? Uniform() + 0.01
                                        : (2 * Uniform() - 1) * std::sqrt(3.0);
    return value /
           std::sqrt(std::sqrt(static_cast<double>(layout.shape.back())));
  }

  int64_t Integer(const Demand& demand) {
    if (demand.ignored && demand.is_guarded && Below(4) == 0)
      return *demand.ignored;
    // A count is not 0, since it may divide.
    return demand.limit ? Below(*demand.limit) : 1 + Below(kDefaultLimit);
  }

  bool only_positive_;
  std::mt19937_64 engine_;
};

}  // namespace

absl::StatusOr<std::vector<Tensor>> RandomInputs(const Graph& graph,
                                                 const Sizes& sizes,
                                                 const InputOptions& options,
                                                 Allocator& allocator) {
  const NodeMap<Demand> demands = FindDemands(graph, sizes);
  Generator generator(options);
  std::vector<Tensor> tensors;
  for (const Node* input : graph.inputs()) {
    const TensorType* type = input->type().tensor();
    if (type == nullptr || !IsArithmetic(type->dtype)) continue;
    if (const auto given = options.given.find(input->name());
        given != options.given.end()) {
      AC_ASSIGN_OR_RETURN(tensors.emplace_back(), given->second(allocator));
      continue;
    }
    const std::optional<Layout> layout = Layout::Declared(*type, sizes);
    if (!layout || !input->type().Bytes(sizes))
      return Invalid("input `", input->name(), "` is ", input->type().Brief(),
                     ", whose size is unknown or too large");
    AC_ASSIGN_OR_RETURN(tensors.emplace_back(),
                        allocator.Allocate(type->dtype, *layout));
    generator.Fill(*input, tensors.back(), demands[input]);
  }
  return tensors;
}

}  // namespace autochunk
