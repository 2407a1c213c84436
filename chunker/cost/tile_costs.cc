#include "chunker/cost/tile_costs.h"

#include <algorithm>
#include <cmath>

#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// Of a library's rate in the same type.
constexpr double kShareOfRate = 0.95;
// Of its rate in bfloat16, for a float32 product in parts. Beyond the depth,
// the parts no longer fit the registers.
constexpr double kShareInParts = 0.12;
constexpr double kShareInDeepParts = 0.085;
constexpr double kMostDepthOfParts = 96;
// Each element of the tile then takes so many operations more, if it is the
// product's result or its operand.
constexpr double kCostOfJoiningParts = 12;
constexpr double kCostOfSplitting = 25;
// A product is padded to at least the first depth, and to the kernel's deepest
// up to the second.
constexpr double kLeastDepth = 16;
constexpr double kMostPadding = 64;
// In additions.
constexpr double kCostOfSlowFunction = 3;
// A kernel that holds several products has to take smaller tiles.
constexpr double kSlowdownOfSmallTiles = 1.15;
// python/autochunk/_kernels/_launch.py keeps to these.
constexpr double kMostPartialBytes = 4 << 20;
constexpr double kMostParts = 128;
constexpr double kLeastColumns = 32;  // Of a tile.

double SizeIn(const SymInt& size, const Sizes& sizes) {
  return static_cast<double>(size.Evaluate(sizes).value_or(0));
}

// The dim of a product that is along neither axis.
double DepthOf(const Node& product, const Tiles& tiles, const Sizes& sizes) {
  const SymInt& width = product.shape()[1];
  return SizeIn(tiles.AxisOf(width) ? product.inputs()[0]->shape()[1] : width,
                sizes);
}

// Before it was widened for the product.
DType OperandType(const Node& product) {
  const Node* operand = product.inputs()[0];
  return (Has(*operand, Trait::kConverts) ? operand->inputs()[0] : operand)
      ->tensor()
      .dtype;
}

double Elements(const Tiles& tiles, const Sizes& sizes) {
  return SizeIn(Product(tiles.frame), sizes);
}

}  // namespace

double SecondsOfTiles(const Node& node, const Context& context) {
  const Tiles tiles = Tiles::Of(node).value();
  const DeviceProfile& device = context.target.ProfileOf(node.tensor());
  // It skips next to all.
  if (tiles.updates) return device.launch;
  double least_depth = kLeastDepth;
  for (const Node* step : tiles.body->nodes()) {
    if (HasKind(*step, OpKind::kMatmul))
      least_depth = std::clamp(DepthOf(*step, tiles, context.sizes),
                               least_depth, kMostPadding);
  }
  double in_products = 0;  // For each element.
  double operations = 0;
  int deep_products = 0;
  for (const Node* step : tiles.body->nodes()) {
    if (step->op() != Op::kCallFunction || HasKind(*step, OpKind::kView))
      continue;
    if (HasKind(*step, OpKind::kMatmul)) {
      const DType dtype = OperandType(*step);
      const double depth = DepthOf(*step, tiles, context.sizes);
      // With a single column, it is a multiplication and perhaps a sum.
      if (depth == 1) {
        operations += 2;
        continue;
      }
      const bool makes_tile = tiles.AxisOf(step->shape()[1]).has_value();
      const bool in_parts = dtype == DType::kF32 && device.splits_float32;
      const double share_in_parts =
          depth > kMostDepthOfParts ? kShareInDeepParts : kShareInParts;
      in_products += 2 * std::max(depth, least_depth) /
                     (in_parts ? share_in_parts * device.bfloat_flops
                               : kShareOfRate * device.FlopsIn(dtype));
      if (in_parts)
        operations += makes_tile ? kCostOfJoiningParts : kCostOfSplitting;
      deep_products += makes_tile ? 1 : 0;
      continue;
    }
    const Shape& shape = HasKind(*step, OpKind::kReduction)
                             ? step->inputs()[0]->shape()
                             : step->shape();
    if (shape.size() == 2 && tiles.AxisOf(shape[0]) && tiles.AxisOf(shape[1]))
      operations += IsSlowFunction(*step) ? kCostOfSlowFunction : 1;
  }
  if (deep_products > 1) in_products *= kSlowdownOfSmallTiles;
  auto bytes = static_cast<double>(context.Bytes(&node));
  for (const TileOperand& operand : tiles.operands)
    bytes += static_cast<double>(context.Bytes(operand.value));
  const double arithmetic = Elements(tiles, context.sizes) *
                            (in_products + operations / device.element_ops);
  return device.launch + arithmetic + bytes / device.bandwidth / 2;
}

double FlopsOfTiles(const Node& node, const Sizes& sizes) {
  const Tiles tiles = Tiles::Of(node).value();
  double depth = 0;
  for (const Node* step : tiles.body->nodes()) {
    if (HasKind(*step, OpKind::kMatmul) && !tiles.updates)
      depth += DepthOf(*step, tiles, sizes);
  }
  return 2 * depth * Elements(tiles, sizes);
}

double WorkspaceOfTiles(const Node& node, const Context& context) {
  const Tiles tiles = Tiles::Of(node).value();
  const double parts = std::min(
      kMostParts,
      std::ceil(SizeIn(tiles.frame[kColumns], context.sizes) / kLeastColumns));
  const std::vector<Type>& results = *node.type().tuple();
  double bytes = 0;
  for (size_t i = tiles.stores ? 1 : 0; i < results.size(); ++i)
    bytes += static_cast<double>(results[i].Bytes(context.sizes).value_or(0));
  return parts < 2 || 2 * bytes > kMostPartialBytes
             ? 0
             : std::min(parts * bytes, kMostPartialBytes);
}

}  // namespace autochunk
