#ifndef AUTOCHUNK_CLI_FLAGS_H_
#define AUTOCHUNK_CLI_FLAGS_H_

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"
#include "base/macros.h"
#include "chunker/options.h"

namespace autochunk {

// What may follow a subcommand.
struct Syntax {
  // Names such as "--verify" and "--seed=", where "=" marks one that takes a
  // value.
  absl::string_view flags;
  // How many other words there must be; with none, any number.
  std::optional<size_t> files = 1;
  // Whether it also takes the flags of PlanningOptions.
  bool plans = false;
  // Whether the words after "--" are a program to run, rather than files.
  bool runs_program = false;
};

extern const absl::string_view kPlanningHelp;

// The words after a subcommand.
class Flags {
 public:
  static absl::StatusOr<Flags> Parse(const std::vector<std::string>& words,
                                     const Syntax& syntax,
                                     const RuleRegistry& rules);

  const std::string& file(size_t index) const { return files_[index]; }
  const std::vector<std::string>& files() const { return files_; }
  const std::vector<std::string>& program() const { return program_; }
  bool Has(const std::string& name) const { return values_.contains(name); }
  // The last one given.
  std::optional<std::string> Value(const std::string& name) const;
  std::vector<std::string> All(const std::string& name) const;

  // With no values, this removes the flag.
  void Set(const std::string& name, std::vector<std::string> values);
  // The flags as they could be given again.
  std::vector<std::string> Words() const;

  // From values like "s0=512,s1=4".
  absl::StatusOr<Sizes> NamedCounts(const std::string& name) const;
  absl::StatusOr<Sizes> GivenSizes() const { return NamedCounts("--size"); }
  absl::StatusOr<uint64_t> Seed() const {
    return Integer<uint64_t>("--seed", 0, 0);
  }
  absl::StatusOr<int> Count(int otherwise) const {
    return Integer("--count", 1, otherwise);
  }
  absl::StatusOr<Options> GivenOptions() const;
  // Those, and the bisector's step if there is one.
  absl::StatusOr<Options> PlanningOptions() const;

 private:
  template <typename T>
  absl::StatusOr<T> Integer(const std::string& name, T least, T value) const {
    const std::optional<std::string> text = Value(name);
    if (!text || (absl::SimpleAtoi(*text, &value) && value >= least))
      return value;
    return Invalid(
        name, " takes ",
        least == 1 ? "a positive integer" : "an integer of at least 0 and",
        " below 2^", std::numeric_limits<T>::digits, ", not `", *text, "`");
  }

  const RuleRegistry* rules_ = nullptr;
  std::shared_ptr<const RuleRegistry> own_rules_;  // With those of --rules.
  std::vector<std::string> files_;
  std::vector<std::string> program_;
  std::map<std::string, std::vector<std::string>> values_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_FLAGS_H_
