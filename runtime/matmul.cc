// Matrix products, tile by tile. Each tile is gathered into a dense matrix, so
// one Eigen product serves every dtype and every layout.

#include <algorithm>

#include "Eigen/Core"
#include "base/bytes.h"
#include "runtime/iterate.h"
#include "runtime/kernel.h"

namespace autochunk {
namespace {

constexpr int64_t kTile = 256;

template <typename T>
using Matrix =
    Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// One tile of one matrix of a batch.
Layout Tile(const Layout& whole, int64_t batch, int64_t row, int64_t rows,
            int64_t column, int64_t columns) {
  const Layout matrix =
      whole.rank() == 2 ? whole : whole.Narrowed(0, batch, 1).Without(0);
  return matrix.Narrowed(0, row, std::min(rows, matrix.shape[0] - row))
      .Narrowed(1, column, std::min(columns, matrix.shape[1] - column));
}

template <typename T>
void Gather(const Tensor& tensor, const Layout& tile, Matrix<T>& dense,
            Matrix<T>& scratch) {
  // Reads along the dim that is dense in memory.
  const int inner = tile.strides[1] <= tile.strides[0] ? 1 : 0;
  Matrix<T>& read = inner == 1 ? dense : scratch;
  read.resize(tile.shape[1 - inner], tile.shape[inner]);
  for (int64_t i = 0; i < read.rows(); ++i) {
    tensor.Load(tile.offset + i * tile.strides[1 - inner], tile.strides[inner],
                read.cols(), &read(i, 0));
  }
  if (inner == 0) dense = scratch.transpose();
}

template <typename T>
void Multiply(const Tensor& out, const Tensor& a, const Tensor& b, T alpha,
              T beta) {
  const int rank = out.layout.rank();
  const int64_t m = out.shape()[rank - 2];
  const int64_t k = a.shape().back();
  const int64_t batches = rank == 2 ? 1 : out.shape()[0];
  const int64_t across = CeilDiv(out.shape().back(), kTile);
  const int64_t height =
      std::min(kTile, CeilDiv(m, CeilDiv(ThreadCount(), batches * across)));
  const int64_t down = CeilDiv(m, height);
  ParallelFor(batches * down * across, height * kTile * std::min(k, kTile) / 8,
              [&](int64_t begin, int64_t end) {
                Matrix<T> left;
                Matrix<T> right;
                Matrix<T> sum;
                Matrix<T> scratch;
                for (int64_t index = begin; index < end; ++index) {
                  const int64_t batch = index / (down * across);
                  const int64_t row = index / across % down * height;
                  const int64_t column = index % across * kTile;
                  const Layout tile =
                      Tile(out.layout, batch, row, height, column, kTile);
                  sum.setZero(tile.shape[0], tile.shape[1]);
                  for (int64_t depth = 0; depth < k; depth += kTile) {
                    Gather(a, Tile(a.layout, batch, row, height, depth, kTile),
                           left, scratch);
                    Gather(b,
                           Tile(b.layout, batch, depth, kTile, column, kTile),
                           right, scratch);
                    sum.noalias() += left * right;
                  }
                  if (alpha != 1) sum *= alpha;
                  if (beta != 0) {
                    Gather(out, tile, left, scratch);
                    sum += beta * left;
                  }
                  for (int64_t i = 0; i < sum.rows(); ++i)
                    out.Store(tile.offset + i * tile.strides[0],
                              tile.strides[1], sum.cols(), &sum(i, 0));
                }
              });
}

}  // namespace

void MatmulInto(const Tensor& out, const Tensor& a, const Tensor& b,
                double alpha, double beta) {
  if (out.layout.numel() == 0) return;
  // Integers go through double, which is exact while sums stay below 2^53.
  if (AccumulatorType(out.dtype) == DType::kF32) {
    Multiply(out, a, b, static_cast<float>(alpha), static_cast<float>(beta));
  } else {
    Multiply(out, a, b, alpha, beta);
  }
}

void AddMatmulKernels(KernelTable& table) {
  table.Add("bmm mm", [](const Call& call) {
    MatmulInto(call.result(), call.operand("self"), call.operand("mat2"), 1, 0);
    return absl::OkStatus();
  });
  table.Add("addmm baddbmm", [](const Call& call) {
    CopyInto(call.result(), call.operand("self"));
    MatmulInto(call.result(), call.operand(call.node.arg(1)),
               call.operand(call.node.arg(2)),
               call.operand("alpha").At<double>(0),
               call.operand("beta").At<double>(0));
    return absl::OkStatus();
  });
}

}  // namespace autochunk
