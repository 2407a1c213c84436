// Reductions, scans and sorts. Each works lane by lane, where a lane is the
// elements that one position of the other dims has, in double or int64_t.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "base/macros.h"
#include "graph/shapes.h"
#include "runtime/iterate.h"
#include "runtime/kernel.h"

namespace autochunk {
namespace {

class Lanes {
 public:
  Lanes(Tensor tensor, const std::vector<bool>& along)
      : tensor_(std::move(tensor)),
        starts_(Part(along, false)),
        length_(Part(along, true).numel()),
        runs_({Part(along, true)}) {}

  int64_t length() const { return length_; }

  void ForEachInParallel(absl::FunctionRef<void(int64_t lane)> visit) const {
    ParallelFor(starts_.numel(), length_, [&](int64_t begin, int64_t end) {
      for (int64_t lane = begin; lane < end; ++lane) visit(lane);
    });
  }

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

  template <typename T>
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
  Layout Part(const std::vector<bool>& along, bool wanted) const {
    Layout part;
    for (size_t dim = 0; dim < along.size(); ++dim) {
      if (along[dim] != wanted) continue;
      part.shape.push_back(tensor_.layout.shape[dim]);
      part.strides.push_back(tensor_.layout.strides[dim]);
    }
    return part;
  }

  int64_t Start(int64_t lane) const {
    int64_t offset = tensor_.layout.offset;
    for (int dim = starts_.rank(); dim-- > 0; lane /= starts_.shape[dim])
      offset += lane % starts_.shape[dim] * starts_.strides[dim];
    return offset;
  }

  Tensor tensor_;
  Layout starts_;
  int64_t length_;
  Runs runs_;
};

// `reduce(T{}, call, lanes, lane)` sets element `lane` of the results.
template <typename Reduce>
Kernel Reduction(Reduce reduce, bool needs_element = false) {
  return [=](const Call& call) -> absl::Status {
    const Tensor self = call.operand("self");
    const Lanes lanes(self, ReducedDims(call.node).value());
    if (needs_element && lanes.length() == 0)
      return Invalid("it reduces an empty dim");
    WithExactType(self.dtype, [&](auto zero) {
      lanes.ForEachInParallel(
          [&](int64_t lane) { reduce(zero, call, lanes, lane); });
    });
    return absl::OkStatus();
  };
}

template <typename Combine>
Kernel Fold(int identity, Combine combine) {
  return Reduction(
      [=]<typename T>(T, const Call& call, const Lanes& lanes, int64_t lane) {
        T total = identity;
        lanes.Read<T>(lane,
                      [&](T value, int64_t) { total = combine(total, value); });
        call.result().Set(lane, total);
      });
}

// NaN is the largest to a sort, and the winner to both max and min.
template <typename T>
bool IsAbove(T a, T b) {
  return !(a <= b) && !std::isnan(b);
}

template <bool kIsMax>
Kernel Extreme(bool gives_value, bool gives_index) {
  return Reduction(
      [=]<typename T>(T, const Call& call, const Lanes& lanes, int64_t lane) {
        std::pair<T, int64_t> best;
        lanes.Read<T>(lane, [&](T value, int64_t position) {
          const bool is_behind =
              kIsMax ? value <= best.first : value >= best.first;
          if (position == 0 || (!is_behind && !std::isnan(best.first)))
            best = {value, position};
        });
        if (gives_value) call.results.front().Set(lane, best.first);
        if (gives_index) call.results.back().Set(lane, best.second);
      },
      /*needs_element=*/true);
}

double Mean(const Lanes& lanes, int64_t lane) {
  double sum = 0;
  lanes.Read<double>(lane, [&](double value, int64_t) { sum += value; });
  return sum / static_cast<double>(lanes.length());
}

double LogSumExp(const Lanes& lanes, int64_t lane) {
  double shift = -HUGE_VAL;
  lanes.Read<double>(
      lane, [&](double value, int64_t) { shift = std::max(shift, value); });
  if (std::isinf(shift)) shift = 0;
  double sum = 0;
  lanes.Read<double>(
      lane, [&](double value, int64_t) { sum += std::exp(value - shift); });
  return shift + std::log(sum);
}

void Variance(const Call& call, const Lanes& lanes, int64_t lane) {
  const Argument& given = call.node.arg(2);  // `correction`, or `unbiased`.
  const double correction =
      given.is_none() ? 1 : call.operand(given).At<double>(0);
  const double mean = Mean(lanes, lane);
  double squares = 0;
  lanes.Read<double>(lane, [&](double value, int64_t) {
    squares += (value - mean) * (value - mean);
  });
  call.result().Set(
      lane, squares / std::max(static_cast<double>(lanes.length()) - correction,
                               0.0));
  if (call.results.size() > 1) call.results[1].Set(lane, mean);
}

// `map(T{}, call, in, outs, lane)` writes one lane of each result.
template <typename Map>
Kernel AlongDim(Map map) {
  return [=](const Call& call) {
    const Tensor self = call.operand("self");
    const std::vector<bool> along =
        DimMask(call.node.arg("dim"), self.layout.rank()).value();
    const Lanes in(self, along);
    std::vector<Lanes> outs;
    for (const Tensor& result : call.results) outs.emplace_back(result, along);
    WithExactType(self.dtype, [&](auto zero) {
      in.ForEachInParallel(
          [&](int64_t lane) { map(zero, call, in, outs, lane); });
    });
    return absl::OkStatus();
  };
}

template <typename Combine>
Kernel Scan(Combine combine) {
  return AlongDim([=]<typename T>(T, const Call&, const Lanes& in,
                                  const std::vector<Lanes>& outs,
                                  int64_t lane) {
    std::vector<T> values = in.Values<T>(lane);
    std::partial_sum(values.begin(), values.end(), values.begin(), combine);
    outs[0].Write(lane, values);
  });
}

Kernel Softmax(bool in_log) {
  return AlongDim([=](auto, const Call&, const Lanes& in,
                      const std::vector<Lanes>& outs, int64_t lane) {
    std::vector<double> values = in.Values<double>(lane);
    const double shift = LogSumExp(in, lane);
    for (double& value : values)
      value = in_log ? value - shift : std::exp(value - shift);
    outs[0].Write(lane, values);
  });
}

// Stable. The results' length says how many to keep.
Kernel Sorted(const char* descending) {
  return AlongDim([=]<typename T>(T, const Call& call, const Lanes& in,
                                  const std::vector<Lanes>& outs,
                                  int64_t lane) {
    const std::vector<T> values = in.Values<T>(lane);
    const bool down = call.node.arg(descending).boolean();
    std::vector<int64_t> order(values.size());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + outs[0].length(),
                      order.end(), [&](int64_t a, int64_t b) {
                        if (IsAbove(values[a], values[b])) return down;
                        return IsAbove(values[b], values[a]) ? !down : a < b;
                      });
    std::vector<T> sorted(outs[0].length());
    for (size_t i = 0; i < sorted.size(); ++i) sorted[i] = values[order[i]];
    outs[0].Write(lane, sorted);
    outs[1].Write(lane, order);
  });
}

}  // namespace

