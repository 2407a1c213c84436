#ifndef AUTOCHUNK_CLI_FLAGS_H_
#define AUTOCHUNK_CLI_FLAGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "chunker/options.h"

namespace autochunk {

// The words after a subcommand. Abseil's flags are global and cannot repeat,
// whereas each subcommand has its own, and --size and --drop-output may.
class Flags {
 public:
  // `known` lists names such as "--verify" and "--seed=", where "=" marks one
  // that takes a value. `files` is how many other words there must be.
  static absl::StatusOr<Flags> Parse(const std::vector<std::string>& words,
                                     absl::string_view known, size_t files);

  const std::string& file(size_t index) const { return files_[index]; }
  bool Has(const std::string& name) const { return values_.contains(name); }
  // The last one given.
  std::optional<std::string> Value(const std::string& name) const;

  absl::StatusOr<Sizes> GivenSizes() const;
  absl::StatusOr<uint64_t> Seed() const;
  absl::StatusOr<Options> PlanningOptions() const;

 private:
  std::vector<std::string> All(const std::string& name) const;

  std::vector<std::string> files_;
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_FLAGS_H_
