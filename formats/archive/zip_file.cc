#include "formats/archive/zip_file.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "absl/strings/match.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/support/limits.h"
#include "minizip/unzip.h"
#include "minizip/zip.h"

namespace autochunk {
namespace {

constexpr size_t kBlockBytes = 1 << 16;
constexpr int64_t kAlignment = 64;
constexpr int64_t kFixedHeader = 30;
constexpr uLong kEncrypted = 1;
constexpr uLong kUtf8Names = 1 << 11;
constexpr absl::string_view kNoDirectory =
    "the archive has no directory; it is cut short or damaged";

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
  constexpr int64_t kZip64Field = 20;
  std::string field("FB\0\0", 4);
  const int64_t end = header + kFixedHeader + std::ssize(entry.name) +
                      std::ssize(field) + (is_zip64 ? kZip64Field : 0);
  field[2] = static_cast<char>((kAlignment - end % kAlignment) % kAlignment);
  return field.append(field[2], 'Z');
}

uint64_t LittleEndian(absl::string_view bytes, size_t offset, size_t count) {
  uint64_t value = 0;
  bytes = bytes.substr(std::min(offset, bytes.size()), count);
  for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte)
    value = value << 8 | static_cast<unsigned char>(*byte);
  return value;
}

// Debian's minizip 1.1 ignores the ZIP64 field on a 64-bit machine, and so can
// neither find nor size an entry beyond 4 GiB. Debian has no other zip library
// with random access that can be linked statically.
absl::Status Locate(const InputFile& file, absl::string_view extra,
                    Zip::Entry& entry) {
  std::string record(46, '\0');
  AC_RETURN_IF_ERROR(file.ReadAt(
      static_cast<int64_t>(std::min<uint64_t>(entry.place, file.size())),
      std::ssize(record), record.data()));
  // Without its own end, an archive seems to end with a zip that it holds.
  if (!absl::StartsWith(record, "PK\x01\x02")) return Invalid(kNoDirectory);
  size_t at = 0;
  while (at < extra.size() && LittleEndian(extra, at, 2) != 1)
    at += 4 + LittleEndian(extra, at + 2, 2);
  auto widened = [&, next = at + 4](uint64_t field) mutable {
    if (field == std::numeric_limits<uint32_t>::max() && next < extra.size())
      field = LittleEndian(extra, std::exchange(next, next + 8), 8);
    return static_cast<int64_t>(field);
  };
  entry.size = widened(LittleEndian(record, 24, 4));
  entry.compressed_size = widened(LittleEndian(record, 20, 4));
  entry.header = widened(LittleEndian(record, 42, 4));
  return absl::OkStatus();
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
  if (reader == nullptr) return Invalid(kNoDirectory);
  zip.reader_ = {reader, unzClose};
  unz_global_info64 directory{};
  unzGetGlobalInfo64(reader, &directory);
  if (directory.number_entry > kMaxArchiveEntries)
    return Invalid("the archive has more than the limit of ",
                   kMaxArchiveEntries, " entries");
  int64_t room = zip.file_.size();
  std::string name(std::numeric_limits<uint16_t>::max(), '\0');
  std::string extra = name;
  for (uint64_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 info{};
    if ((i == 0 ? unzGoToFirstFile(reader) : unzGoToNextFile(reader)) !=
            UNZ_OK ||
        unzGetCurrentFileInfo64(reader, &info, name.data(), name.size(),
                                extra.data(), extra.size(), nullptr,
                                0) != UNZ_OK)
      return Invalid("the archive's directory is damaged");
    Entry& entry = zip.entries_.emplace_back(
        Entry{.name = name.substr(0, info.size_filename),
              .place = unzGetOffset64(reader),
              .crc = info.crc,
              .is_deflated = info.compression_method != 0});
    AC_RETURN_IF_ERROR(
        Locate(zip.file_, {extra.data(), info.size_file_extra}, entry));
    if ((info.flag & kEncrypted) != 0) return Damaged(entry, "is encrypted");
    if (entry.is_deflated && info.compression_method != Z_DEFLATED)
      return Damaged(entry, "is neither stored nor deflated");
    if (std::min(entry.size, entry.compressed_size) < 0 ||
        absl::StrContains(entry.name, '\0') ||
        (!entry.is_deflated && entry.size != entry.compressed_size))
      return Damaged(entry);
    // Entries that share their bytes could make the copy any size.
    room -= entry.compressed_size;
    if (room < 0)
      return Invalid("the archive's entries claim more bytes than it has");
  }
  return zip;
}

absl::Status Zip::Stream(
    const Entry& entry, absl::FunctionRef<bool(absl::string_view)> take) const {
  auto offset =
      static_cast<int64_t>(std::min<uint64_t>(entry.header, file_.size()));
  std::string block(kFixedHeader, '\0');
  if (!file_.ReadAt(offset, kFixedHeader, block.data()).ok() ||
      !absl::StartsWith(block, "PK\x03\x04"))
    return Damaged(entry);
  offset += kFixedHeader + static_cast<int64_t>(LittleEndian(block, 26, 2) +
                                                LittleEndian(block, 28, 2));
  for (const int64_t end = offset + entry.compressed_size; offset < end;
       offset += std::ssize(block)) {
    block.resize(std::min<int64_t>(end - offset, kBlockBytes));
    if (!file_.ReadAt(offset, std::ssize(block), block.data()).ok() ||
        !take(block))
      return Damaged(entry);
  }
  return absl::OkStatus();
}

absl::Status Zip::Read(const Entry& entry, char* bytes) const {
  if (entry.size == 0) return absl::OkStatus();
  auto* const start = reinterpret_cast<Bytef*>(bytes);
  z_stream zlib{.next_out = start};
  AC_CHECK(inflateInit2(&zlib, -MAX_WBITS) == Z_OK);
  const absl::Status status = Stream(entry, [&](absl::string_view block) {
    zlib.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(block.data()));
    zlib.avail_in = block.size();
    // A block cannot expand to more than this type counts.
    zlib.avail_out = std::min<int64_t>(entry.size - (zlib.next_out - start),
                                       std::numeric_limits<uInt>::max());
    if (entry.is_deflated)
      return inflate(&zlib, Z_NO_FLUSH) >= Z_OK && zlib.avail_in == 0;
    zlib.next_out = std::ranges::copy(block, zlib.next_out).out;
    return true;
  });
  inflateEnd(&zlib);
  // PyTorch can be told to leave the checksums at zero.
  const bool is_whole =
      status.ok() && zlib.next_out - start == entry.size &&
      (entry.crc == 0 || entry.crc == crc32_z(0, start, entry.size));
  return is_whole ? absl::OkStatus() : Damaged(entry);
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
    if (unzSetOffset64(reader_.get(), entry.place) != UNZ_OK)
      return Damaged(entry);
    unz_file_info64 info{};
    unzGetCurrentFileInfo64(reader_.get(), &info, nullptr, 0, nullptr, 0,
                            nullptr, 0);
    info.uncompressed_size = entry.size;
    info.compressed_size = entry.compressed_size;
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
      AC_RETURN_IF_ERROR(Stream(entry, put));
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
