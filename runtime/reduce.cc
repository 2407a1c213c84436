// Reductions, scans and sorts. Each works lane by lane, where a lane is the
// elements that one position of the other dims has, in double or int64_t.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <utility>
#include <vector>

#include "base/macros.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "runtime/kernel.h"
#include "runtime/lanes.h"

namespace autochunk {
namespace {

// `self`, as the dtype of the result if that is what the op computes in.
Tensor ConvertedSelf(const Call& call) {
  Tensor self = call.operand("self");
  const DType dtype = call.result().dtype;
  const bool is_exact = Promote(self.dtype, dtype) == dtype &&
                        IsFloat(self.dtype) == IsFloat(dtype);
  if (is_exact || !call.node.schema()->Position("dtype")) return self;
  Tensor converted =
      Allocator().Allocate(dtype, Layout::Contiguous(self.shape())).value();
  CopyInto(converted, self);
  return converted;
}

// `reduce(T{}, call, lanes, lane)` sets element `lane` of the results.
template <typename Reduce>
Kernel Reduction(Reduce reduce) {
  return [=](const Call& call) {
    const Tensor self = ConvertedSelf(call);
    const Lanes lanes(self, ReducedDims(call.node).value());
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
  return Reduction([=]<typename T>(T, const Call& call, const Lanes& lanes,
                                   int64_t lane) {
    std::pair<T, int64_t> best;
    lanes.Read<T>(lane, [&](T value, int64_t position) {
      const bool is_behind = kIsMax ? value <= best.first : value >= best.first;
      if (position == 0 || (!is_behind && !std::isnan(best.first)))
        best = {value, position};
    });
    if (gives_value) call.results.front().Set(lane, best.first);
    if (gives_index) call.results.back().Set(lane, best.second);
  });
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
    const Tensor self = ConvertedSelf(call);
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

// The last of equal elements wins, and a NaN stays.
template <bool kIsMax>
Kernel RunningExtreme() {
  return AlongDim([]<typename T>(T, const Call&, const Lanes& in,
                                 const std::vector<Lanes>& outs, int64_t lane) {
    std::vector<T> values = in.Values<T>(lane);
    std::vector<int64_t> indices(values.size());
    for (int64_t i = 1; i < std::ssize(values); ++i) {
      const bool wins =
          std::isnan(values[i]) ||
          (kIsMax ? values[i] >= values[i - 1] : values[i] <= values[i - 1]);
      indices[i] = wins ? i : indices[i - 1];
      if (!wins) values[i] = values[i - 1];
    }
    outs[0].Write(lane, values);
    outs[1].Write(lane, indices);
  });
}

template <bool kInLog>
absl::Status SoftmaxBackward(const Call& call) {
  const std::vector<bool> along =
      DimMask(call.node.arg("dim"), call.result().layout.rank()).value();
  const Lanes grads(call.operand("grad_output"), along);
  const Lanes outputs(call.operand("output"), along);
  const Lanes results(call.result(), along);
  grads.ForEachInParallel([&](int64_t lane) {
    std::vector<double> grad = grads.Values<double>(lane);
    const std::vector<double> y = outputs.Values<double>(lane);
    double total = 0;
    for (size_t i = 0; i < y.size(); ++i)
      total += kInLog ? grad[i] : grad[i] * y[i];
    for (size_t i = 0; i < y.size(); ++i)
      grad[i] =
          kInLog ? grad[i] - std::exp(y[i]) * total : y[i] * (grad[i] - total);
    results.Write(lane, grad);
  });
  return absl::OkStatus();
}

Kernel Softmax(bool in_log) {
  return AlongDim([=](auto, const Call&, const Lanes& in,
                      const std::vector<Lanes>& outs, int64_t lane) {
    std::vector<double> values = in.Values<double>(lane);
    double shift = LogSumExp(in, lane);
    if (shift == HUGE_VAL) shift = NAN;
    for (double& value : values)
      value = in_log ? value - shift : std::exp(value - shift);
    outs[0].Write(lane, values);
  });
}

// The positions of the values, of which the first `count` are in stable order.
template <typename T>
std::vector<int64_t> OrderOf(const std::vector<T>& values, int64_t count,
                             bool descends) {
  std::vector<int64_t> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](int64_t a, int64_t b) {
                      if (IsAbove(values[a], values[b])) return descends;
                      return IsAbove(values[b], values[a]) ? !descends : a < b;
                    });
  return order;
}

// `rank(call, length, nans)` is the place of the wanted element once a lane is
// sorted, with its NaNs last.
template <typename Rank>
Kernel Selected(Rank rank) {
  return Reduction(
      [=]<typename T>(T, const Call& call, const Lanes& lanes, int64_t lane) {
        const std::vector<T> values = lanes.Values<T>(lane);
        const std::vector<int64_t> order =
            OrderOf(values, lanes.length(), /*descends=*/false);
        const int64_t nans =
            std::ranges::count_if(values, [](T x) { return std::isnan(x); });
        const int64_t position = order[rank(call, lanes.length(), nans)];
        call.results[0].Set(lane, values[position]);
        call.results[1].Set(lane, position);
      });
}

// Stable. The results' length says how many to keep.
Kernel Sorted(const char* descending) {
  return AlongDim([=]<typename T>(T, const Call& call, const Lanes& in,
                                  const std::vector<Lanes>& outs,
                                  int64_t lane) {
    const std::vector<T> values = in.Values<T>(lane);
    const std::vector<int64_t> order =
        OrderOf(values, outs[0].length(), call.node.arg(descending).boolean());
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
  table.Add("logcumsumexp", Scan([](auto a, auto b) {
              return static_cast<decltype(a)>(
                  LogAddExp(static_cast<double>(a), static_cast<double>(b)));
            }));
  table.Add("cummax", RunningExtreme<true>());
  table.Add("cummin", RunningExtreme<false>());
  table.Add("_softmax_backward_data", SoftmaxBackward<false>);
  table.Add("_log_softmax_backward_data", SoftmaxBackward<true>);
  table.Add("_softmax", Softmax(/*in_log=*/false));
  table.Add("_log_softmax", Softmax(/*in_log=*/true));
  table.Add("kthvalue", Selected([](const Call& call, int64_t, int64_t) {
              return call.operand("k").At<int64_t>(0) - 1;
            }));
  table.Add("median.dim", Selected([](const Call&, int64_t all, int64_t nans) {
              return nans > 0 ? all - nans : (all - 1) / 2;
            }));
  table.Add("nanmedian.dim",
            Selected([](const Call&, int64_t all, int64_t nans) {
              return nans == all ? 0 : (all - nans - 1) / 2;
            }));
  table.Add("sort", Sorted("descending"));
  table.Add("topk", Sorted("largest"));
}

}  // namespace autochunk
