// Rules for ops that make a tensor from scalars.

#include <utility>

#include "rules/families.h"

namespace autochunk {
namespace {

std::optional<Signature> Iota(const Node& node) {
  return Signature{
      .axes = {{node.shape()[0], Merge::kConcat, /*is_positional=*/true}},
      .result = {{0}}};
}

// A chunk of iota starts where the chunk does.
Node* EmitIota(Builder& builder, Chunk chunk) {
  const SymInt start = chunk.whole.arg("start").size().value();
  const SymInt step = chunk.whole.arg("step").size().value();
  chunk.arg("start") = builder.Size(start + chunk.offset * step);
  chunk.arg("length") = builder.Size(chunk.size);
  return builder.Add(std::move(chunk.call));
}

}  // namespace

void AddCreateRules(RuleRegistry& rules) {
  rules.Add("aten.full", {Pointwise(), {}, internal::EmitWithChunkShape});
  AddAll(rules, "full_like scalar_tensor", {Pointwise()});
  rules.Add("prims.iota", {Iota, {}, EmitIota});
}

}  // namespace autochunk
