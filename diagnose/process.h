// Runs work in a child process, which may crash or hang.

#ifndef AUTOCHUNK_DIAGNOSE_PROCESS_H_
#define AUTOCHUNK_DIAGNOSE_PROCESS_H_

#include <chrono>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace autochunk {

using Seconds = std::chrono::duration<double>;

struct ChildResult {
  int status = 0;  // Its exit status, unless a signal ended it.
  int signal = 0;
  bool timed_out = false;
  std::string output;  // The end of its standard output and error together.

  bool succeeded() const { return status == 0 && signal == 0; }
};

// `work` returns the exit status. At the limit the child is killed, with all
// that it has started. Fails as cancelled if a signal handler runs meanwhile.
absl::StatusOr<ChildResult> RunInChild(absl::FunctionRef<int()> work,
                                       Seconds limit);

// The same for a program, which is looked for on PATH.
absl::StatusOr<ChildResult> RunProgram(const std::vector<std::string>& words,
                                       Seconds limit);

// With our own input and output, and no limit.
absl::StatusOr<ChildResult> RunInForeground(
    const std::vector<std::string>& words);

// A new directory, which goes with all that is in it.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory();

  absl::StatusOr<std::string> PathOf(const std::string& name) const;

 private:
  std::string path_;
  bool exists_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_DIAGNOSE_PROCESS_H_
