// `x == amax(x)` finds the maximum only if both see the same bits of x. When
// one loop selects a value from x and a later one computes x again to compare
// with it, rounding must not differ, and a product rounds by its shapes. So the
// later loop has to repeat the earlier one exactly: the same cut, in the same
// chunks.

#ifndef AUTOCHUNK_CHUNKER_EXACT_REPEATS_H_
#define AUTOCHUNK_CHUNKER_EXACT_REPEATS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "chunker/stages.h"

namespace autochunk {

bool IsComparison(const Node& node);

class ExactRepeats {
 public:
  explicit ExactRepeats(const Staging& staging);

  // Notes in `stage` which of the earlier ones it repeats, or says why it
  // cannot.
  std::optional<Refusal> Match(const std::vector<Stage>& earlier,
                               Stage& stage) const;

 private:
  struct Tie {
    const Node* comparison;
    const Node* selection;  // The exit on the way to it,
    const Node* source;     // and the large value that this is a part of.
  };

  const Graph& graph_;
  std::vector<Tie> ties_;
};

// Gives the stages that repeat each other the least of their chunk sizes.
void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<int64_t>& chunk_sizes);
void EqualiseRepeats(const std::vector<Stage>& stages,
                     std::vector<SymInt>& chunk_sizes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_EXACT_REPEATS_H_
