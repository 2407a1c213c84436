// Bytes in and out. The path "-" is standard input or output.

#ifndef AUTOCHUNK_FORMATS_IO_H_
#define AUTOCHUNK_FORMATS_IO_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace autochunk {

// A file that stays readable while it is open, even if its path is replaced.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::string& path);

  // For errors: the path, or "<stdin>".
  const std::string& name() const { return name_; }

  // The first bytes, enough to tell a format by.
  const std::string& head() const { return head_; }

  // All of it, up to kMaxTextBytes.
  absl::StatusOr<std::string> ReadAll();

  // Copies a pipe to a temporary file. The methods after it require it.
  absl::Status MakeSeekable();
  int64_t size() const { return size_; }
  std::FILE* stream() const { return stream_.get(); }
  absl::Status ReadAt(int64_t offset, int64_t count, char* bytes) const;

 private:
  std::string name_;
  std::shared_ptr<std::FILE> stream_;
  std::string head_;
  int64_t size_ = -1;  // Of a regular file.
};

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Whatever happens, also if the process is killed, the file has either its old
// content or all of the new.
absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content);

// The same, with the content that `write` puts into a stream. It need not check
// for errors in writing.
absl::Status StreamFileAtomically(
    const std::string& path, absl::FunctionRef<absl::Status(std::FILE*)> write);

// Whether the two paths are one file, or would be.
bool IsSameFile(const std::string& a, const std::string& b);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_IO_H_
