// Cuts one region out of the graph before and after the pass, as two graphs
// that can be run and compared with no other op of the program.

#ifndef AUTOCHUNK_CHUNKER_REWRITE_REGION_PAIR_H_
#define AUTOCHUNK_CHUNKER_REWRITE_REGION_PAIR_H_

#include <string>

#include "chunker/loops/splice.h"
#include "chunker/prepare/expanded_graph.h"
#include "chunker/regions/analysis.h"

namespace autochunk {

// A chunked region as two graphs of their own, with the same inputs and
// results.
struct RegionPair {
  std::string name;
  Graph before;
  Graph after;
};

// Each keeps the order of the graph that it comes from. Beside the region:
//
//  - A composite op that the region has a part of is there whole, and before
//    the pass it is the user's op.
//  - Indices, masks and counts are derived from the labels. Random labels then
//    give ones that agree with each other, as random values of each would not.
//  - Whatever may write to the region's memory is there as a stand-in that
//    does. After the pass, so is a caller who overwrites the volatile inputs
//    between forward and backward.
RegionPair CutOutRegion(const Analysis& analysis, const Spliced& spliced,
                        int region, const ExpandedGraph& copy);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REWRITE_REGION_PAIR_H_
