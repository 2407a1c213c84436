// Boils a memory profile down to what a report shows of it.

#ifndef AUTOCHUNK_CHUNKER_TIMELINE_H_
#define AUTOCHUNK_CHUNKER_TIMELINE_H_

#include "chunker/memory.h"
#include "chunker/report.h"

namespace autochunk {

Timeline DescribeMemory(const Graph& graph, const MemoryProfile& memory);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_TIMELINE_H_
