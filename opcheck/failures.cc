#include "opcheck/failures.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "rules/table_text.h"

namespace autochunk::opcheck {

absl::string_view Failures::BuiltInText() {
  return
#include "opcheck/known_failures.inc"
      ;
}

absl::StatusOr<Failures> Failures::Parse(
    absl::string_view text,
    absl::FunctionRef<absl::Status(const Entry&)> check) {
  Failures failures;
  AC_RETURN_IF_ERROR(
      ForEachRow(text, "failures", [&](const std::vector<std::string>& cells) {
        if (cells.size() < 4 || cells[3].empty())
          return Invalid("expected `op | test | xfail or skip | reason`");
        absl::string_view action = cells[2];
        const bool is_narrow = absl::ConsumePrefix(&action, "xfail if ");
        if (!is_narrow && action != "xfail" && action != "skip")
          return Invalid("expected xfail or skip, not `", action, "`");
        Entry entry{cells[0], cells[1], cells[2] == "skip",
                    std::string(is_narrow ? action : ""),
                    absl::StrJoin(cells.begin() + 3, cells.end(), " | ")};
        if (failures.Find(entry.op, entry.test) != nullptr)
          return Invalid("this op and test are listed already");
        if (!failures.entries_.empty()) {
          const Entry& last = failures.entries_.back();
          if (std::tie(entry.op, entry.test) < std::tie(last.op, last.test))
            return Invalid("the file must be sorted, and this belongs before `",
                           last.op, " | ", last.test, "`");
        }
        AC_RETURN_IF_ERROR(check(entry));
        failures.entries_.push_back(std::move(entry));
        return absl::OkStatus();
      }));
  return failures;
}

const Failures::Entry* Failures::Find(absl::string_view op,
                                      absl::string_view test) const {
  for (const Entry& entry : entries_) {
    if (entry.op == op && entry.test == test) return &entry;
  }
  return nullptr;
}

bool Failures::Skips(absl::string_view op, absl::string_view test) const {
  const Entry* entry = Find(op, test);
  return entry != nullptr && entry->skips;
}

Standing Failures::Judge(const Verdict& verdict) const {
  const Entry* entry = Find(verdict.op, verdict.test);
  if (entry == nullptr)
    return verdict.failures.empty() ? Standing::kPassed : Standing::kFailed;
  if (entry->skips) return Standing::kSkipped;
  if (verdict.failures.empty()) return Standing::kUnexpectedSuccess;
  auto is_expected = [&](const std::string& failure) {
    return absl::StrContains(failure, entry->only_with);
  };
  return std::ranges::all_of(verdict.failures, is_expected)
             ? Standing::kExpectedFailure
             : Standing::kFailed;
}

}  // namespace autochunk::opcheck
