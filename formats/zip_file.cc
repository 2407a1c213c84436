#include "formats/zip_file.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/limits.h"
#include "minizip/unzip.h"
#include "minizip/zip.h"

namespace autochunk {
namespace {

constexpr size_t kBlockBytes = 1 << 16;
constexpr int64_t kAlignment = 64;
constexpr uLong kEncrypted = 1;
constexpr uLong kUtf8Names = 1 << 11;

// Lets minizip use a stream that stays ours. It takes the stream for a path.
zlib_filefunc64_def BorrowingFunctions() {
  zlib_filefunc64_def functions;
  fill_fopen64_filefunc(&functions);
  functions.zopen64_file = [](voidpf, const void* stream, int) {
    return const_cast<void*>(stream);
  };
  functions.zclose_file = [](voidpf, voidpf) { return 0; };
  return functions;
}

absl::Status Damaged(const Zip::Entry& entry,
                     absl::string_view how = "is damaged") {
  return Invalid("the entry ", Shortened(entry.name, 200), " ", how);
}

// An extra field that makes the entry's data begin on the alignment.
std::string Padding(int64_t header, const Zip::Entry& entry, bool is_zip64) {
  constexpr int64_t kFixedHeader = 30;
  constexpr int64_t kZip64Field = 20;
  std::string field("FB\0\0", 4);
  const int64_t end = header + kFixedHeader + std::ssize(entry.name) +
                      std::ssize(field) + (is_zip64 ? kZip64Field : 0);
  field[2] = static_cast<char>((kAlignment - end % kAlignment) % kAlignment);
  return field.append(field[2], 'Z');
}

}  // namespace

bool Zip::HasSignature(absl::string_view head) {
  return absl::StartsWith(head, "PK\x03\x04") ||
         absl::StartsWith(head, "PK\x05\x06");
}

absl::StatusOr<Zip> Zip::Open(InputFile file) {
  AC_RETURN_IF_ERROR(file.MakeSeekable());
  Zip zip;
  zip.file_ = std::move(file);
  zlib_filefunc64_def functions = BorrowingFunctions();
  unzFile reader = unzOpen2_64(zip.file_.stream(), &functions);
  if (reader == nullptr)
    return Invalid("the archive has no directory; it is cut short or damaged");
  zip.reader_ = {reader, unzClose};
  unz_global_info64 directory{};
  unzGetGlobalInfo64(reader, &directory);
  if (directory.number_entry > kMaxArchiveEntries)
    return Invalid("the archive has more than the limit of ",
                   kMaxArchiveEntries, " entries");
  auto room = static_cast<uint64_t>(zip.file_.size());
  std::string name(std::numeric_limits<uint16_t>::max(), '\0');
  for (uint64_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 info{};
    if ((i == 0 ? unzGoToFirstFile(reader) : unzGoToNextFile(reader)) !=
            UNZ_OK ||
        unzGetCurrentFileInfo64(reader, &info, name.data(), name.size(),
                                nullptr, 0, nullptr, 0) != UNZ_OK)
      return Invalid("the archive's directory is damaged");
    const Entry& entry = zip.entries_.emplace_back(Entry{
        name.substr(0, info.size_filename),
        static_cast<int64_t>(info.uncompressed_size),
        static_cast<int64_t>(info.compressed_size), unzGetOffset64(reader)});
    if ((info.flag & kEncrypted) != 0) return Damaged(entry, "is encrypted");
    const bool is_stored = info.compression_method == 0;
    if (!is_stored && info.compression_method != Z_DEFLATED)
      return Damaged(entry, "is neither stored nor deflated");
    if (entry.size < 0 || absl::StrContains(entry.name, '\0') ||
        (is_stored && entry.size != entry.compressed_size))
      return Damaged(entry);
    // Entries that share their bytes could make the copy any size.
    if (info.compressed_size > room)
      return Invalid("the archive's entries claim more bytes than it has");
    room -= info.compressed_size;
  }
  return zip;
}

absl::Status Zip::Seek(const Entry& entry) const {
  return unzSetOffset64(reader_.get(), entry.place) == UNZ_OK ? absl::OkStatus()
                                                              : Damaged(entry);
}

absl::Status Zip::Stream(
    const Entry& entry, Form form,
    absl::FunctionRef<bool(absl::string_view)> take) const {
  unzFile reader = reader_.get();
  const bool is_raw = form == Form::kAsStored;
  AC_RETURN_IF_ERROR(Seek(entry));
  unz_file_info64 info{};
  unzGetCurrentFileInfo64(reader, &info, nullptr, 0, nullptr, 0, nullptr, 0);
  if (unzOpenCurrentFile2(reader, nullptr, nullptr, is_raw ? 1 : 0) != UNZ_OK)
    return Damaged(entry);
  int64_t left = is_raw ? entry.compressed_size : entry.size;
  std::string block(std::min<int64_t>(left, kBlockBytes), '\0');
  while (left > 0) {
    const int count = unzReadCurrentFile(reader, block.data(),
                                         std::min(left, std::ssize(block)));
    if (count <= 0 || !take({block.data(), static_cast<size_t>(count)})) break;
    left -= count;
  }
  // PyTorch can be told to leave the checksums at zero.
  const bool matches = unzCloseCurrentFile(reader) == UNZ_OK || info.crc == 0;
  return left == 0 && matches ? absl::OkStatus() : Damaged(entry);
}

absl::Status Zip::Read(const Entry& entry, char* bytes) const {
  return Stream(entry, Form::kExpanded, [&](absl::string_view block) {
    bytes = std::ranges::copy(block, bytes).out;
    return true;
  });
}

absl::Status Zip::CopyTo(std::FILE* out, const Entry* replaced,
                         absl::string_view content) const {
  zlib_filefunc64_def functions = BorrowingFunctions();
  if (ftello(out) < 0) return Invalid("an archive cannot be written to a pipe");
  auto close = [](zipFile open) { return zipClose(open, nullptr); };
  std::unique_ptr<void, decltype(close)> writer(
      zipOpen2_64(out, APPEND_STATUS_CREATE, nullptr, &functions), close);
  absl::Status failed = Invalid("the archive could not be written");
  if (writer == nullptr) return failed;
  auto put = [&](absl::string_view bytes) {
    return zipWriteInFileInZip(writer.get(), bytes.data(), bytes.size()) ==
           ZIP_OK;
  };
  for (const Entry& entry : entries_) {
    AC_RETURN_IF_ERROR(Seek(entry));
    unz_file_info64 info{};
    unzGetCurrentFileInfo64(reader_.get(), &info, nullptr, 0, nullptr, 0,
                            nullptr, 0);
    if (&entry == replaced) {
      info.compression_method = 0;
      info.compressed_size = info.uncompressed_size = content.size();
      info.crc = crc32_z(0, reinterpret_cast<const Bytef*>(content.data()),
                         content.size());
    }
    const bool is_zip64 =
        std::max(info.compressed_size, info.uncompressed_size) >=
        std::numeric_limits<uint32_t>::max();
    const zip_fileinfo attributes{
        {}, info.dosDate, info.internal_fa, info.external_fa};
    const std::string padding = Padding(ftello(out), entry, is_zip64);
    if (zipOpenNewFileInZip4_64(
            writer.get(), entry.name.c_str(), &attributes, padding.data(),
            padding.size(), nullptr, 0, nullptr,
            static_cast<int>(info.compression_method), Z_DEFAULT_COMPRESSION,
            /*raw=*/1, 0, 0, 0, nullptr, 0, info.version,
            info.flag & kUtf8Names, is_zip64 ? 1 : 0) != ZIP_OK)
      return failed;
    if (&entry != replaced) {
      AC_RETURN_IF_ERROR(Stream(entry, Form::kAsStored, put));
    } else if (!put(content)) {
      return failed;
    }
    if (zipCloseFileInZipRaw64(writer.get(), info.uncompressed_size,
                               info.crc) != ZIP_OK)
      return failed;
  }
  return close(writer.release()) == ZIP_OK ? absl::OkStatus() : failed;
}

}  // namespace autochunk
