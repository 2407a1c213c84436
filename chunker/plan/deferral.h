// Decisions for eager code. There the pass sees no program, only the record of
// what was done with a value that was put off. What to put off has to be said
// in advance, and a record can still be run op by op, as it was written.

#ifndef AUTOCHUNK_CHUNKER_PLAN_DEFERRAL_H_
#define AUTOCHUNK_CHUNKER_PLAN_DEFERRAL_H_

#include <cstdint>

#include "chunker/options.h"
#include "chunker/report.h"
#include "chunker/support/context.h"
#include "graph/graph.h"

namespace autochunk {

// A value is put off if it passes all of these.
struct DeferralPolicy {
  // It has this many bytes.
  int64_t least_bytes;
  // It has this many times the elements of each activation that it is made
  // from.
  int64_t amplification;
  // No weight that it is made from has more than this many times its elements.
  int64_t most_weight;
  // Within a model, a value that is made from a weight is at least 1 / this as
  // wide as the model's widest weight; 0 if any width will do.
  int64_t narrowest;
  // Within a model, what `amplification` is for a value made from no weight.
  int64_t amplification_of_activations;
  // A record is cut once its large values have been reduced, and the result
  // used with a large value again, this many times in a row.
  int64_t most_rounds;
  // A value is computed whole rather than more than this many times in chunks.
  // Each thin slice that is read counts as a time.
  int64_t most_repeats;
  // A time for the sake of thin slices counts as at least this many, since each
  // tends to be compiled anew.
  int64_t repeats_per_slicing;
  // A large value that is needed whole is still computed in chunks if one that
  // it is made from has more than this many times its bytes.
  int64_t shrinkage;
};

DeferralPolicy PolicyFor(const Options& options, const DeviceProfile& device);

// What a record's graph takes if it is run op by op.
struct EagerCost {
  double peak = 0;
  int64_t results = 0;    // Bytes, of its outputs and gradients.
  int64_t largest = 0;    // Bytes, of its largest other value.
  int64_t gradients = 0;  // Bytes, of those among the results.
};

EagerCost CostOfEager(const Graph& graph, const Context& context);

// A record's budget leaves out its results, which no plan can do without. It is
// preferred that its gradients fit in all the same, as they must when compiled.
Options WithRoomForResults(Options options, const EagerCost& eager);

// Whether to compile a record that has no loop, and whose compiled form has
// this peak. `options` has room for the results.
bool PaysToCompile(const EagerCost& eager, int64_t compiled_peak,
                   const Options& options);

// Whether a value about as large as the record's largest still exists whole.
bool StoresWhole(const EagerCost& eager, const Report& report);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_PLAN_DEFERRAL_H_
