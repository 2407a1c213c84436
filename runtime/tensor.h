#ifndef AUTOCHUNK_RUNTIME_TENSOR_H_
#define AUTOCHUNK_RUNTIME_TENSOR_H_

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/dtype.h"
#include "graph/views.h"

namespace autochunk {

// A view of shared storage. Copying it copies no elements.
struct Tensor {
  DType dtype = DType::kF32;
  Layout layout;
  std::shared_ptr<std::byte> storage;

  const std::vector<int64_t>& shape() const { return layout.shape; }
  Tensor View(Layout other) const { return {dtype, std::move(other), storage}; }

  // Read or write `count` elements that lie `stride` apart from `offset` in the
  // storage, converting as PyTorch does. T is float, double or int64_t.
  template <typename T>
  void Load(int64_t offset, int64_t stride, int64_t count, T* values) const;
  template <typename T>
  void Store(int64_t offset, int64_t stride, int64_t count,
             const T* values) const;

  template <typename T>
  T At(int64_t offset) const {
    T value;
    Load(offset, 1, 1, &value);
    return value;
  }
  template <typename T>
  void Set(int64_t offset, T value) const {
    Store(offset, 1, 1, &value);
  }

  // All elements, in row-major order.
  std::vector<double> ToVector() const;
};

// Counts the bytes of the tensors that it has made and that still live.
// Kernels' own scratch space, a few tiles for each thread, does not go through
// it.
class Allocator {
 public:
  explicit Allocator(int64_t limit = std::numeric_limits<int64_t>::max())
      : limit_(limit) {}

  // The elements are not initialised. Fails beyond the limit.
  absl::StatusOr<Tensor> Allocate(DType dtype, Layout layout);

  int64_t live_bytes() const { return *live_; }
  int64_t peak_bytes() const { return peak_; }

 private:
  int64_t limit_;
  int64_t peak_ = 0;
  std::shared_ptr<int64_t> live_ =
      std::make_shared<int64_t>(0);  // Tensors may outlive us.
};

// The bytes that this process can still have, by the kernel and its cgroup.
int64_t AvailableMemory();

}  // namespace autochunk

#endif  // AUTOCHUNK_RUNTIME_TENSOR_H_
