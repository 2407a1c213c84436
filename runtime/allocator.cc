#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "runtime/tensor.h"

namespace autochunk {
namespace {

constexpr size_t kCacheLine = 64;
constexpr size_t kHugePage = size_t{2} << 20;

int64_t SpannedElements(const Layout& layout) {
  if (layout.numel() == 0) return 0;
  int64_t last = 0;
  for (int dim = 0; dim < layout.rank(); ++dim)
    last += (layout.shape[dim] - 1) * layout.strides[dim];
  return last + 1;
}

}  // namespace

absl::StatusOr<Tensor> Allocator::Allocate(DType dtype, Layout layout) {
  const int64_t bytes = SpannedElements(layout) * ItemSize(dtype);
  // Huge pages take most of the cost out of touching fresh memory.
  const bool is_huge = static_cast<size_t>(bytes) >= 2 * kHugePage;
  void* memory = nullptr;
  if (bytes > limit_ - *live_ ||
      posix_memalign(&memory, is_huge ? kHugePage : kCacheLine,
                     std::max<int64_t>(bytes, 1)) != 0) {
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: cannot allocate ", FormatBytes(bytes),
                     " on top of ", FormatBytes(*live_)));
  }
  if (is_huge) madvise(memory, bytes, MADV_HUGEPAGE);
  peak_ = std::max(peak_, *live_ += bytes);
  auto release = [live = live_, bytes](std::byte* data) {
    *live -= bytes;
    std::free(data);
  };
  return Tensor{
      dtype, std::move(layout), {static_cast<std::byte*>(memory), release}};
}

int64_t AvailableMemory() {
  int64_t available = std::numeric_limits<int64_t>::max();
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    if (int64_t kib = 0; word == "MemAvailable:" && meminfo >> kib)
      available = kib * 1024;
  }
  for (const char* path : {"/sys/fs/cgroup/memory.max",
                           "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (int64_t limit = 0; std::ifstream(path) >> limit)
      available = std::min(available, limit);
  }
  return available;
}

}  // namespace autochunk
