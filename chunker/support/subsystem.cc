#include "chunker/support/subsystem.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/macros.h"

namespace autochunk {
namespace {

// In the order of the enum.
constexpr std::array<absl::string_view, 9> kBackendNames = {
    "eager",        "aot_eager", "inductor", "off",           "translation",
    "canonicalize", "chunking",  "tidying",  "compiled_loops"};

std::vector<const Subsystem*>& Registered() {
  static auto* const kAll = new std::vector<const Subsystem*>;
  return *kAll;
}

std::string Where(const Node* node) {
  if (node == nullptr) return "";
  std::string text = absl::StrCat("`", node->name(), "` (", node->target(),
                                  ", ", node->type().Brief(), ")");
  if (const Location& at = node->location())
    absl::StrAppend(&text, " at ", at->file, ":", at->line, ": ", at->code);
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return text;
}

}  // namespace

absl::string_view NameOf(Backend backend) {
  return kBackendNames[static_cast<size_t>(backend)];
}

Subsystem::Subsystem(Backend backend, absl::string_view name, Kind kind,
                     absl::string_view what)
    : backend(backend), name(name), kind(kind), what(what) {
  AC_CHECK(Find(name) == nullptr);
  Registered().push_back(this);
}

std::vector<const Subsystem*> Subsystem::All() {
  std::vector<const Subsystem*> all = Registered();
  std::ranges::sort(all, {}, [](const Subsystem* subsystem) {
    return std::pair(subsystem->backend, subsystem->name);
  });
  return all;
}

const Subsystem* Subsystem::Find(absl::string_view name) {
  const auto found = std::ranges::find(Registered(), name, &Subsystem::name);
  return found == Registered().end() ? nullptr : *found;
}

absl::StatusOr<Step> Step::Parse(absl::string_view backend,
                                 absl::string_view subsystem,
                                 absl::string_view max) {
  Step step;
  if (!backend.empty()) {
    const auto* found = std::ranges::find(kBackendNames, backend);
    if (found == kBackendNames.end())
      return Invalid("there is no backend `", backend, "`; there are ",
                     absl::StrJoin(kBackendNames, ", "));
    step.backend = static_cast<Backend>(found - kBackendNames.begin());
  }
  step.subsystem = Subsystem::Find(subsystem);
  if (!subsystem.empty() && step.subsystem == nullptr) {
    std::vector<absl::string_view> names;
    for (const Subsystem* each : Subsystem::All()) names.push_back(each->name);
    return Invalid("there is no subsystem `", subsystem, "`; there are ",
                   absl::StrJoin(names, ", "));
  }
  if (max.empty()) return step;
  if (!absl::SimpleAtoi(max, &step.max) || step.max < 0)
    return Invalid("the maximum must be a count, not `", max, "`");
  if (step.max > 0 && (step.subsystem == nullptr ||
                       step.subsystem->kind != Subsystem::Kind::kCounted))
    return Invalid("a maximum needs a subsystem that is counted");
  return step;
}

std::string Step::ToString() const {
  if (*this == Step()) return "everything on";
  std::string text = absl::StrCat("backend ", NameOf(backend));
  if (subsystem != nullptr)
    absl::StrAppend(&text, ", ", subsystem->name, " off");
  if (max > 0) absl::StrAppend(&text, " after the first ", max);
  return text;
}

bool Switchboard::Allows(const Subsystem& subsystem, const Node* node) {
  if (subsystem.backend > step_.backend) return false;
  const int64_t number = ++counts_[std::string(subsystem.name)];
  const bool is_counted = subsystem.kind == Subsystem::Kind::kCounted;
  if (observe_ && subsystem.backend == step_.backend &&
      (is_counted || number == 1))
    observe_({&subsystem, number, Where(node)});
  return &subsystem != step_.subsystem || number <= step_.max;
}

}  // namespace autochunk
