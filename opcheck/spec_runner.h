// Runs a spec's tuples on devices. Each must accept the valid ones, refuse the
// invalid ones, and agree with the first device.

#ifndef AUTOCHUNK_OPCHECK_SPEC_RUNNER_H_
#define AUTOCHUNK_OPCHECK_SPEC_RUNNER_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "opcheck/device.h"
#include "opcheck/failures.h"
#include "opcheck/spec.h"

namespace autochunk::opcheck {

struct SpecRun {
  Sampling sampling;  // With `invalid`, for each constraint.
  bool invalid = false;
  bool out = false;  // The variants that write or add to a given buffer.
};

// One verdict for each device, named like "valid@eigen", "out@eigen" or
// "invalid:dim.range@eigen"; and for each but the first, one on their results,
// named like "valid-agrees@torch-cpu".
absl::StatusOr<std::vector<Verdict>> RunSpec(
    const Spec& spec, const SpecRun& run, const std::vector<Device*>& devices,
    const Failures& known);

// All that those names can be, before the "@".
std::vector<std::string> SpecTestsOf(const Spec& spec);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_SPEC_RUNNER_H_
