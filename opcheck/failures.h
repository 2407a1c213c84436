// A failures file lists the tests that are known not to pass, sorted:
//
//   # autochunk failures, version 1
//   aten.positive.default | schema@torch-cpu | xfail | it returns its operand

#ifndef AUTOCHUNK_OPCHECK_FAILURES_H_
#define AUTOCHUNK_OPCHECK_FAILURES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace autochunk::opcheck {

// What one test found for one op.
struct Verdict {
  std::string op;
  std::string test;
  int comparisons = 0;
  std::vector<std::string> failures;
};

enum class Standing : uint8_t {
  kPassed,
  kFailed,
  kExpectedFailure,
  kUnexpectedSuccess,
  kSkipped
};

class Failures {
 public:
  struct Entry {
    std::string op;
    std::string test;
    bool skips = false;  // Else it is expected to fail.
    std::string
        only_with;  // From "xfail if TEXT": each failure must have this text.
    std::string reason;
  };

  // The text of opcheck/failures.txt.
  static absl::string_view BuiltInText();

  // `check` refuses an entry that names nothing. An error begins "line: ".
  static absl::StatusOr<Failures> Parse(
      absl::string_view text,
      absl::FunctionRef<absl::Status(const Entry&)> check);

  const std::vector<Entry>& entries() const { return entries_; }
  const Entry* Find(absl::string_view op, absl::string_view test) const;
  bool Skips(absl::string_view op, absl::string_view test) const;
  Standing Judge(const Verdict& verdict) const;

 private:
  std::vector<Entry> entries_;
};

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_FAILURES_H_
