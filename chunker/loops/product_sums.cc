#include "chunker/loops/product_sums.h"

#include <algorithm>

#include "graph/views.h"

namespace autochunk {
namespace {

const Subsystem kProductSums(Backend::kTidying, "product_sums",
                             Subsystem::Kind::kSwitch,
                             "adds two products up within their loop");

}  // namespace

std::vector<const Node*> ProductsAddedBy(const Node& sum, const Stage& stage) {
  if (!sum.Is("aten.add") || sum.inputs().size() != 2 ||
      sum.args().size() != 2 || !sum.kwargs().empty())
    return {};
  std::vector<const Node*> products;
  for (const Node* term : sum.inputs()) {
    const Node* product = term;
    while (IsReshape(*product)) product = product->inputs()[0];
    if (!product->Is("aten.mm") || SoleReader(product) != &sum ||
        std::ranges::count(stage.exits, product) == 0 ||
        term->shape() != sum.shape() ||
        term->tensor().dtype != sum.tensor().dtype)
      return {};
    products.push_back(product);
  }
  const ChunkingMeta& first = stage.cuts->meta(products[0]).value();
  const ChunkingMeta& second = stage.cuts->meta(products[1]).value();
  if (products[0]->shape() != products[1]->shape() ||
      first.chunk_dim != second.chunk_dim || first.merge != second.merge)
    return {};
  return products;
}

std::vector<const Node*> WithProductSums(std::vector<const Node*> exits,
                                         const Stage& stage,
                                         const Context& context) {
  // Only a loop that is lowered adds the second product in place.
  if (!context.target.fuses || context.target.unrolls) return exits;
  for (size_t i = 0; i < exits.size(); ++i) {
    const Node* sum = SoleReader(exits[i]);
    if (sum == nullptr) continue;
    const std::vector<const Node*> products = ProductsAddedBy(*sum, stage);
    if (products.empty() || !context.Allows(kProductSums)) continue;
    exits[i] = sum;
    for (const Node* product : products) std::erase(exits, product);
  }
  return exits;
}

}  // namespace autochunk