void AddReduceKernels(KernelTable& table) {
  table.Add("sum", Fold(0, std::plus<>()));
  table.Add("prod", Fold(1, std::multiplies<>()));
  table.Add("any", Fold(0, std::logical_or<>()));
  table.Add("all", Fold(1, std::logical_and<>()));
  table.Add("amax max.default", Extreme<true>(true, false));
  table.Add("amin min.default", Extreme<false>(true, false));
  table.Add("argmax", Extreme<true>(false, true));
  table.Add("argmin", Extreme<false>(false, true));
  table.Add("max.dim", Extreme<true>(true, true));
  table.Add("min.dim", Extreme<false>(true, true));
  table.Add("mean", Reduction([](auto, const Call& call, const Lanes& lanes,
                                 int64_t lane) {
              call.result().Set(lane, Mean(lanes, lane));
            }));
  table.Add("logsumexp", Reduction([](auto, const Call& call,
                                      const Lanes& lanes, int64_t lane) {
              call.result().Set(lane, LogSumExp(lanes, lane));
            }));
  table.Add("var.correction var.dim var_mean.correction",
            Reduction([](auto, const Call& call, const Lanes& lanes,
                         int64_t lane) { Variance(call, lanes, lane); }));
  table.Add("cumsum", Scan(std::plus<>()));
  table.Add("cumprod", Scan(std::multiplies<>()));
  table.Add("_softmax", Softmax(/*in_log=*/false));
  table.Add("_log_softmax", Softmax(/*in_log=*/true));
  table.Add("sort", Sorted("descending"));
  table.Add("topk", Sorted("largest"));
}

}  // namespace autochunk
