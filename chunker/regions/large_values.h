// What "large" means. An amplifier makes a value with more elements than any of
// its operands, as a matrix product or a broadcast can. Its floor is the size
// of the small values that it starts from. Around it, a value is large if it
// has more elements than that floor, unless it is a weight or a weight's
// gradient.

#ifndef AUTOCHUNK_CHUNKER_REGIONS_LARGE_VALUES_H_
#define AUTOCHUNK_CHUNKER_REGIONS_LARGE_VALUES_H_

#include <cstdint>
#include <vector>

#include "chunker/support/context.h"
#include "graph/graph.h"
#include "graph/views.h"

namespace autochunk {

class Amplification {
 public:
  struct Facts {
    bool has_rule = false;
    bool is_mask = false;  // See Regions.
    bool is_amplifier = false;
    int64_t stored = 0;  // Elements in its storage; an expand adds none.
    int64_t origin = 0;  // Elements in the largest value that it was made from.
    int64_t floor = 0;   // For an amplifier; see Region.
    // It starts a region if none has reached it: it scatters a few values into
    // a constant, as the gradient of a top-k or a thin slice does, or it
    // convolves a few large pictures.
    bool is_last_resort = false;
    // For logits that are no larger than their weight, and for what follows
    // from them at their size: the elements of that weight.
    int64_t weight = 0;
    bool is_weight = false;  // Such a weight or its gradient, which stay whole.
  };

  Amplification(const Graph& graph, const Context& context);

  const Facts& operator[](const Node* node) const { return facts_[node]; }

  bool IsLarge(const Node* node, int64_t floor) const {
    return facts_[node].stored > floor && !facts_[ViewBase(node)].is_weight;
  }

  // The amplifiers to start regions from, the most promising first.
  std::vector<const Node*> Seeds() const;

 private:
  void Measure(const Node* node);
  void MeasureScatter(const Node* node);
  void MeasureAgainstWeight(const Node* node);
  void MeasureConvolution(const Node* node);

  const Context& context_;
  std::vector<Node*> nodes_;
  NodeMap<Facts> facts_;
};

// A table of indices that is made from positions, such as their offsets, is cut
// from this many times below the floor. Its elements are wide, and it is cheap.
inline constexpr int64_t kTablesBelowFloor = 16;

// Whether it is a convolution, or its gradient, with no batch worth cutting.
bool ConvolvesFewPictures(const Node& node, const Context& context);

// The index of a gather or a scatter; else null.
const Node* IndexOf(const Node& node);

// Marks what should exist only in chunks, in a region's own graph: the large
// values that it computes, and their views and tuples.
NodeMap<bool> LargeValues(const Graph& graph, int64_t floor,
                          const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REGIONS_LARGE_VALUES_H_
