// What the flags of `opcheck` and `spec` ask for.

#ifndef AUTOCHUNK_CLI_CHECK_SETUP_H_
#define AUTOCHUNK_CLI_CHECK_SETUP_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "cli/flags.h"
#include "opcheck/checks.h"
#include "opcheck/spec_runner.h"

namespace autochunk {

struct CheckSetup {
  // `words` name ops, or go on with the values of --devices.
  static absl::StatusOr<CheckSetup> From(const Flags& flags,
                                         std::vector<std::string> words,
                                         int usual_count);

  std::vector<opcheck::Spec> specs;
  std::vector<std::string> without_spec;  // If every op was asked for.
  std::vector<std::unique_ptr<opcheck::Device>> devices;
  opcheck::Failures failures;
  opcheck::Sampling sampling;
  // Other tuples may miss a known failure.
  bool has_usual_tuples = true;
};

// The values of a flag that takes some of `known`: "--devices a,b", or with
// spaces, in which case the rest are among `words` and are taken out of it.
absl::StatusOr<std::vector<std::string>> ChosenNames(
    const Flags& flags, const std::string& flag,
    absl::Span<const absl::string_view> known, std::vector<std::string>& words);

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_CHECK_SETUP_H_
