// Layer and group normalisation, and distances between points, with gradients.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "graph/schema.h"
#include "runtime/kernel.h"
#include "runtime/lanes.h"

namespace autochunk {
namespace {

using Values = std::vector<double>;

// Both norms standardise runs of elements, and then scale and shift each
// element by its channel's parameters.
class Norm {
 public:
  explicit Norm(const Call& call) : call_(call) {
    const Tensor input = call.operand("input");
    const std::vector<int64_t>& shape = input.shape();
    if (call.node.schema()->Position("group")) {
      groups_ = call.node.arg("group").integer();
      channels_ = shape[1];
      per_channel_ = call.operand("HxW").At<int64_t>(0);
    } else {
      first_ =
          input.layout.rank() -
          static_cast<int>(call.node.arg("normalized_shape").items().size());
      channels_ = Lanes(input, first_).length();
    }
  }

  // One lane for each sample, which is `groups()` runs.
  Lanes Samples(const Tensor& tensor) const { return {tensor, first_}; }
  int64_t groups() const { return groups_; }
  int64_t channels() const { return channels_; }
  int64_t run() const { return channels_ / groups_ * per_channel_; }
  int64_t ChannelOf(int64_t element) const { return element / per_channel_; }

  Values Parameter(absl::string_view name, double if_none) const {
    return call_.node.arg(name).is_none() ? Values(channels_, if_none)
                                          : call_.operand(name).ToVector();
  }

