#ifndef AUTOCHUNK_CHUNKER_REPORT_MEMORY_SUMMARY_H_
#define AUTOCHUNK_CHUNKER_REPORT_MEMORY_SUMMARY_H_

#include <vector>

#include "chunker/cost/liveness.h"
#include "chunker/report.h"

namespace autochunk {

// Largest first. What the running op takes for itself is one of them.
std::vector<ValueReport> ValuesAtPeak(const MemoryProfile& memory);

// Boils a memory profile down to what a report shows of it.
Timeline DescribeMemory(const Graph& graph, const MemoryProfile& memory);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_MEMORY_SUMMARY_H_
