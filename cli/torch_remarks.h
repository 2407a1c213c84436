// The pass's remarks, for a user of PyTorch rather than of the binary.

#ifndef AUTOCHUNK_CLI_TORCH_REMARKS_H_
#define AUTOCHUNK_CLI_TORCH_REMARKS_H_

#include <optional>

#include "absl/status/statusor.h"
#include "chunker/plan/call_budget.h"
#include "chunker/report.h"
#include "cli/flags.h"
#include "graph/graph.h"

namespace autochunk {

struct Surroundings {
  PartOfCall call;
  std::optional<Note> graph_break;  // Its cause, and the user's line.
  bool is_deferred = false;
  bool returns_loss = false;
};

absl::StatusOr<Surroundings> SurroundingsOf(const Flags& flags,
                                            const Graph& graph);

void RewordForTorch(Report& report, const Surroundings& surroundings);

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_TORCH_REMARKS_H_
