// The ways in which the pass can go wrong on a graph.

#ifndef AUTOCHUNK_DIAGNOSE_FAULT_H_
#define AUTOCHUNK_DIAGNOSE_FAULT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "chunker/options.h"
#include "diagnose/process.h"
#include "graph/graph.h"

namespace autochunk {

struct Fault {
  enum class Kind : uint8_t {
    kCrash,
    kHang,
    kCompileError,
    kRunError,
    kWrongResults
  };

  Kind kind;
  std::string message;

  // Whether the two look like one bug, whatever the names and sizes.
  bool Resembles(const Fault& other) const;
  std::string ToString() const;
};

// Chunks a copy of `graph`. On random inputs, it then compares each region
// before and after, and the whole graph too if the executor can run that.
// Fails if the options do not suit the graph, or nothing could be compared.
absl::StatusOr<std::optional<Fault>> FindFault(const Graph& graph,
                                               Options options, uint64_t seed);

// The same in a child process, so that it finds crashes and hangs too.
absl::StatusOr<std::optional<Fault>> FindFaultInChild(const Graph& graph,
                                                      const Options& options,
                                                      uint64_t seed,
                                                      Seconds limit);

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_FAULT_H_
