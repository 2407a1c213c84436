// Two products that are only added up, like the gradients of a gated layer's
// input, are one result of a loop. Adding is linear, so it may come before the
// merge: sum(a) + sum(b) = sum(a + b), and the same for a concatenation.

#ifndef AUTOCHUNK_CHUNKER_LOOPS_PRODUCT_SUMS_H_
#define AUTOCHUNK_CHUNKER_LOOPS_PRODUCT_SUMS_H_

#include <vector>

#include "chunker/stages/search.h"
#include "chunker/support/context.h"

namespace autochunk {

// The two products that `sum` adds, if they are exits of the stage that are cut
// alike and that nothing else reads. Otherwise none.
std::vector<const Node*> ProductsAddedBy(const Node& sum, const Stage& stage);

// `exits`, with each such pair replaced by its sum.
std::vector<const Node*> WithProductSums(std::vector<const Node*> exits,
                                         const Stage& stage,
                                         const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOOPS_PRODUCT_SUMS_H_
