#ifndef AUTOCHUNK_CHUNKER_CONTEXT_H_
#define AUTOCHUNK_CHUNKER_CONTEXT_H_

#include <cstdint>

#include "chunker/options.h"
#include "graph/effects.h"
#include "graph/graph.h"
#include "rules/registry.h"

namespace autochunk {

// What every step of the pass is told.
struct Context {
  const RuleRegistry& rules;
  const Sizes& sizes;
  MemoryModel model;

  // Keeps references into `options`.
  static Context For(const Options& options) {
    return {*options.rules, options.sizes, options.memory_model};
  }

  // Of the tensor, or the first of the tuple. 0 where a size is unknown.
  int64_t Numel(const Node* node) const {
    const std::vector<Type>* tuple = node->type().tuple();
    return (tuple == nullptr || tuple->empty() ? node->type() : tuple->front())
        .Numel(sizes)
        .value_or(0);
  }
  int64_t Bytes(const Node* node) const {
    return node->type().Bytes(sizes).value_or(0);
  }

  bool HasRule(const Node* node) const { return rules.Find(*node) != nullptr; }
  bool HasEffects(const Node* node) const {
    return MayHaveEffects(*node) && !HasRule(node);
  }
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_CONTEXT_H_
