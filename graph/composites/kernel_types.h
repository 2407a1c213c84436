// Some files have no annotations, and one value of unknown type would leave all
// that follows from it unknown too. So the common ops that have no schema at
// least have a result type.

#ifndef AUTOCHUNK_GRAPH_COMPOSITES_KERNEL_TYPES_H_
#define AUTOCHUNK_GRAPH_COMPOSITES_KERNEL_TYPES_H_

#include "graph/node.h"

namespace autochunk {

// Unknown where there is any doubt. Of a tuple, it may give only the first
// elements.
Type KernelType(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_COMPOSITES_KERNEL_TYPES_H_
