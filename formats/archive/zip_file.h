// Zip files, through minizip. Entries are streamed, so their size is no limit.

#ifndef AUTOCHUNK_FORMATS_ARCHIVE_ZIP_FILE_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_ZIP_FILE_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "formats/io.h"

namespace autochunk {

struct ZipEntry {
  std::string name;
  int64_t size = 0;
  int64_t compressed_size = 0;
  uint64_t place = 0;  // Of its record in the directory.
  int64_t header = 0;  // The offset of its local header.
  uint64_t crc = 0;
  bool is_deflated = false;
};

class Zip {
 public:
  using Entry = ZipEntry;

  static bool HasSignature(absl::string_view head);
  static absl::StatusOr<Zip> Open(InputFile file);

  const std::vector<Entry>& entries() const { return entries_; }

  // Fills `entry.size` bytes.
  absl::Status Read(const Entry& entry, char* bytes) const;

  // Writes the same entries in the same order, as they are stored, but with
  // `content` for `replaced`, which may be null. Each begins at a multiple of
  // 64 bytes, as PyTorch aligns them for mapping into memory.
  absl::Status CopyTo(std::FILE* out, const Entry* replaced,
                      absl::string_view content) const;

 private:
  // The bytes as they are stored.
  absl::Status Stream(const Entry& entry,
                      absl::FunctionRef<bool(absl::string_view)> take) const;

  InputFile file_;
  std::shared_ptr<void> reader_;
  std::vector<Entry> entries_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_ZIP_FILE_H_
