#include "runtime/lanes.h"

#include <utility>

namespace autochunk {
namespace {

std::vector<bool> DimsFrom(int first, int rank) {
  std::vector<bool> along(first, false);
  along.resize(rank, true);
  return along;
}

}  // namespace

Lanes::Lanes(Tensor tensor, const std::vector<bool>& along)
    : tensor_(std::move(tensor)),
      starts_(Part(along, false)),
      length_(Part(along, true).numel()),
      runs_({Part(along, true)}) {}

Lanes::Lanes(const Tensor& tensor, int first)
    : Lanes(tensor, DimsFrom(first, tensor.layout.rank())) {}

void Lanes::ForEachInParallel(absl::FunctionRef<void(int64_t)> visit) const {
  ParallelFor(count(), length_, [&](int64_t begin, int64_t end) {
    for (int64_t lane = begin; lane < end; ++lane) visit(lane);
  });
}

Layout Lanes::Part(const std::vector<bool>& along, bool wanted) const {
  Layout part;
  for (size_t dim = 0; dim < along.size(); ++dim) {
    if (along[dim] != wanted) continue;
    part.shape.push_back(tensor_.layout.shape[dim]);
    part.strides.push_back(tensor_.layout.strides[dim]);
  }
  return part;
}

int64_t Lanes::Start(int64_t lane) const {
  int64_t offset = tensor_.layout.offset;
  for (int dim = starts_.rank(); dim-- > 0; lane /= starts_.shape[dim])
    offset += lane % starts_.shape[dim] * starts_.strides[dim];
  return offset;
}

void Assign(const Tensor& tensor, const std::vector<double>& values) {
  if (tensor.storage != nullptr) Lanes(tensor, 0).Write(0, values);
}

}  // namespace autochunk
