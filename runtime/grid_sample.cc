// The kernels of `grid_sample` and of its gradient.

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/kernel.h"
#include "runtime/lanes.h"

namespace autochunk {
namespace {

struct GridTap {
  int64_t source;
  double weight;
  double slope;  // Of the weight, by the grid's coordinate.
};

// One dim of an image, sampled at coordinates that span it from -1 to 1.
class GridLine {
 public:
  GridLine(const Node& node, int64_t size)
      : interpolation_(node.arg("interpolation_mode").integer()),
        padding_(node.arg("padding_mode").integer()),
        margin_(node.arg("align_corners").boolean() ? 0 : 0.5),
        last_(static_cast<double>(size - 1)) {}

  std::vector<GridTap> At(double coordinate) const {
    double rate = last_ / 2 + margin_;
    double at = (coordinate + 1) * rate - margin_;
    if (interpolation_ != kBicubic) {
      const auto [folded, direction] = Folded(at);
      at = folded;
      rate *= direction;
    }
    const double below = std::floor(at);
    std::vector<GridTap> taps;
    auto add = [&](double source, double weight, double slope) {
      if (source >= 0 && source <= last_)
        taps.push_back({static_cast<int64_t>(source), weight, slope * rate});
    };
    if (interpolation_ == kNearest) {
      add(std::nearbyint(at), 1, 0);
    } else if (interpolation_ == kBicubic) {
      for (const double source : {below - 1, below, below + 1, below + 2}) {
        const auto [weight, slope] = Cubic(std::abs(at - source));
        add(Folded(source).first, weight, source > at ? -slope : slope);
      }
    } else {
      add(below, below + 1 - at, -1);
      add(below + 1, at - below, 1);
    }
    return taps;
  }

 private:
  static constexpr int64_t kNearest = 1;
  static constexpr int64_t kBicubic = 2;
  static constexpr int64_t kZeros = 0;
  static constexpr int64_t kReflection = 2;

  // Keys' kernel, with a = -3/4, and its slope.
  static std::pair<double, double> Cubic(double t) {
    if (t <= 1) return {(1.25 * t - 2.25) * t * t + 1, (3.75 * t - 4.5) * t};
    return {-0.75 * (t - 1) * (t - 2) * (t - 2), -0.75 * (t - 2) * (3 * t - 4)};
  }

  // Where the padding takes a position, and the slope of that.
  std::pair<double, double> Folded(double at) const {
    if (padding_ == kZeros) return {at, 1};
    double direction = 1;
    const double span = last_ + 2 * margin_;
    if (padding_ == kReflection && span > 0) {
      const double rest = std::remainder(at + margin_, 2 * span);
      direction = rest < 0 ? -1 : 1;
      at = std::abs(rest) - margin_;
    }
    return {std::clamp(at, 0.0, last_), at > 0 && at < last_ ? direction : 0};
  }

  int64_t interpolation_;
  int64_t padding_;
  double margin_;
  double last_;
};

// Calls `visit(point, pixel, taps)` for each pixel that a point blends. There
// is a tap for each of the point's coordinates, which begin with the last dim.
template <typename Visit>
void ForEachGridTap(const Call& call, int64_t batch, const Visit& visit) {
  const std::vector<int64_t> shape = call.operand("input").shape();
  const size_t dims = shape.size() - 2;
  const std::vector<double> grid = Lanes(call.operand("grid"), 1).Values(batch);
  std::vector<GridTap> taps(dims);
  auto from = [&](auto& self, size_t point, size_t dim, int64_t pixel) -> void {
    if (dim == shape.size()) return visit(point, pixel, taps);
    const size_t coordinate = shape.size() - 1 - dim;
    for (const GridTap& tap :
         GridLine(call.node, shape[dim]).At(grid[dims * point + coordinate])) {
      taps[coordinate] = tap;
      self(self, point, dim + 1, pixel * shape[dim] + tap.source);
    }
  };
  for (size_t point = 0; dims * point < grid.size(); ++point)
    from(from, point, 2, 0);
}

// The pixel's weight, or else its slope by one of the coordinates.
double WeightOf(const std::vector<GridTap>& taps,
                std::optional<size_t> coordinate = std::nullopt) {
  double weight = 1;
  for (size_t i = 0; i < taps.size(); ++i)
    weight *= i == coordinate ? taps[i].slope : taps[i].weight;
  return weight;
}

absl::Status GridSampler(const Call& call) {
  const Lanes images(call.operand("input"), 2);
  const Lanes results(call.result(), 2);
  results.ForEachInParallel([&](int64_t plane) {
    const std::vector<double> image = images.Values(plane);
    std::vector<double> sampled(results.length());
    ForEachGridTap(
        call, plane / call.result().shape()[1],
        [&](size_t point, int64_t pixel, const std::vector<GridTap>& taps) {
          sampled[point] += WeightOf(taps) * image[pixel];
        });
    results.Write(plane, sampled);
  });
  return absl::OkStatus();
}

absl::Status GridSamplerBackward(const Call& call) {
  const int64_t channels = call.operand("input").shape()[1];
  const Lanes images(call.operand("input"), 2);
  const Lanes gradients(call.operand("grad_output"), 2);
  const Lanes of_grids(call.results[1], 1);
  of_grids.ForEachInParallel([&](int64_t batch) {
    std::vector<double> of_grid(of_grids.length());
    for (int64_t plane = batch * channels; plane < (batch + 1) * channels;
         ++plane) {
      const std::vector<double> image = images.Values(plane);
      const std::vector<double> gradient = gradients.Values(plane);
      std::vector<double> of_image(image.size());
      ForEachGridTap(
          call, batch,
          [&](size_t point, int64_t pixel, const std::vector<GridTap>& taps) {
            of_image[pixel] += gradient[point] * WeightOf(taps);
            const double pull = gradient[point] * image[pixel];
            for (size_t i = 0; i < taps.size(); ++i)
              of_grid[taps.size() * point + i] += pull * WeightOf(taps, i);
          });
      if (call.results[0].storage != nullptr)
        Lanes(call.results[0], 2).Write(plane, of_image);
    }
    of_grids.Write(batch, of_grid);
  });
  return absl::OkStatus();
}

}  // namespace

void AddGridSampleKernels(KernelTable& table) {
  table.Add("grid_sampler_2d grid_sampler_3d", GridSampler);
  table.Add("grid_sampler_2d_backward grid_sampler_3d_backward",
            GridSamplerBackward);
}

}  // namespace autochunk
