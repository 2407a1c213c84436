#include "diagnose/bisect_log.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/macros.h"

namespace autochunk {
namespace {

constexpr const char* kName = ".autochunk-bisect";
constexpr const char* kBackend = "AUTOCHUNK_BISECT_BACKEND";
constexpr const char* kSubsystem = "AUTOCHUNK_BISECT_SUBSYSTEM";
constexpr const char* kMax = "AUTOCHUNK_BISECT_MAX";
constexpr absl::string_view kHeader = "autochunk.bisect 1";

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Someone else's file in a shared directory must not steer our runs.
bool IsOwnFile(const std::string& path) {
  struct stat status = {};
  return stat(path.c_str(), &status) == 0 && status.st_uid == geteuid();
}

}  // namespace

BisectLog BisectLog::Here() {
  const std::string named = Variable(kVariable);
  return BisectLog(named.empty() ? kName : named);
}

std::optional<BisectLog> BisectLog::Current() {
  if (!Variable(kVariable).empty())
    return IsOwnFile(Here().path()) ? std::optional(Here()) : std::nullopt;
  std::error_code error;
  for (std::filesystem::path directory = std::filesystem::current_path(error);;
       directory = directory.parent_path()) {
    if (IsOwnFile(directory / kName)) return BisectLog(directory / kName);
    if (directory == directory.parent_path()) return std::nullopt;
  }
}

absl::Status BisectLog::Append(const std::string& lines) const {
  std::ofstream file(path_, std::ios::app);
  return (file << lines).flush() ? absl::OkStatus()
                                 : Invalid("cannot write to ", path_);
}

absl::StatusOr<BisectLog::State> BisectLog::Read() const {
  auto damaged = [&] {
    return Invalid(path_,
                   " is not a search of this version of autochunk; `autochunk "
                   "bisect end` removes it");
  };
  std::ifstream file(path_);
  std::string line;
  if (!std::getline(file, line) || line != kHeader) return damaged();
  State state;
  while (std::getline(file, line)) {
    std::vector<std::string> fields = absl::StrSplit(line, '\t');
    fields.resize(4);
    if (fields[0] == "step") {
      const absl::StatusOr<Step> step =
          Step::Parse(fields[1], fields[2], fields[3]);
      if (!step.ok()) return damaged();
      state.open = {.step = *step};
    } else if (!state.open) {
      continue;  // From a program that outlived its step.
    } else if (fields[0] == "ran") {
      state.open->reached_pass = true;
      state.open->has_dynamo |= fields[1] == "dynamo";
    } else if (fields[0] == "use") {
      Use use{Subsystem::Find(fields[1]), 0, fields[3]};
      if (use.subsystem == nullptr || !absl::SimpleAtoi(fields[2], &use.number))
        return damaged();
      state.open->uses.push_back(std::move(use));
    } else if (fields[0] == "good" || fields[0] == "bad") {
      state.open->is_good = fields[0] == "good";
      state.answered.push_back(*std::exchange(state.open, std::nullopt));
    } else {
      return damaged();
    }
  }
  return state;
}

absl::StatusOr<BisectLog::Next> BisectLog::Advance(const State& state,
                                                   std::string lines) const {
  Next next = internal::NextStep(state.answered);
  if (const Step* step = std::get_if<Step>(&next)) {
    absl::StrAppend(&lines, "step\t", NameOf(step->backend), "\t",
                    step->subsystem == nullptr ? "" : step->subsystem->name,
                    "\t", step->max, "\n");
  }
  AC_RETURN_IF_ERROR(Append(lines));
  return next;
}

absl::StatusOr<BisectLog::Next> BisectLog::Start() const {
  if (IsOwnFile(path_))
    return Invalid("a search is under way in ", path_,
                   "; `autochunk bisect end` drops it");
  return Advance({}, absl::StrCat(kHeader, "\n"));
}

absl::StatusOr<BisectLog::Next> BisectLog::Answer(bool is_good,
                                                  bool insists) const {
  AC_ASSIGN_OR_RETURN(State state, Read());
  if (!state.open) return internal::NextStep(state.answered);
  if (!state.open->reached_pass && !insists) {
    return Invalid(
        "no program has run autochunk since the last answer; run yours in the "
        "directory of ",
        path_, " or below it");
  }
  state.open->is_good = is_good;
  state.answered.push_back(*state.open);
  return Advance(state, is_good ? "good\n" : "bad\n");
}

absl::Status BisectLog::End() const {
  return unlink(path_.c_str()) == 0 ? absl::OkStatus()
                                    : Invalid("cannot remove ", path_);
}

absl::StatusOr<std::shared_ptr<Switchboard>> BisectLog::Join(
    bool has_dynamo) const {
  AC_ASSIGN_OR_RETURN(const State state, Read());
  if (!state.open) return nullptr;
  AC_RETURN_IF_ERROR(Append(has_dynamo ? "ran\tdynamo\n" : "ran\n"));
  // Each use is written before it happens, since it may be the one that
  // crashes.
  return std::make_shared<Switchboard>(
      state.open->step, [log = *this](const Use& use) {
        log.Append(absl::StrCat("use\t", use.subsystem->name, "\t", use.number,
                                "\t", use.where, "\n"))
            .IgnoreError();
      });
}

bool IsStepPinned() {
  return !(Variable(kBackend) + Variable(kSubsystem) + Variable(kMax)).empty();
}

absl::StatusOr<std::shared_ptr<Switchboard>> AmbientSwitchboard(
    bool has_dynamo) {
  if (IsStepPinned()) {
    const absl::StatusOr<Step> step =
        Step::Parse(Variable(kBackend), Variable(kSubsystem), Variable(kMax));
    AC_RETURN_IF_ERROR(Within("AUTOCHUNK_BISECT_*", step.status()));
    return std::make_shared<Switchboard>(*step);
  }
  const std::optional<BisectLog> log = BisectLog::Current();
  if (!log) return nullptr;
  return log->Join(has_dynamo);
}

}  // namespace autochunk
