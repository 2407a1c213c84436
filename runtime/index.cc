// Kernels that move elements: lookups, scatters, joins and padding.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/strip.h"
#include "base/macros.h"
#include "graph/ops/indexing.h"
#include "graph/shapes.h"
#include "runtime/iterate.h"
#include "runtime/kernel.h"
#include "runtime/lanes.h"

namespace autochunk {
namespace {

// Where in `self` each element of a lookup lies: at its offset in `base`, plus
// for each index its value times the stride of the dim that it indexes.
struct Lookup {
  struct Index {
    Tensor values;  // With the shape of `base`.
    int dim;
  };

  Tensor self;
  Layout base;
  std::vector<Index> indices;
  bool wraps = false;  // Whether a negative index counts from the end.
  std::optional<Tensor> mask;

  // Calls `visit(offset in self, offset in other)` for each element.
  absl::Status ForEach(const Layout& other,
                       absl::FunctionRef<void(int64_t, int64_t)> visit) const {
    std::vector<Layout> layouts = {base, other.BroadcastTo(base.shape)};
    for (const Index& index : indices) layouts.push_back(index.values.layout);
    if (mask) layouts.push_back(mask->layout.BroadcastTo(base.shape));
    if (layouts.size() > Run::kMaxTensors)
      return absl::UnimplementedError("the executor takes fewer indices");
    absl::Status status;
    Runs(std::move(layouts)).ForEachElement([&](const Run& element) {
      if (!status.ok() ||
          (mask && mask->At<int64_t>(element.offsets[2 + indices.size()]) == 0))
        return;
      int64_t offset = element.offsets[0];
      for (size_t i = 0; i < indices.size(); ++i) {
        const int64_t size = self.shape()[indices[i].dim];
        const auto value =
            indices[i].values.At<int64_t>(element.offsets[2 + i]);
        if (value >= size || value < (wraps ? -size : 0)) {
          status = Invalid("index ", value, " is out of range for size ", size);
          return;
        }
        offset += (value < 0 ? value + size : value) *
                  self.layout.strides[indices[i].dim];
      }
      visit(offset, element.offsets[1]);
    });
    return status;
  }
};

Tensor AtLeastVector(const Tensor& tensor) {
  return tensor.layout.rank() > 0
             ? tensor
             : tensor.View({{1}, {0}, tensor.layout.offset});
}

// As gather and scatter index. Requires an index that has elements.
Lookup ByElement(const Call& call, Tensor self) {
  self = AtLeastVector(self);
  const Tensor index = AtLeastVector(call.operand("index"));
  const int dim = DimOf(call.node, self.layout.rank());
  Lookup lookup{self,
                {index.shape(), self.layout.strides, self.layout.offset},
                {{index, dim}}};
  lookup.base.strides[dim] = 0;
  return lookup;
}

// `index`, with its last dim at `end - 1` of `shape`.
Tensor Placed(const Tensor& index, const std::vector<int64_t>& shape,
              size_t end) {
  Layout layout = index.layout;
  layout.shape.resize(layout.shape.size() + shape.size() - end, 1);
  layout.strides.resize(layout.shape.size());
  return index.View(layout.BroadcastTo(shape));
}

// `index` takes the place of one dim, as in embedding and index_select.
Lookup ByRow(const Tensor& self, int dim, const Tensor& index,
             const std::vector<int64_t>& shape) {
  Lookup lookup{self,
                self.layout.Without(dim),
                {{Placed(index, shape, dim + index.shape().size()), dim}}};
  lookup.base.shape = shape;
  lookup.base.strides.insert(lookup.base.strides.begin() + dim,
                             index.shape().size(), 0);
  return lookup;
}

Lookup ByIndices(const Call& call, const Tensor& self) {
  const Indexing indexing = IndexingOf(call.node).value();
  Lookup lookup{self,
                {Evaluate(indexing.shape, {}).value(), {}, self.layout.offset},
                {},
                /*wraps=*/true};
  for (const std::optional<int>& source : indexing.sources)
    lookup.base.strides.push_back(source ? self.layout.strides[*source] : 0);
  const Arguments& indices = call.node.arg("indices").items();
  for (int dim = 0; dim < std::ssize(indices); ++dim) {
    if (indices[dim].is_none()) continue;
    lookup.indices.push_back(
        {Placed(call.operand(indices[dim]), lookup.base.shape,
                indexing.first + indexing.index_rank),
         dim});
  }
  return lookup;
}

absl::Status Read(const Lookup& lookup, const Tensor& result) {
  const int64_t size = ItemSize(result.dtype);
  return lookup.ForEach(result.layout, [&](int64_t from, int64_t to) {
    std::memcpy(result.storage.get() + to * size,
                lookup.self.storage.get() + from * size, size);
  });
}

// The lookup is in the result, which starts as a copy of `self`.
absl::Status Write(const Call& call, const Lookup& lookup, bool adds) {
  const Tensor& result = call.result();
  // It may have leading dims of size 1 beyond those of its place.
  Tensor source = call.operand("values");
  while (source.layout.rank() > lookup.base.rank())
    source.layout = source.layout.Without(0);
  CopyInto(result, call.operand("self"));
  return WithExactType(result.dtype, [&]<typename T>(T) {
    return lookup.ForEach(source.layout, [&](int64_t to, int64_t from) {
      result.Set(to, source.At<T>(from) + (adds ? result.At<T>(to) : 0));
    });
  });
}

// Starts the result as a copy of `self`, and calls `visit(to, element)` for
// each element that is scattered to it.
template <typename T>
absl::Status ForEachScattered(const Call& call,
                              absl::FunctionRef<void(int64_t, T)> visit) {
  CopyInto(call.result(), call.operand("self"));
  if (call.operand("index").layout.numel() == 0) return absl::OkStatus();
  const Lookup lookup = ByElement(call, call.result());
  Tensor source = call.operand("src");
  if (source.layout.rank() > 0) source.layout.shape = lookup.base.shape;
  return lookup.ForEach(source.layout, [&](int64_t to, int64_t from) {
    visit(to, source.At<T>(from));
  });
}

absl::Status Scatter(const Call& call) {
  const Tensor& result = call.result();
  const bool adds = call.node.Is("aten.scatter_add");
  return WithExactType(result.dtype, [&]<typename T>(T) {
    return ForEachScattered<T>(call, [&](int64_t to, T value) {
      result.Set(to, adds ? result.At<T>(to) + value : value);
    });
  });
}

template <typename T>
absl::Status ScatterReduce(const Call& call) {
  const Tensor& result = call.result();
  const absl::string_view how =
      absl::StripPrefix(call.node.arg("reduce").text(), "a");
  auto combine = [&](T a, T b) {
    if (how == "prod") return a * b;
    if (how != "max" && how != "min") return a + b;
    return std::isnan(a) || (how == "max" ? a > b : a < b) ? a : b;
  };
  std::vector<int64_t> counts(result.layout.numel(),
                              call.node.arg("include_self").integer());
  AC_RETURN_IF_ERROR(ForEachScattered<T>(call, [&](int64_t to, T value) {
    result.Set(to,
               counts[to]++ == 0 ? value : combine(result.At<T>(to), value));
  }));
  for (int64_t i = 0; how == "mean" && i < std::ssize(counts); ++i) {
    const double mean = result.At<double>(i) /
                        static_cast<double>(std::max<int64_t>(counts[i], 1));
    result.Set(i, IsFloat(result.dtype) ? mean : std::floor(mean));
  }
  return absl::OkStatus();
}

absl::Status Cat(const Call& call) {
  const Tensor& result = call.result();
  if (result.layout.numel() == 0) return absl::OkStatus();
  const int dim = DimOf(call.node, result.layout.rank());
  int64_t start = 0;
  for (const Argument& item : call.node.arg("tensors").items()) {
    const Tensor part = call.operand(item);
    if (part.layout.numel() == 0) continue;
    CopyInto(result.View(result.layout.Narrowed(dim, start, part.shape()[dim])),
             part);
    start += part.shape()[dim];
  }
  return absl::OkStatus();
}

absl::Status Pad(const Call& call) {
  Tensor from = call.operand("self");
  Tensor to = call.result();
  CopyInto(to, call.operand("value"));
  const std::vector<int64_t> pad =
      Evaluate(call.node.arg("pad").shape(), {}).value();
  for (size_t i = 0; i < pad.size(); i += 2) {
    // A negative amount crops.
    const int dim = from.layout.rank() - 1 - static_cast<int>(i / 2);
    const int64_t kept = from.shape()[dim] + std::min<int64_t>(pad[i], 0) +
                         std::min<int64_t>(pad[i + 1], 0);
    if (kept <= 0) return absl::OkStatus();
    from.layout =
        from.layout.Narrowed(dim, std::max<int64_t>(-pad[i], 0), kept);
    to.layout = to.layout.Narrowed(dim, std::max<int64_t>(pad[i], 0), kept);
  }
  CopyInto(to, from);
  return absl::OkStatus();
}

absl::Status Flip(const Call& call) {
  Tensor self = call.operand("self");
  const std::vector<bool> flipped =
      DimMask(call.node.arg("dims"), self.layout.rank()).value();
  for (int dim = 0; dim < self.layout.rank(); ++dim) {
    if (flipped[dim])
      self.layout = self.layout.Narrowed(dim, self.shape()[dim] - 1,
                                         self.shape()[dim], -1);
  }
  CopyInto(call.result(), self);
  return absl::OkStatus();
}

absl::Status Repeat(const Call& call) {
  const Tensor self = call.operand("self");
  const std::vector<int64_t> repeats =
      Evaluate(call.node.arg("repeats").shape(), {}).value();
  const int added = static_cast<int>(repeats.size()) - self.layout.rank();
  Layout tiled{{}, {}, self.layout.offset};
  for (int dim = 0; dim < std::ssize(repeats); ++dim) {
    tiled.shape.insert(
        tiled.shape.end(),
        {repeats[dim], dim < added ? 1 : self.shape()[dim - added]});
    tiled.strides.insert(
        tiled.strides.end(),
        {0, dim < added ? 0 : self.layout.strides[dim - added]});
  }
  CopyInto(call.result().View(Layout::Contiguous(tiled.shape)),
           self.View(tiled));
  return absl::OkStatus();
}

// Only as unrolled loops use it: to pin a contiguous copy as it is. Other
// values may lie otherwise in our memory than in PyTorch's.
absl::Status AsStrided(const Call& call) {
  const Arguments& args = call.node.args();
  const Node* self = args.size() == 3 ? args[0].node() : nullptr;
  const bool is_identity = self != nullptr && self->Is("aten.clone") &&
                           self->shape() == call.node.shape() &&
                           self->tensor().strides &&
                           self->tensor().strides == call.node.tensor().strides;
  if (!is_identity)
    return absl::UnimplementedError("the executor cannot run this call");
  CopyInto(call.result(), call.operand(args[0]));
  return absl::OkStatus();
}

}  // namespace

void AddIndexKernels(KernelTable& table) {
  table.Add("as_strided.default", AsStrided);
  table.Add("gather", [](const Call& call) {
    if (call.result().layout.numel() == 0) return absl::OkStatus();
    return Read(ByElement(call, call.operand("self")), call.result());
  });
  table.Add("_unsafe_index index", [](const Call& call) {
    return Read(ByIndices(call, call.operand("self")), call.result());
  });
  table.Add("embedding", [](const Call& call) {
    return Read(ByRow(call.operand("weight"), 0, call.operand("indices"),
                      call.result().shape()),
                call.result());
  });
  table.Add("bucketize.Tensor", [](const Call& call) {
    const std::vector<double> boundaries =
        call.operand("boundaries").ToVector();
    const bool right = call.node.arg("right").boolean();
    std::vector<double> values = call.operand("self").ToVector();
    for (double& x : values) {
      // Negated, so that NaN goes last.
      const auto above = std::ranges::partition_point(
          boundaries, [&](double b) { return !(right ? b > x : b >= x); });
      x = static_cast<double>(above - boundaries.begin());
    }
    Assign(call.result(), values);
    return absl::OkStatus();
  });
  table.Add("index_select", [](const Call& call) {
    const Tensor result = AtLeastVector(call.result());
    return Read(ByRow(AtLeastVector(call.operand("self")),
                      DimOf(call.node, result.layout.rank()),
                      AtLeastVector(call.operand("index")), result.shape()),
                result);
  });
  table.Add("scatter.src scatter.value scatter_add", Scatter);
  table.Add("scatter_reduce", [](const Call& call) {
    return WithExactType(call.result().dtype,
                         [&]<typename T>(T) { return ScatterReduce<T>(call); });
  });
  table.Add("_unsafe_index_put index_put", [](const Call& call) {
    return Write(call, ByIndices(call, call.result()),
                 call.node.arg("accumulate").boolean());
  });
  table.Add("_unsafe_masked_index_put_accumulate", [](const Call& call) {
    Lookup lookup = ByIndices(call, call.result());
    lookup.mask = call.operand("mask");
    return Write(call, lookup, /*adds=*/true);
  });
  table.Add("select_scatter slice_scatter", [](const Call& call) {
    CopyInto(call.result(), call.operand("self"));
    CopyInto(call.result().View(
                 ScatteredLayout(call.node, call.result().layout, {}).value()),
             call.operand("src"));
    return absl::OkStatus();
  });
  table.Add("cat", Cat);
  table.Add("constant_pad_nd", Pad);
  table.Add("flip prims::rev", Flip);
  table.Add("repeat", Repeat);
}

}  // namespace autochunk