 private:
  const Call& call_;
  int first_ = 1;
  int64_t groups_ = 1;
  int64_t channels_ = 0;
  int64_t per_channel_ = 1;
};

absl::Status Normalize(const Call& call) {
  const Norm norm(call);
  const Values weight = norm.Parameter("weight", 1);
  const Values bias = norm.Parameter("bias", 0);
  const auto eps = call.operand("eps").At<double>(0);
  const auto count = static_cast<double>(norm.run());
  const Lanes inputs = norm.Samples(call.operand("input"));
  const Lanes outputs = norm.Samples(call.result());
  inputs.ForEachInParallel([&](int64_t sample) {
    Values x = inputs.Values(sample);
    for (int64_t group = 0; group < norm.groups(); ++group) {
      const int64_t begin = group * norm.run();
      const int64_t end = begin + norm.run();
      const double mean =
          std::accumulate(x.begin() + begin, x.begin() + end, 0.0) / count;
      double squares = 0;
      for (int64_t i = begin; i < end; ++i)
        squares += (x[i] - mean) * (x[i] - mean);
      const double rstd = 1 / std::sqrt(squares / count + eps);
      for (int64_t i = begin; i < end; ++i)
        x[i] = (x[i] - mean) * rstd * weight[norm.ChannelOf(i)] +
               bias[norm.ChannelOf(i)];
      call.results[1].Set(sample * norm.groups() + group, mean);
      call.results[2].Set(sample * norm.groups() + group, rstd);
    }
    outputs.Write(sample, x);
  });
  return absl::OkStatus();
}

// With z the standardised input and g = dy * weight,
// dx = rstd * (g - mean(g) - z * mean(g * z)).
absl::Status NormalizeBackward(const Call& call) {
  const Norm norm(call);
  const Values weight = norm.Parameter("weight", 1);
  const Values means = call.operand("mean").ToVector();
  const Values rstds = call.operand("rstd").ToVector();
  const auto count = static_cast<double>(norm.run());
  const Lanes inputs = norm.Samples(call.operand("input"));
  const Lanes grads = norm.Samples(call.operand("grad_out"));
  Values grad_weight(norm.channels());
  Values grad_bias(norm.channels());
  for (int64_t sample = 0; sample < inputs.count(); ++sample) {
    Values z = inputs.Values(sample);
    Values g = grads.Values(sample);
    for (int64_t group = 0; group < norm.groups(); ++group) {
      const int64_t begin = group * norm.run();
      const int64_t end = begin + norm.run();
      const int64_t statistic = sample * norm.groups() + group;
      double sum = 0;
      double along = 0;
      for (int64_t i = begin; i < end; ++i) {
        z[i] = (z[i] - means[statistic]) * rstds[statistic];
        grad_weight[norm.ChannelOf(i)] += g[i] * z[i];
        grad_bias[norm.ChannelOf(i)] += g[i];
        g[i] *= weight[norm.ChannelOf(i)];
        sum += g[i];
        along += g[i] * z[i];
      }
      for (int64_t i = begin; i < end; ++i)
        g[i] = rstds[statistic] * (g[i] - (sum + z[i] * along) / count);
    }
    if (call.result().storage != nullptr)
      norm.Samples(call.result()).Write(sample, g);
  }
  Assign(call.results[1], grad_weight);
  Assign(call.results[2], grad_bias);
  return absl::OkStatus();
}

// One lane for each point of `name`, in each matrix of the result's batch.
Lanes Points(const Call& call, absl::string_view name) {
  const Tensor points = call.operand(name);
  std::vector<int64_t> shape = call.result().shape();
  std::copy(points.shape().end() - 2, points.shape().end(), shape.end() - 2);
  return {points.View(points.layout.BroadcastTo(shape)),
          static_cast<int>(shape.size()) - 1};
}

// Calls `add(pair, j, x1[i] - x2[j], lane)` for each pair of points, to build
// lane i of the result.
template <typename Add>
absl::Status ForEachPair(const Call& call, const Add& add) {
  const int rank = call.result().layout.rank();
  const int64_t rows = call.result().shape()[rank - 2];
  const int64_t columns = call.operand("x2").shape().end()[-2];
  const Lanes firsts = Points(call, "x1");
  const Lanes seconds = Points(call, "x2");
  const Lanes results(call.result(), rank - 1);
  results.ForEachInParallel([&](int64_t row) {
    const Values first = firsts.Values(row);
    Values difference(first.size());
    Values lane(results.length());
    for (int64_t j = 0; j < columns; ++j) {
      seconds.Read<double>(row / rows * columns + j, [&](double x, int64_t i) {
        difference[i] = first[i] - x;
      });
      add(row * columns + j, j, difference, lane);
    }
    results.Write(row, lane);
  });
  return absl::OkStatus();
}

absl::Status Distances(const Call& call) {
  const auto p = call.operand("p").At<double>(0);
  return ForEachPair(
      call, [&](int64_t, int64_t j, const Values& difference, Values& lane) {
        for (const double d : difference) {
          if (std::isinf(p)) {
            lane[j] = std::max(lane[j], std::abs(d));
          } else if (d != 0) {
            lane[j] += std::pow(std::abs(d), p);
          }
        }
        if (p > 0 && !std::isinf(p)) lane[j] = std::pow(lane[j], 1 / p);
      });
}

absl::Status DistancesBackward(const Call& call) {
  const auto p = call.operand("p").At<double>(0);
  const Values grads = call.operand("grad_output").ToVector();
  if (grads.empty() || call.result().layout.numel() == 0) {
    CopyInto(call.result(), call.operand(Argument(0)));
    return absl::OkStatus();
  }
  const Values distances = call.operand("cdist").ToVector();
  return ForEachPair(call, [&](int64_t pair, int64_t, const Values& difference,
                               Values& lane) {
    const double distance = distances[pair];
    for (size_t i = 0; i < lane.size(); ++i) {
      const double size = std::abs(difference[i]);
      if (p == 0 || size == 0 || (distance == 0 && p != 1)) continue;
      const double slope = std::isinf(p) ? static_cast<double>(size == distance)
                                         : std::pow(size / distance, p - 1);
      lane[i] += grads[pair] * std::copysign(slope, difference[i]);
    }
  });
}

}  // namespace

void AddNormalizeKernels(KernelTable& table) {
  table.Add("native_group_norm native_layer_norm", Normalize);
  table.Add("native_group_norm_backward native_layer_norm_backward",
            NormalizeBackward);
  table.Add("_cdist_forward", Distances);
  table.Add("_cdist_backward", DistancesBackward);
}

}  // namespace autochunk
