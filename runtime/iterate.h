// Walks strided tensors, on one thread or on all.

#ifndef AUTOCHUNK_RUNTIME_ITERATE_H_
#define AUTOCHUNK_RUNTIME_ITERATE_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "graph/views.h"

namespace autochunk {

// Splits [0, count) among the threads, if `count * cost` operations repay that.
void ParallelFor(int64_t count, int64_t cost,
                 absl::FunctionRef<void(int64_t begin, int64_t end)> work);

int ThreadCount();

// Consecutive elements that are evenly spaced in each of several tensors.
struct Run {
  static constexpr size_t kMaxTensors = 6;
  static constexpr int64_t kMaxCount = 1024;

  int64_t first = 0;  // In row-major order.
  int64_t count = 0;
  std::array<int64_t, kMaxTensors> offsets{};
};

// Divides layouts of one shape into runs.
class Runs {
 public:
  explicit Runs(std::vector<Layout> layouts);

  // Between the elements of a run, in one of the tensors.
  int64_t stride(size_t tensor) const {
    return layouts_[tensor].strides.back();
  }

  void ForEach(absl::FunctionRef<void(const Run&)> visit) const {
    ForEach(0, count_, visit);
  }
  void ForEachInParallel(absl::FunctionRef<void(const Run&)> visit) const;
  // Calls `visit` with the offsets of each single element.
  void ForEachElement(absl::FunctionRef<void(const Run&)> visit) const;

 private:
  void ForEach(int64_t begin, int64_t end,
               absl::FunctionRef<void(const Run&)> visit) const;

  std::vector<Layout>
      layouts_;  // With as few dims as possible, but at least one.
  int64_t runs_per_row_ = 0;
  int64_t count_ = 0;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_RUNTIME_ITERATE_H_
