#include "formats/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "base/macros.h"
#include "formats/encoding.h"
#include "formats/json.h"
#include "formats/text.h"

namespace autochunk {
namespace {

absl::Status Failed(absl::string_view action, absl::string_view path,
                    int error) {
  return Invalid(path, ": cannot ", action, ": ", std::strerror(error));
}

// Returns 0 or an errno.
int WriteAll(int file, absl::string_view content) {
  while (!content.empty()) {
    const ssize_t written = write(file, content.data(), content.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) content.remove_prefix(written);
  }
  return 0;
}

// For a pipe or a device, which must not be replaced.
int WriteInPlace(const std::string& path, absl::string_view content) {
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return errno;
  const int error = WriteAll(file, content);
  close(file);
  return error;
}

int Replace(const std::string& path, absl::string_view content) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) return WriteInPlace(path, content);
  std::error_code unresolved;
  const std::string target =
      exists ? std::filesystem::canonical(path, unresolved).string() : path;
  if (unresolved) return unresolved.value();
  const std::string temporary = absl::StrCat(target, ".", getpid(), ".tmp");
  const int file =
      open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  if (exists) fchmod(file, old.st_mode & 0777);
  int error = WriteAll(file, content);
  if (error == 0 && fsync(file) != 0) error = errno;
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(temporary.c_str(), target.c_str()) != 0)
    error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  const int file = path == "-" ? dup(STDIN_FILENO)
                               : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return Failed("read", path, errno);
  std::string content;
  std::array<char, 1 << 16> block{};
  ssize_t count = 0;
  while ((count = read(file, block.data(), block.size())) > 0)
    content.append(block.data(), count);
  const int error = errno;
  close(file);
  if (count < 0) return Failed("read", path, error);
  return content;
}

absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content) {
  const int error =
      path == "-" ? WriteAll(STDOUT_FILENO, content) : Replace(path, content);
  return error == 0 ? absl::OkStatus() : Failed("write", path, error);
}

absl::StatusOr<Graph> ReadGraph(const std::string& path) {
  AC_ASSIGN_OR_RETURN(std::string content, ReadFile(path));
  content = PlainText(std::move(content));
  const bool is_json =
      absl::StartsWith(absl::StripLeadingAsciiWhitespace(content), "{");
  absl::StatusOr<Graph> graph =
      is_json ? ParseJson(content) : ParseText(content);
  if (graph.ok()) return graph;
  return Invalid(path == "-" ? "<stdin>" : path, ":", graph.status().message());
}

absl::Status CheckGraphExtension(const std::string& path) {
  for (const char* extension : {".fx", ".py", ".json"}) {
    if (path == "-" || absl::EndsWithIgnoreCase(path, extension))
      return absl::OkStatus();
  }
  return Invalid(
      path,
      ": the name must end in .fx, .py or .json, to say which format to write");
}

absl::Status WriteGraph(const Graph& graph, const std::string& path) {
  AC_RETURN_IF_ERROR(CheckGraphExtension(path));
  return WriteFileAtomically(path, absl::EndsWithIgnoreCase(path, ".json")
                                       ? PrintJson(graph)
                                       : PrintText(graph));
}

}  // namespace autochunk
