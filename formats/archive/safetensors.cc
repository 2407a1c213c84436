// Eight bytes give the length of a JSON header, and the elements follow that.

#include "formats/archive/safetensors.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "formats/io.h"
#include "formats/json/foreign.h"
#include "formats/support/limits.h"

namespace autochunk {
namespace {

using foreign::Integer;
using foreign::Json;

constexpr int64_t kLengthBytes = 8;

absl::StatusOr<StoredTensor> Describe(const Json& json, const InputFile& file,
                                      int64_t data) {
  const std::string& name = foreign::Text(json.at("dtype"));
  const std::optional<DType> dtype =
      DTypeFromShortName(name == "BOOL" ? "b8" : absl::AsciiStrToLower(name));
  if (!dtype) return Invalid("the executor has no dtype ", Printable(name));
  std::vector<int64_t> shape;
  for (const Json& size : foreign::Items(json.at("shape")))
    shape.push_back(Integer(size));
  const int64_t begin = Integer(json.at("data_offsets").at(0));
  const int64_t end = Integer(json.at("data_offsets").at(1));
  if (begin < 0 || end < begin || end > file.size() - data)
    return Invalid("its bytes lie outside the file");
  StoredTensor tensor{*dtype, Layout::Contiguous(std::move(shape)), end - begin,
                      [=](char* storage) {
                        return file.ReadAt(data + begin, end - begin, storage);
                      }};
  AC_RETURN_IF_ERROR(tensor.Check());
  return tensor;
}

absl::StatusOr<StoredTensors> ReadHeader(const InputFile& file) {
  uint64_t length = 0;
  const std::string& head = file.head();
  for (int64_t i = std::min(kLengthBytes, std::ssize(head)); i-- > 0;)
    length = length << 8 | static_cast<unsigned char>(head[i]);
  if (std::ssize(head) <= kLengthBytes || head[kLengthBytes] != '{' ||
      length > static_cast<uint64_t>(
                   std::min(kMaxJsonBytes, file.size() - kLengthBytes)))
    return Invalid("this is not a whole safetensors file");
  std::string text(length, '\0');
  AC_RETURN_IF_ERROR(file.ReadAt(kLengthBytes, std::ssize(text), text.data()));
  AC_ASSIGN_OR_RETURN(const Json header, ParseTree(text));
  StoredTensors tensors;
  for (const auto& member : foreign::Members(header)) {
    if (member.first == "__metadata__") continue;
    absl::StatusOr<StoredTensor> tensor = foreign::Guarded([&] {
      return Describe(member.second, file, kLengthBytes + std::ssize(text));
    });
    AC_RETURN_IF_ERROR(Within(absl::StrCat("`", Printable(member.first), "`"),
                              tensor.status()));
    tensors.emplace(member.first, *std::move(tensor));
  }
  return tensors;
}

}  // namespace

absl::StatusOr<StoredTensors> OpenSafetensors(const std::string& path) {
  AC_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  AC_RETURN_IF_ERROR(file.MakeSeekable());
  absl::StatusOr<StoredTensors> tensors = ReadHeader(file);
  AC_RETURN_IF_ERROR(Within(file.name(), tensors.status()));
  return tensors;
}

}  // namespace autochunk
