#include "diagnose/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "base/macros.h"

namespace autochunk {
namespace {

constexpr size_t kMaxOutput = 1 << 16;
constexpr int kPollMilliseconds = 20;
// What a shell exits with if it cannot run a program.
constexpr int kCannotRun = 127;

absl::Status SystemError(absl::string_view what, int number = errno) {
  return absl::FailedPreconditionError(
      absl::StrCat(what, ": ", std::strerror(number)));
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void Reap(pid_t child, ChildResult& result) {
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  result.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  result.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

bool HasExited(pid_t child) {
  siginfo_t info = {};
  return waitid(P_PID, child, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
         info.si_pid != 0;
}

[[noreturn]] void BeChild(int output, absl::FunctionRef<int()> work) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core_files = {0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  const int status = work();
  std::fflush(nullptr);
  _exit(status);
}

// Collects output until the child ends or its time does; false if interrupted.
bool Watch(pid_t child, int output, Seconds limit, ChildResult& result) {
  const auto start = std::chrono::steady_clock::now();
  std::array<char, 4096> block = {};
  pollfd source = {output, POLLIN, 0};
  while (!result.timed_out) {
    const bool has_exited = HasExited(child);
    const int ready = poll(&source, 1,
                           has_exited      ? 0
                           : source.fd < 0 ? 1
                                           : kPollMilliseconds);
    if (ready < 0) return false;
    const ssize_t count =
        ready > 0 ? read(output, block.data(), block.size()) : 0;
    if (count > 0) {
      result.output.append(block.data(), count);
      if (result.output.size() > 2 * kMaxOutput)
        result.output.erase(0, kMaxOutput);
    } else if (has_exited) {
      break;
    } else if (ready > 0) {
      source.fd = -1;  // Closed, so there is only the exit to wait for.
    }
    result.timed_out = std::chrono::steady_clock::now() - start > limit;
  }
  return true;
}

}  // namespace

absl::StatusOr<ChildResult> RunInChild(absl::FunctionRef<int()> work,
                                       Seconds limit) {
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    return SystemError("cannot make a pipe");
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) BeChild(ends[1], work);
  const int error = errno;
  close(ends[1]);
  ChildResult result;
  const bool finished = child > 0 && Watch(child, ends[0], limit, result);
  close(ends[0]);
  if (child < 0) return SystemError("cannot start a process", error);
  kill(-child, SIGKILL);
  kill(child, SIGKILL);
  Reap(child, result);
  if (!finished) return absl::CancelledError("interrupted");
  return result;
}

absl::StatusOr<ChildResult> RunProgram(const std::vector<std::string>& words,
                                       Seconds limit) {
  return RunInChild(
      [&] {
        std::vector<std::string> copy = words;
        execvp(words[0].c_str(), Pointers(copy).data());
        std::fprintf(stderr, "cannot run %s: %s\n", words[0].c_str(),
                     std::strerror(errno));
        return kCannotRun;
      },
      limit);
}

absl::StatusOr<ChildResult> RunInForeground(
    const std::vector<std::string>& words) {
  std::vector<std::string> copy = words;
  std::fflush(nullptr);
  pid_t child = 0;
  if (const int error = posix_spawnp(&child, words[0].c_str(), nullptr, nullptr,
                                     Pointers(copy).data(), environ))
    return SystemError(absl::StrCat("cannot run ", words[0]), error);
  ChildResult result;
  Reap(child, result);
  return result;
}

TemporaryDirectory::TemporaryDirectory() {
  std::error_code error;
  path_ = std::filesystem::absolute(
      std::filesystem::temp_directory_path(error) / "autochunk-XXXXXX", error);
  exists_ = mkdtemp(path_.data()) != nullptr;
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code error;
  if (exists_) std::filesystem::remove_all(path_, error);
}

absl::StatusOr<std::string> TemporaryDirectory::PathOf(
    const std::string& name) const {
  if (!exists_)
    return Invalid("cannot make a temporary directory like ", path_);
  return absl::StrCat(path_, "/", name);
}

}  // namespace autochunk
