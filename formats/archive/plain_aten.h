// What an archive needs of the calls that we add to it.

#ifndef AUTOCHUNK_FORMATS_ARCHIVE_PLAIN_ATEN_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_PLAIN_ATEN_H_

#include <string>
#include <vector>

#include "graph/graph.h"

namespace autochunk {

// With ATen's ops for casts and counters. Those of `prims` exist only in
// Python, and have no gradient.
Graph PlainAten(const Graph& graph);

// What PyTorch calls the parameters of the node's op; an archive passes each
// argument by name. Empty if we do not know.
std::vector<std::string> ParameterNames(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_PLAIN_ATEN_H_
