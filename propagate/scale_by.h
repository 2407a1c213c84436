// Finds the values that are a scalar times something independent of it.

#ifndef AUTOCHUNK_PROPAGATE_SCALE_BY_H_
#define AUTOCHUNK_PROPAGATE_SCALE_BY_H_

#include <functional>

#include "graph/graph.h"
#include "propagate/chunking_meta.h"
#include "rules/registry.h"

namespace autochunk {

// Forward only. A node gets `scale_by = scalar` if it equals `scalar` times
// what it would be with 1 in the scalar's place, for every finite scalar. One
// that depends on the scalar in another way gets an empty meta, and one that
// does not depend on it gets none.
MetaTable PropagateScaleBy(const Graph& graph, const RuleRegistry& rules,
                           const Node* scalar);

// Whether the argument is the number 0 or a tensor filled with it.
bool IsZero(const Argument& argument);

// Whether `node` is linear in the operands for which `is_scaled` holds, taken
// together. Whatever they are added to, or chosen beside, must be zero.
bool IsLinearIn(const Node& node, const RuleRegistry& rules,
                const std::function<bool(const Argument&)>& is_scaled);

}  // namespace autochunk

#endif  // AUTOCHUNK_PROPAGATE_SCALE_BY_H_
