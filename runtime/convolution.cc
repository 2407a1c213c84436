// Convolution and its gradients, one sample at a time, in double. All of them
// are sums over one relation: `narrow[o, p]` meets `wide[i, q]` through
// `weight[o, i, k]`, where tap k of the window at p lies on q.

#include <utility>
#include <vector>

#include "graph/ops/windows.h"
#include "runtime/kernel.h"
#include "runtime/lanes.h"

namespace autochunk {
namespace {

using Values = std::vector<double>;

class Relation {
 public:
  // A transposed convolution maps narrow to wide, and any other wide to narrow.
  Relation(const Call& call, const Tensor& output)
      : transposed_(call.node.arg("transposed").boolean()),
        groups_(call.node.arg("groups").integer()),
        weight_(call.operand("weight").shape()) {
    const Tensor input = call.operand("input");
    const std::vector<int64_t>& narrow = (transposed_ ? input : output).shape();
    const std::vector<int64_t>& wide = (transposed_ ? output : input).shape();
    const std::vector<Window> windows = WindowsOf(call.node).value();
    for (size_t dim = 2; dim < wide.size(); ++dim) {
      std::vector<Pairs> longer;
      for (const Pairs& outer : taps_) {
        for (int64_t tap = 0; tap < weight_[dim]; ++tap) {
          Pairs& pairs = longer.emplace_back();
          for (const auto& [p, q] : outer) {
            for (int64_t step = 0; step < narrow[dim]; ++step) {
              const int64_t at = windows[dim - 2].At(step, tap);
              if (at >= 0 && at < wide[dim])
                pairs.emplace_back(p * narrow[dim] + step, q * wide[dim] + at);
            }
          }
        }
      }
      taps_ = std::move(longer);
      narrow_plane_ *= narrow[dim];
      wide_plane_ *= wide[dim];
    }
  }

  // Calls `visit(weight, input, output)` with the offsets of each three that
  // meet.
  template <typename Visit>
  void ForEach(const Visit& visit) const {
    int64_t weight = 0;
    for (int64_t o = 0; o < weight_[0]; ++o) {
      const int64_t first = o / (weight_[0] / groups_) * weight_[1];
      for (int64_t i = first; i < first + weight_[1]; ++i) {
        for (const Pairs& pairs : taps_) {
          for (const auto& [p, q] : pairs) {
            const int64_t narrow = o * narrow_plane_ + p;
            const int64_t wide = i * wide_plane_ + q;
            visit(weight, transposed_ ? narrow : wide,
                  transposed_ ? wide : narrow);
          }
          ++weight;
        }
      }
    }
  }

  int64_t output_plane() const {
    return transposed_ ? wide_plane_ : narrow_plane_;
  }

 private:
  using Pairs = std::vector<std::pair<int64_t, int64_t>>;  // Of p and q.

  bool transposed_;
  int64_t groups_;
  std::vector<int64_t> weight_;  // Its shape.
  std::vector<Pairs> taps_ = {{{0, 0}}};
  int64_t narrow_plane_ = 1;
  int64_t wide_plane_ = 1;
};

absl::Status Convolution(const Call& call) {
  const Relation relation(call, call.result());
  const Values weight = call.operand("weight").ToVector();
  const Values bias = call.node.arg("bias").is_none()
                          ? Values(call.result().shape()[1])
                          : call.operand("bias").ToVector();
  const Lanes inputs(call.operand("input"), 1);
  const Lanes outputs(call.result(), 1);
  outputs.ForEachInParallel([&](int64_t sample) {
    const Values x = inputs.Values(sample);
    Values y;
    for (const double each : bias)
      y.insert(y.end(), relation.output_plane(), each);
    relation.ForEach([&](int64_t w, int64_t in, int64_t out) {
      y[out] += weight[w] * x[in];
    });
    outputs.Write(sample, y);
  });
  return absl::OkStatus();
}

absl::Status ConvolutionBackward(const Call& call) {
  const Tensor grad = call.operand("grad_output");
  const Relation relation(call, grad);
  const Values weight = call.operand("weight").ToVector();
  const Lanes inputs(call.operand("input"), 1);
  const Lanes grads(grad, 1);
  Values grad_weight(weight.size());
  Values grad_bias(grad.shape()[1]);
  for (int64_t sample = 0; sample < inputs.count(); ++sample) {
    const Values x = inputs.Values(sample);
    const Values dy = grads.Values(sample);
    Values dx(x.size());
    relation.ForEach([&](int64_t w, int64_t in, int64_t out) {
      dx[in] += weight[w] * dy[out];
      grad_weight[w] += x[in] * dy[out];
    });
    for (int64_t out = 0; out < std::ssize(dy); ++out)
      grad_bias[out / relation.output_plane()] += dy[out];
    if (call.result().storage != nullptr)
      Lanes(call.result(), 1).Write(sample, dx);
  }
  Assign(call.results[1], grad_weight);
  Assign(call.results[2], grad_bias);
  return absl::OkStatus();
}

}  // namespace

void AddConvolutionKernels(KernelTable& table) {
  table.Add("convolution", Convolution);
  table.Add("convolution_backward", ConvolutionBackward);
}

}  // namespace autochunk
