// Is an op's rule true, and its kernel as the pass assumes?

#ifndef AUTOCHUNK_OPCHECK_CHECKS_H_
#define AUTOCHUNK_OPCHECK_CHECKS_H_

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "opcheck/device.h"
#include "opcheck/failures.h"
#include "opcheck/spec.h"
#include "opcheck/trials.h"
#include "rules/registry.h"

namespace autochunk::opcheck {

inline constexpr std::array<absl::string_view, 5> kCheckNames = {
    "schema",       // It writes to no operand, and only a view aliases one.
    "fake_tensor",  // Its inferred type, also from symbols, is what it returns.
    "chunking_static", "chunking_dynamic", "linearity"};

// The trials of one of the last three.
std::vector<Trial> TrialsOf(absl::string_view check, const Claims& claims);

struct CheckRun {
  Sampling sampling;
  std::vector<std::string> checks;
  const RuleRegistry* rules = &RuleRegistry::BuiltIn();
  // Told of the first failure of each check: the graphs, as a Trial has them,
  // and their inputs.
  std::function<void(const Verdict&, const Trial&, const std::vector<Tensor>&)>
      on_failure;
};

// One verdict for each check, named like "schema@eigen". A claim that no tuple
// puts to the test is a failure.
absl::StatusOr<std::vector<Verdict>> CheckOp(const Spec& spec,
                                             const CheckRun& run,
                                             Device& device,
                                             const Failures& known);

// `graph` without inputs, which it builds from numbers in their place.
Graph WithInputsInlined(const Graph& graph, const Sizes& sizes,
                        const std::vector<Tensor>& inputs);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_CHECKS_H_
