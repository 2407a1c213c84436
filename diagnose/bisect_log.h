// A search that spans processes. Its state is one file that only grows: the
// bisector appends a step, the program what it used, and then comes the answer.

#ifndef AUTOCHUNK_DIAGNOSE_BISECT_LOG_H_
#define AUTOCHUNK_DIAGNOSE_BISECT_LOG_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "diagnose/bisect_search.h"

namespace autochunk {

class BisectLog {
 public:
  // Names the file, in the place of `.autochunk-bisect` in this directory or
  // the nearest one above that has it.
  static constexpr const char* kVariable = "AUTOCHUNK_BISECT_LOG";

  using Next = std::variant<Step, Finding>;

  explicit BisectLog(std::string path) : path_(std::move(path)) {}

  // Where a search would start now, and the one that is under way.
  static BisectLog Here();
  static std::optional<BisectLog> Current();

  const std::string& path() const { return path_; }

  absl::StatusOr<Next> Start() const;
  // Unless `insists`, an answer is refused if no program has taken the step.
  absl::StatusOr<Next> Answer(bool is_good, bool insists) const;
  absl::Status End() const;

  // For the program: null once the search is over.
  absl::StatusOr<std::shared_ptr<Switchboard>> Join(bool has_dynamo) const;

 private:
  struct State {
    std::vector<internal::Trial> answered;
    std::optional<internal::Trial> open;
  };

  absl::StatusOr<State> Read() const;
  absl::Status Append(const std::string& lines) const;
  absl::StatusOr<Next> Advance(const State& state, std::string lines) const;

  std::string path_;
};

bool IsStepPinned();

// What this process is to do: the step that AUTOCHUNK_BISECT_BACKEND,
// _SUBSYSTEM and _MAX pin, or else that of the search under way. Normally null.
absl::StatusOr<std::shared_ptr<Switchboard>> AmbientSwitchboard(
    bool has_dynamo = false);

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_BISECT_LOG_H_
