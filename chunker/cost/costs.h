// What each way of running a region costs, as plain numbers for the planner.

#ifndef AUTOCHUNK_CHUNKER_COST_COSTS_H_
#define AUTOCHUNK_CHUNKER_COST_COSTS_H_

#include <cstdint>
#include <vector>

namespace autochunk {

// A loop's bytes and seconds are linear in its chunk size, unless the device
// has to wait for the host, or the buffers are too large to be recycled.
struct LoopCost {
  int phase = 0;
  int64_t extent = 1;
  int64_t rows_per_tile = 1;  // Of the device's products.
  int64_t rows_per_step = 1;  // The other factors of the cut dim.
  double bytes = 0;  // All that the region holds, at a chunk size of 0.
  double bytes_per_step = 0;
  double seconds_per_chunk = 0;
  double seconds_per_step = 0;
  double least_seconds_per_chunk = 0;  // However small the chunk.
  // Chunks above this share of the extent need fresh pages, which add these
  // seconds to the whole loop.
  double recycled_share = 1;
  double seconds_of_fresh_pages = 0;
};

struct WayCost {
  // By phase: the most that the region holds outside its loops, and what it
  // holds until the next phase. Results of earlier phases are not counted.
  std::vector<double> peak;
  std::vector<double> held;
  double seconds = 0;                 // Outside its loops.
  std::vector<LoopCost> loops;        // One for each stage.
  double seconds_of_fresh_pages = 0;  // Outside its loops, beyond `seconds`.
};

struct RegionCost {
  std::vector<int> slots;     // For each phase, its place in the baseline.
  std::vector<WayCost> ways;  // The first leaves it unchunked.
  double largest_bytes = 0;
};

// What a graph takes if it recomputes some of what it would have saved.
struct RecomputeStep {
  double peak = 0;
  double seconds = 0;  // More than before.
  double bytes = 0;    // Of those values.
};

struct Costs {
  // The memory that the rest of the graph holds over time. Slots alternate
  // between a stretch of other nodes and one phase of a region.
  std::vector<double> baseline;
  double other_seconds = 0;
  std::vector<RegionCost> regions;
  double doubt = 1;  // A plan may take this many times its estimate.
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_COSTS_H_
