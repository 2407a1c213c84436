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

// An entry's record in the directory. Debian's minizip 1.1 ignores the ZIP64
// field on a 64-bit machine, and so cannot find or size an entry beyond 4 GiB.
struct Record {
  uint64_t size;
  uint64_t compressed_size;
  uint64_t header;  // The offset of its local header.
  uint32_t crc;
  bool is_deflated;
};

absl::StatusOr<Record> ReadRecord(const InputFile& file, uint64_t place) {
  constexpr int64_t kFixedRecord = 46;
  const auto start =
      static_cast<int64_t>(std::min<uint64_t>(place, file.size()));
  std::string fixed(kFixedRecord, '\0');
  AC_RETURN_IF_ERROR(file.ReadAt(start, kFixedRecord, fixed.data()));
  // Without its own end, an archive seems to end with a zip that it holds.
  if (!absl::StartsWith(fixed, "PK\x01\x02")) return Invalid(kNoDirectory);
  Record record{LittleEndian(fixed, 24, 4), LittleEndian(fixed, 20, 4),
                LittleEndian(fixed, 42, 4),
                static_cast<uint32_t>(LittleEndian(fixed, 16, 4)),
                LittleEndian(fixed, 10, 2) != 0};
  std::string extra(LittleEndian(fixed, 30, 2), '\0');
  AC_RETURN_IF_ERROR(file.ReadAt(
      start + kFixedRecord + static_cast<int64_t>(LittleEndian(fixed, 28, 2)),
      std::ssize(extra), extra.data()));
  size_t at = 0;
  while (at < extra.size() && LittleEndian(extra, at, 2) != 1)
    at += 4 + LittleEndian(extra, at + 2, 2);
  at += 4;
  for (uint64_t* field :
       {&record.size, &record.compressed_size, &record.header}) {
    if (*field != std::numeric_limits<uint32_t>::max() || at >= extra.size())
      continue;
    *field = LittleEndian(extra, at, 8);
    at += 8;
  }
  return record;
}

// Expands the blocks of a deflated entry, and gives at most `size` bytes.
class Inflater {
 public:
  explicit Inflater(int64_t size) : left_(size), block_(kBlockBytes, '\0') {
    AC_CHECK(inflateInit2(&stream_, -MAX_WBITS) == Z_OK);
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  bool Feed(std::string& bytes,
            absl::FunctionRef<bool(absl::string_view)> take) {
    stream_.next_in = reinterpret_cast<Bytef*>(bytes.data());
    stream_.avail_in = bytes.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_out = block_.size();
      const int result = inflate(&stream_, Z_NO_FLUSH);
      const size_t count = block_.size() - stream_.avail_out;
      left_ -= static_cast<int64_t>(count);
      if ((result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) ||
          left_ < 0 || !take({block_.data(), count}))
        return false;
    } while (stream_.avail_out == 0);
    return true;
  }

 private:
  z_stream stream_{};
  int64_t left_;
  std::string block_;
};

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
  auto room = static_cast<uint64_t>(zip.file_.size());
  std::string name(std::numeric_limits<uint16_t>::max(), '\0');
  for (uint64_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 info{};
    if ((i == 0 ? unzGoToFirstFile(reader) : unzGoToNextFile(reader)) !=
            UNZ_OK ||
        unzGetCurrentFileInfo64(reader, &info, name.data(), name.size(),
                                nullptr, 0, nullptr, 0) != UNZ_OK)
      return Invalid("the archive's directory is damaged");
    AC_ASSIGN_OR_RETURN(const Record record,
                        ReadRecord(zip.file_, unzGetOffset64(reader)));
    info.uncompressed_size = record.size;
    info.compressed_size = record.compressed_size;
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
  AC_ASSIGN_OR_RETURN(const Record record, ReadRecord(file_, entry.place));
  auto offset =
      static_cast<int64_t>(std::min<uint64_t>(record.header, file_.size()));
  std::string block(kFixedHeader, '\0');
  if (!file_.ReadAt(offset, kFixedHeader, block.data()).ok() ||
      !absl::StartsWith(block, "PK\x03\x04"))
    return Damaged(entry);
  offset += kFixedHeader + static_cast<int64_t>(LittleEndian(block, 26, 2) +
                                                LittleEndian(block, 28, 2));
  const bool expands = form == Form::kExpanded;
  uLong crc = 0;
  int64_t taken = 0;
  auto check = [&](absl::string_view bytes) {
    if (expands)
      crc = crc32_z(crc, reinterpret_cast<const Bytef*>(bytes.data()),
                    bytes.size());
    taken += std::ssize(bytes);
    return take(bytes);
  };
  Inflater inflater(entry.size);
  for (const int64_t end = offset + entry.compressed_size; offset < end;
       offset += std::ssize(block)) {
    block.resize(std::min<int64_t>(end - offset, kBlockBytes));
    if (!file_.ReadAt(offset, std::ssize(block), block.data()).ok() ||
        !(expands && record.is_deflated ? inflater.Feed(block, check)
                                        : check(block)))
      return Damaged(entry);
  }
  // PyTorch can be told to leave the checksums at zero.
  const bool is_whole = !expands || (taken == entry.size &&
                                     (crc == record.crc || record.crc == 0));
  return is_whole ? absl::OkStatus() : Damaged(entry);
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
