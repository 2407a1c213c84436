#include "graph/ops/windows.h"

#include "base/macros.h"
#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk {

int SpatialRank(const Node& node) {
  const size_t digit = node.target().find_first_of("123");
  if (digit != std::string::npos) return node.target()[digit] - '0';
  return static_cast<int>(node.arg("kernel_size").integers().size());
}

absl::StatusOr<std::vector<int64_t>> PerDim(const Node& node,
                                            absl::string_view name, int rank,
                                            int64_t least) {
  // Kernels compute positions from these, which must not overflow.
  constexpr int64_t kMost = int64_t{1} << 31;
  std::vector<int64_t> values = node.arg(name).integers();
  if (values.size() == 1) values.assign(rank, int64_t{values[0]});
  if (std::ssize(values) != rank)
    return Invalid("`", name, "` must have 1 or ", rank, " values");
  for (const int64_t value : values) {
    AC_RETURN_IF_ERROR(
        ExpectAtLeast(value, least, absl::StrCat("`", name, "`")));
    if (value > kMost) return Invalid("`", name, "` is too large");
  }
  return values;
}

absl::StatusOr<std::vector<Window>> WindowsOf(const Node& node) {
  const bool pools = node.schema()->Position("kernel_size").has_value();
  Shape sizes;
  if (pools) {
    AC_ASSIGN_OR_RETURN(const std::vector<int64_t> given,
                        PerDim(node, "kernel_size", SpatialRank(node), 1));
    sizes.assign(given.begin(), given.end());
  } else {
    const Shape& weight = node.arg("weight").tensor()->shape;
    if (weight.size() < 3)
      return Invalid("the weight must have at least 3 dims");
    sizes.assign(weight.begin() + 2, weight.end());
  }
  const int rank = static_cast<int>(sizes.size());
  const bool tiles = pools && node.arg("stride").integers().empty();
  AC_ASSIGN_OR_RETURN(const auto strides,
                      PerDim(node, tiles ? "kernel_size" : "stride", rank, 1));
  AC_ASSIGN_OR_RETURN(const auto paddings, PerDim(node, "padding", rank, 0));
  std::vector<int64_t> dilations(rank, 1);
  if (node.schema()->Position("dilation")) {
    AC_ASSIGN_OR_RETURN(dilations, PerDim(node, "dilation", rank, 1));
  }
  std::vector<Window> windows;
  for (int dim = 0; dim < rank; ++dim) {
    AC_RETURN_IF_ERROR(ExpectAtLeast(sizes[dim], 1, "the size of the kernel"));
    windows.push_back(
        {sizes[dim], strides[dim], paddings[dim], dilations[dim]});
  }
  return windows;
}

}  // namespace autochunk
