// When the results of two loops, or one's result and the other's large values,
// meet in a node that can tell their last place (sensitivity.h), what both
// loops compute must round alike. So the later one has to repeat the earlier
// one exactly: the same cut, in the same chunks.

#ifndef AUTOCHUNK_CHUNKER_STAGES_EXACT_REPEATS_H_
#define AUTOCHUNK_CHUNKER_STAGES_EXACT_REPEATS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/regions/sensitivity.h"
#include "chunker/stages/search.h"

namespace autochunk {

class ExactRepeats {
 public:
  ExactRepeats(const Staging& staging, const Boundary& boundary);

  // Notes in `stage` which of the earlier ones it repeats, or says why it
  // cannot.
  std::optional<Refusal> Match(const std::vector<Stage>& earlier,
                               Stage& stage) const;

 private:
  const Staging& staging_;
  std::vector<Tell> tells_;
};

// Gives the stages that repeat each other the least of their chunk sizes.
void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<int64_t>& chunk_sizes);
void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<SymInt>& chunk_sizes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_STAGES_EXACT_REPEATS_H_
