// What an analysis may need to know of an op beyond its schema. Analyses ask
// for a trait, never for a name, so that a new op joins them in one place.

#ifndef AUTOCHUNK_GRAPH_TRAITS_H_
#define AUTOCHUNK_GRAPH_TRAITS_H_

#include <cstdint>

#include "graph/node.h"

namespace autochunk {

// An op that is not listed has none, which each analysis takes as the safe
// answer.
enum class Trait : uint8_t {
  // How it treats a difference in the last place of an operand.
  kSmooth,            // Pointwise, and continuous with a bounded slope.
  kSmoothIfPositive,  // The same, wherever its operands are positive.
  kSelects,           // Each element of the result is one of an operand's.
  kCompares,
  kAdds,
  kSearches,  // It finds an operand's place among boundaries.
  kDivides,
  kRaisesToPower,
  kAlwaysPositive,
  kKeepsPositive,

  // What it does with memory.
  kConverts,          // It copies its operand into another dtype.
  kClones,            // It copies its operand as it is.
  kMayChangeNothing,  // With some arguments, and then Inductor drops it.
  kBroadcasts,        // A view whose elements overlap.
  kMayCopy,           // A view only if the strides allow it.
  kConcatenates,      // It copies its operands side by side.
  kFills,             // A constant of a given shape.
  kReadsOnlyType,
  kScatters,   // It puts `src` into `self` at `index`.
  kPutsSlice,  // It puts `src` in the place of a slice of `self`.
  kUpdates,    // It copies `self`, and then writes to some places of the copy.
  kEmbeds,     // It looks up rows of a model's table.
  kNeverRepeated,  // Inductor fuses it, but the partitioner does not know that.
  // Inductor compiles it like a reduction, and ATen has no good kernel for it.
  kRunsInKernel,

  // What a library's kernel does.
  kConvolves,
  kMeasuresDistances,
  kSamplesGrid,
  kRanks,  // It finds the largest few.
  kSorts,

  // The ops from here on have no schema, and are known by their target.
  kReadsStorage,   // It sees the storage and strides behind its operand.
  kDrawsInKernel,  // Random numbers, which Inductor draws where they are used.
  kFindsKth,
  kFindsMedian,
  kMultipliesPacked,  // A product of its first operand with a quantized weight.
};

bool Has(const Node& node, Trait trait);

// Such as exp or log.
bool IsSlowFunction(const Node& node);

struct ProductOperands {
  Node* bias;  // Null if it has none.
  Node* left;
  Node* right;
};

// For an op of the kind kMatmul.
ProductOperands OperandsOfProduct(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_TRAITS_H_
