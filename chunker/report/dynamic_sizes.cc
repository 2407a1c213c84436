#include "chunker/report/dynamic_sizes.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "chunker/report/memory_summary.h"
#include "graph/schema.h"
#include "graph/traits.h"

namespace autochunk {
namespace {

// Without a budget, a lower peak is not worth compiling for each size.
constexpr double kLeastPeak = 256 << 20;
// Nor is keeping more than this share of it, unless that meets the budget.
constexpr double kMostShareIfFixed = 0.75;
// Of the peak, for a value that is resampled.
constexpr double kLeastShare = 1.0 / 64;

bool IsDynamicTable(const Argument& index) {
  const TensorType* type = index.tensor();
  return type != nullptr && !type->numel().is_constant() &&
         std::ranges::count(type->shape, type->numel()) > 0;
}

// A table shows that a lookup is a window only at sizes that are fixed. With a
// scale that is a float, the result may not even have a size that we know.
bool ResamplesMuch(const Node& node, double peak, const Context& context) {
  if (!HasKind(node, OpKind::kIndexing) || Has(node, Trait::kEmbeds) ||
      !node.schema()->Position("indices") || node.tensor().rank() < 3 ||
      std::ranges::none_of(node.arg("indices").items(), IsDynamicTable))
    return false;
  const int64_t bytes =
      std::max(context.Bytes(&node), context.Bytes(node.inputs()[0]));
  return !node.type().Bytes(context.sizes) ||
         static_cast<double>(bytes) >= kLeastShare * peak;
}

bool HasDynamicLength(const Node& convolution) {
  const Shape& shape = convolution.arg("input").tensor()->shape;
  return !Product(absl::MakeSpan(shape).subspan(2)).is_constant();
}

Remark DynamicSize(const Node* node, absl::string_view why,
                   const Context& context) {
  Remark remark{"dynamic-size", absl::StrCat("was not chunked: ", why),
                DescribeValue(node, context)};
  remark.help = "compile or export it for one size, as `dynamic=False` does";
  return remark;
}

}  // namespace

std::optional<Remark> RemarkOnDynamicSizes(const Graph& graph, double peak,
                                           std::optional<int64_t> budget,
                                           PeakIfFixed peak_if_fixed,
                                           const Context& context) {
  const double enough = budget ? static_cast<double>(*budget) : kLeastPeak;
  const std::vector<Node*> nodes = graph.nodes();
  auto convolves = [](const Node* node) {
    return Has(*node, Trait::kConvolves);
  };
  if (peak <= enough || std::ranges::none_of(nodes, convolves))
    return std::nullopt;
  const Node* largest = nullptr;
  for (const Node* node : nodes) {
    if (ResamplesMuch(*node, peak, context))
      return DynamicSize(node, "it is resampled to a size that is not fixed",
                         context);
    if (convolves(node) && node->type().tensor() != nullptr &&
        HasDynamicLength(*node) &&
        (largest == nullptr || context.Bytes(node) > context.Bytes(largest)))
      largest = node;
  }
  const std::optional<int64_t> fixed =
      largest == nullptr ? std::nullopt : peak_if_fixed();
  if (!fixed || !((budget && *fixed <= *budget) ||
                  static_cast<double>(*fixed) <= kMostShareIfFixed * peak))
    return std::nullopt;
  return DynamicSize(
      largest, "some layers around it can be cut only at a size that is fixed",
      context);
}

}  // namespace autochunk
