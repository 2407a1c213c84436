#include "formats/io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <system_error>

#include "base/bytes.h"
#include "base/macros.h"
#include "formats/support/limits.h"

namespace autochunk {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHeadBytes = 512;
constexpr int kMaxLinks = 40;

absl::Status Failed(absl::string_view action, absl::string_view path) {
  return Invalid(path, ": cannot ", action, ": ", std::strerror(errno));
}

// Null, with errno set, if `stream` is.
std::shared_ptr<std::FILE> Owned(std::FILE* stream) {
  if (stream == nullptr) return nullptr;
  return {stream, std::fclose};
}

// Stops early once `take` returns false. False if it did, or reading failed.
bool ForEachBlock(std::FILE* stream,
                  absl::FunctionRef<bool(absl::string_view)> take) {
  std::array<char, 1 << 16> block{};
  while (const size_t count =
             std::fread(block.data(), 1, block.size(), stream)) {
    if (!take({block.data(), count})) return false;
  }
  return std::ferror(stream) == 0;
}

bool Put(std::FILE* stream, absl::string_view bytes) {
  return bytes.empty() ||
         std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size();
}

// Where a write to `path` lands, which for a link need not exist yet.
fs::path Destination(fs::path path) {
  std::error_code error;
  for (int i = 0; i < kMaxLinks && fs::is_symlink(path, error); ++i)
    path = path.parent_path() / fs::read_symlink(path, error);
  return path;
}

// A file beside its destination, which takes that name only once it is whole.
// Where the file system can, it has no name until then, so that a process that
// is killed leaves nothing behind.
class Draft {
 public:
  explicit Draft(const fs::path& destination)
      : destination_(destination),
        name_(destination.parent_path() /
              absl::StrCat(".autochunk.", getpid(), ".tmp")) {
    const fs::path directory = destination.parent_path() / ".";
    int file =
        access("/proc/self/fd", F_OK) == 0
            ? open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666)
            : -1;
    if (file < 0) {
      file = open(name_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      has_name_ = file >= 0;
    }
    if (file >= 0) stream_ = Owned(fdopen(file, "w"));
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (has_name_) unlink(name_.c_str());
  }

  // Null, with errno set, if it could not be made.
  std::FILE* stream() const { return stream_.get(); }

  bool Commit() {
    const int file = fileno(stream());
    if (struct stat old{}; stat(destination_.c_str(), &old) == 0)
      fchmod(file, old.st_mode & 0777);
    if (fsync(file) != 0) return false;
    has_name_ = has_name_ ||
                linkat(AT_FDCWD, absl::StrCat("/proc/self/fd/", file).c_str(),
                       AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!has_name_ || rename(name_.c_str(), destination_.c_str()) != 0)
      return false;
    has_name_ = false;
    return true;
  }

 private:
  fs::path destination_;
  fs::path name_;
  std::shared_ptr<std::FILE> stream_;
  bool has_name_ = false;
};

// Standard output, a pipe or a device, which must not be replaced.
bool IsStream(const std::string& path) {
  struct stat status{};
  return path == "-" ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::string& path) {
  InputFile file;
  file.name_ = path == "-" ? "<stdin>" : path;
  file.stream_ = Owned(path == "-" ? fdopen(dup(STDIN_FILENO), "r")
                                   : std::fopen(path.c_str(), "re"));
  if (file.stream_ == nullptr) return Failed("read", file.name_);
  if (struct stat status{};
      fstat(fileno(file.stream()), &status) == 0 && S_ISREG(status.st_mode))
    file.size_ = status.st_size;
  file.head_.resize(kHeadBytes);
  file.head_.resize(
      std::fread(file.head_.data(), 1, kHeadBytes, file.stream()));
  if (std::ferror(file.stream()) != 0) return Failed("read", file.name_);
  return file;
}

absl::StatusOr<std::string> InputFile::ReadAll() {
  std::string content = head_;
  bool fits = size_ <= kMaxTextBytes;
  if (fits && size_ > 0) content.reserve(size_);
  if (fits && ForEachBlock(stream(), [&](absl::string_view block) {
        fits = std::ssize(content) + std::ssize(block) <= kMaxTextBytes;
        if (fits) absl::StrAppend(&content, block);
        return fits;
      }))
    return content;
  if (fits) return Failed("read", name_);
  return Invalid(name_, ": the file is larger than the limit of ",
                 FormatBytes(kMaxTextBytes), " for text");
}

absl::Status InputFile::MakeSeekable() {
  if (size_ >= 0) return absl::OkStatus();
  std::shared_ptr<std::FILE> copy = Owned(std::tmpfile());
  auto put = [&](absl::string_view block) { return Put(copy.get(), block); };
  if (copy == nullptr || !put(head_) || !ForEachBlock(stream(), put) ||
      std::fflush(copy.get()) != 0)
    return Failed("copy it to a temporary file", name_);
  size_ = ftello(copy.get());
  stream_ = std::move(copy);
  return absl::OkStatus();
}

absl::Status InputFile::ReadAt(int64_t offset, int64_t count,
                               char* bytes) const {
  if (fseeko(stream(), offset, SEEK_SET) == 0 &&
      std::fread(bytes, 1, count, stream()) == static_cast<size_t>(count))
    return absl::OkStatus();
  return std::feof(stream()) != 0 ? Invalid(name_, ": the file ends too soon")
                                  : Failed("read", name_);
}

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  AC_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return file.ReadAll();
}

absl::Status StreamFileAtomically(
    const std::string& path,
    absl::FunctionRef<absl::Status(std::FILE*)> write) {
  std::optional<Draft> draft;
  std::shared_ptr<std::FILE> device;
  std::FILE* stream = stdout;
  if (!IsStream(path)) {
    stream = draft.emplace(Destination(path)).stream();
  } else if (path != "-") {
    device = Owned(std::fopen(path.c_str(), "we"));
    stream = device.get();
  }
  if (stream == nullptr) return Failed("write", path);
  absl::Status status = write(stream);
  if (std::fflush(stream) != 0 || std::ferror(stream) != 0 ||
      (status.ok() && draft && !draft->Commit()))
    return Failed("write", path);
  return status;
}

absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content) {
  return StreamFileAtomically(path, [&](std::FILE* stream) {
    Put(stream, content);
    return absl::OkStatus();
  });
}

bool IsSameFile(const std::string& a, const std::string& b) {
  std::error_code error;
  auto resolved = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(Destination(path), error), error);
  };
  return a != "-" && b != "-" && resolved(a) == resolved(b);
}

}  // namespace autochunk
