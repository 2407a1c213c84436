// A tensor as lanes: the elements along some dims that one position of the
// other dims has. Kernels read and write them in double or int64_t.

#ifndef AUTOCHUNK_RUNTIME_LANES_H_
#define AUTOCHUNK_RUNTIME_LANES_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/iterate.h"
#include "runtime/tensor.h"

namespace autochunk {

class Lanes {
 public:
  Lanes(Tensor tensor, const std::vector<bool>& along);
  // Along the dims from `first` on.
  Lanes(const Tensor& tensor, int first);

  int64_t count() const { return starts_.numel(); }
  int64_t length() const { return length_; }

  void ForEachInParallel(absl::FunctionRef<void(int64_t lane)> visit) const;

  // Calls `visit(element, position)` in order.
  template <typename T, typename Visit>
  void Read(int64_t lane, const Visit& visit) const {
    const int64_t start = Start(lane);
    runs_.ForEach([&](const Run& run) {
      std::array<T, Run::kMaxCount> values;
      tensor_.Load(start + run.offsets[0], runs_.stride(0), run.count,
                   values.data());
      for (int64_t i = 0; i < run.count; ++i) visit(values[i], run.first + i);
    });
  }

  template <typename T = double>
  std::vector<T> Values(int64_t lane) const {
    std::vector<T> values(length_);
    Read<T>(lane, [&](T value, int64_t position) { values[position] = value; });
    return values;
  }

  template <typename T>
  void Write(int64_t lane, const std::vector<T>& values) const {
    const int64_t start = Start(lane);
    runs_.ForEach([&](const Run& run) {
      tensor_.Store(start + run.offsets[0], runs_.stride(0), run.count,
                    &values[run.first]);
    });
  }

 private:
  Layout Part(const std::vector<bool>& along, bool wanted) const;
  int64_t Start(int64_t lane) const;

  Tensor tensor_;
  Layout starts_;
  int64_t length_;
  Runs runs_;
};

// Sets all elements, in row-major order, unless the tensor stands for None.
void Assign(const Tensor& tensor, const std::vector<double>& values);

}  // namespace autochunk

#endif  // AUTOCHUNK_RUNTIME_LANES_H_
