#include "runtime/iterate.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/macros.h"
#include "unsupported/Eigen/CXX11/ThreadPool"

namespace autochunk {
namespace {

constexpr int64_t kLeastCostPerThread = 1 << 16;

}  // namespace

int ThreadCount() {
  static const int kCount = [] {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof(cpus), &cpus) == 0 ? CPU_COUNT(&cpus)
                                                          : 1;
  }();
  return kCount;
}

void ParallelFor(int64_t count, int64_t cost,
                 absl::FunctionRef<void(int64_t, int64_t)> work) {
  const int64_t parts = std::min<int64_t>(
      ThreadCount(),
      count / CeilDiv(kLeastCostPerThread, std::max<int64_t>(cost, 1)));
  if (parts < 2) return work(0, count);
  static const pid_t kOwner = getpid();
  static auto* const kPool = new Eigen::ThreadPool(ThreadCount() - 1);
  // A forked child has the pool, but not its threads.
  if (getpid() != kOwner) return work(0, count);
  Eigen::Barrier done(parts - 1);
  for (int64_t part = 1; part < parts; ++part) {
    kPool->Schedule([&, part] {
      work(count * part / parts, count * (part + 1) / parts);
      done.Notify();
    });
  }
  work(0, count / parts);
  done.Wait();
}

Runs::Runs(std::vector<Layout> layouts) : layouts_(layouts.size()) {
  AC_CHECK(layouts.size() <= Run::kMaxTensors);
  for (size_t t = 0; t < layouts.size(); ++t)
    layouts_[t] = {{1}, {0}, layouts[t].offset};
  if (layouts[0].numel() == 0) return;
  for (int dim = 0; dim < layouts[0].rank(); ++dim) {
    const int64_t size = layouts[0].shape[dim];
    if (size == 1) continue;
    bool merges = true;
    for (size_t t = 0; t < layouts.size(); ++t) {
      merges &= layouts_[t].shape.back() == 1 ||
                layouts_[t].strides.back() == size * layouts[t].strides[dim];
    }
    for (size_t t = 0; t < layouts.size(); ++t) {
      if (!merges) {
        layouts_[t].shape.push_back(1);
        layouts_[t].strides.emplace_back();
      }
      layouts_[t].shape.back() *= size;
      layouts_[t].strides.back() = layouts[t].strides[dim];
    }
  }
  const int64_t width = layouts_[0].shape.back();
  runs_per_row_ = CeilDiv(width, Run::kMaxCount);
  count_ = layouts_[0].numel() / width * runs_per_row_;
}

void Runs::ForEach(int64_t begin, int64_t end,
                   absl::FunctionRef<void(const Run&)> visit) const {
  const std::vector<int64_t>& shape = layouts_[0].shape;
  for (int64_t index = begin; index < end; ++index) {
    int64_t row = index / runs_per_row_;
    const int64_t column = index % runs_per_row_ * Run::kMaxCount;
    Run run{row * shape.back() + column,
            std::min(Run::kMaxCount, shape.back() - column)};
    for (size_t t = 0; t < layouts_.size(); ++t)
      run.offsets[t] = layouts_[t].offset + column * stride(t);
    for (size_t dim = shape.size() - 1; dim-- > 0; row /= shape[dim]) {
      for (size_t t = 0; t < layouts_.size(); ++t)
        run.offsets[t] += row % shape[dim] * layouts_[t].strides[dim];
    }
    visit(run);
  }
}

void Runs::ForEachInParallel(absl::FunctionRef<void(const Run&)> visit) const {
  ParallelFor(count_, std::min(layouts_[0].shape.back(), Run::kMaxCount),
              [&](int64_t begin, int64_t end) { ForEach(begin, end, visit); });
}

void Runs::ForEachElement(absl::FunctionRef<void(const Run&)> visit) const {
  ForEach([&](const Run& run) {
    for (Run element{run.first, 1, run.offsets};
         element.first < run.first + run.count; ++element.first) {
      visit(element);
      for (size_t t = 0; t < layouts_.size(); ++t)
        element.offsets[t] += stride(t);
    }
  });
}

}  // namespace autochunk
