// Schemas of ops that treat their leading dims as a batch: convolution,
// pooling, resampling, normalisation and distances.

#include <algorithm>
#include <utility>

#include "base/macros.h"
#include "graph/ops/table.h"
#include "graph/ops/windows.h"
#include "graph/shapes.h"

namespace autochunk {
namespace {

const TensorType& Operand(const Node& node, absl::string_view name) {
  return *node.arg(name).tensor();
}

// Unless the argument is None.
absl::Status ExpectShapeOf(const Node& node, absl::string_view name,
                           const Shape& shape) {
  const TensorType* tensor = node.arg(name).tensor();
  if (tensor == nullptr) return absl::OkStatus();
  return ExpectShape(tensor->shape, shape, absl::StrCat("`", name, "`"));
}

// A tuple that has None wherever `output_mask` says so.
absl::StatusOr<Type> Masked(const Node& node, std::vector<Type> gradients) {
  const Arguments& mask = node.arg("output_mask").items();
  if (mask.size() != gradients.size())
    return Invalid("`output_mask` must have ", gradients.size(), " values");
  for (size_t i = 0; i < mask.size(); ++i) {
    if (!mask[i].boolean()) gradients[i] = Type();
  }
  return Type::Tuple(std::move(gradients));
}

// How often `window` fits into a dim. Rounded up, the last may hang over the
// end as long as it starts before the padding.
absl::StatusOr<SymInt> Steps(const Window& window, const SymInt& size,
                             bool rounds_up) {
  const SymInt slack = size + 2 * window.padding - window.span() +
                       (rounds_up ? window.stride - 1 : 0);
  if (slack.is_constant() && slack.value() < 0)
    return Invalid("the kernel is larger than the padded input");
  SymInt steps = SymInt::Call("FloorDiv", {slack, window.stride}) + 1;
  if (!rounds_up) return steps;
  return SymInt::Call(
      "Min",
      {steps, SymInt::Call("CeilDiv", {size + window.padding, window.stride})});
}

// Convolution.

absl::StatusOr<Shape> ConvolvedShape(const Node& node) {
  AC_ASSIGN_OR_RETURN(const std::vector<Window> windows, WindowsOf(node));
  const int spatial = static_cast<int>(windows.size());
  const Shape& weight = Operand(node, "weight").shape;
  Shape shape = Operand(node, "input").shape;
  if (shape.size() != weight.size())
    return Invalid("the input and the weight differ in rank");
  const int64_t groups = node.arg("groups").integer();
  AC_RETURN_IF_ERROR(ExpectAtLeast(groups, 1, "`groups`"));
  AC_RETURN_IF_ERROR(ExpectAtLeast(weight[0], 1, "the weight's first size"));
  if (weight[0].is_constant() && weight[0].value() % groups != 0)
    return Invalid("the channels do not divide into ", groups, " groups");
  const bool transposed = node.arg("transposed").boolean();
  AC_RETURN_IF_ERROR(ExpectEqual(shape[1],
                                 transposed ? weight[0] : weight[1] * groups,
                                 "the channels of the input and the weight"));
  shape[1] = transposed ? weight[1] * groups : weight[0];
  for (int dim = 0; dim < spatial; ++dim) {
    const Window& window = windows[dim];
    SymInt& size = shape[2 + dim];
    if (size == 0 && shape[0] != 0)
      return Invalid("the input has no positions");
    if (!transposed) {
      AC_ASSIGN_OR_RETURN(size, Steps(window, size, /*rounds_up=*/false));
      continue;
    }
    AC_ASSIGN_OR_RETURN(const auto extra,
                        PerDim(node, "output_padding", spatial, 0));
    if (extra[dim] >= std::max(window.stride, window.dilation))
      return Invalid(
          "`output_padding` must be below the stride or the dilation");
    size = (size - 1) * window.stride - 2 * window.padding + window.span() +
           extra[dim];
    AC_RETURN_IF_ERROR(ExpectAtLeast(size, 1, "a size of the result"));
  }
  return shape;
}

absl::StatusOr<Type> InferConvolution(const Node& node) {
  AC_ASSIGN_OR_RETURN(Shape shape, ConvolvedShape(node));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"input", "weight", "bias"}));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "bias", {shape[1]}));
  return Self(node).With(std::move(shape));
}

absl::StatusOr<Type> InferConvolutionBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Shape shape, ConvolvedShape(node));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"grad_output", "input", "weight"}));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "grad_output", shape));
  const TensorType& grad = Self(node);
  return Masked(node, {grad.With(Operand(node, "input").shape),
                       grad.With(Operand(node, "weight").shape),
                       grad.With(Shape{shape[1]})});
}

// Pooling and resampling. Each gives the sizes that take the place of `sizes`,
// the spatial ones of `self`.
using Resize = absl::StatusOr<Shape> (*)(const Node&, Shape sizes);

absl::StatusOr<Shape> Pooled(const Node& node, Shape sizes) {
  AC_ASSIGN_OR_RETURN(const std::vector<Window> windows, WindowsOf(node));
  if (node.schema()->Position("divisor_override") &&
      node.arg("divisor_override").size() == 0)
    return Invalid("the divisor must not be 0");
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (node.Is("aten.avg_pool3d") || node.Is("aten.avg_pool3d_backward")) {
      AC_RETURN_IF_ERROR(ExpectAtLeast(sizes[dim], windows[dim].size.value(),
                                       "a spatial size"));
    }
    if (2 * windows[dim].padding > windows[dim].size.value())
      return Invalid("the padding exceeds half of the kernel");
    AC_ASSIGN_OR_RETURN(sizes[dim], Steps(windows[dim], sizes[dim],
                                          node.arg("ceil_mode").boolean()));
  }
  return sizes;
}

template <int kLeast>
absl::StatusOr<Shape> AsGiven(const Node& node, Shape sizes) {
  const size_t rank = sizes.size();
  sizes = node.arg("output_size").shape();
  if (sizes.size() != rank)
    return Invalid("`output_size` must have ", rank, " values");
  for (const SymInt& size : sizes) {
    AC_RETURN_IF_ERROR(ExpectAtLeast(size, kLeast, "`output_size`"));
  }
  return sizes;
}

absl::StatusOr<Shape> AsGradient(const Node& node, Shape sizes) {
  const Shape& grad = Self(node).shape;
  if (grad.size() < sizes.size())
    return Invalid("`grad_output` has too few dims");
  std::copy(grad.end() - std::ssize(sizes), grad.end(), sizes.begin());
  return sizes;
}

bool HasScaleFactors(const Node& node) {
  return node.schema()->Position("scale_factors") &&
         !node.arg("scale_factors").is_none();
}

absl::StatusOr<Shape> Upsampled(const Node& node, Shape sizes) {
  const bool has_factors = HasScaleFactors(node);
  if (has_factors != node.arg("output_size").is_none())
    return Invalid("expected either `output_size` or `scale_factors`");
  if (!has_factors) return AsGiven<1>(node, std::move(sizes));
  const Arguments& factors = node.arg("scale_factors").items();
  if (factors.size() != sizes.size())
    return Invalid("`scale_factors` must have ", sizes.size(), " values");
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const double size =
        static_cast<double>(sizes[dim].value()) * factors[dim].number();
    if (!(size >= 1 && size < 0x1p62))
      return Invalid("a scale factor is out of range");
    sizes[dim] = static_cast<int64_t>(size);
  }
  return sizes;
}

template <bool kReflects>
absl::StatusOr<Shape> Padded(const Node& node, Shape sizes) {
  const Shape padding = node.arg("padding").shape();
  if (padding.size() != 2 * sizes.size())
    return Invalid("`padding` must have ", 2 * sizes.size(), " values");
  for (size_t i = 0; i < padding.size(); i += 2) {
    SymInt& size = sizes[sizes.size() - 1 - i / 2];
    for (const SymInt& amount : {padding[i], padding[i + 1]}) {
      if (kReflects && !ExpectAtLeast(size - amount, 1, "").ok())
        return Invalid("a reflection must be shorter than its dim");
    }
    size = size + padding[i] + padding[i + 1];
    AC_RETURN_IF_ERROR(ExpectAtLeast(size, 1, "a size of the result"));
  }
  return sizes;
}

template <Resize kResize>
absl::StatusOr<Type> InferResized(const Node& node) {
  const TensorType& self = Operand(node, "self");
  const int batch = self.rank() - SpatialRank(node);
  if (batch != 1 && batch != 2)
    return Invalid("expected a tensor of rank ", self.rank() - batch + 1,
                   " or ", self.rank() - batch + 2);
  Shape shape = self.shape;
  for (int dim = batch; dim < self.rank(); ++dim) {
    AC_RETURN_IF_ERROR(ExpectAtLeast(shape[dim], 1, "a spatial size"));
  }
  AC_ASSIGN_OR_RETURN(const Shape sizes,
                      kResize(node, {shape.begin() + batch, shape.end()}));
  std::ranges::copy(sizes, shape.begin() + batch);
  return self.With(std::move(shape));
}

absl::StatusOr<Type> InferUpsampled(const Node& node) {
  const Shape& shape = Self(node).shape;
  if (shape.size() != 4) return Invalid("expected a tensor of rank 4");
  // A symbolic size times a float is beyond inference.
  if (HasScaleFactors(node) &&
      (node.inputs().size() > 1 || !shape[2].is_constant() ||
       !shape[3].is_constant()))
    return Type();
  return InferResized<Upsampled>(node);
}

template <DType kPositions>
absl::StatusOr<Type> InferMaxPool(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type values, InferResized<Pooled>(node));
  return Type::Tuple({values, values.tensor()->With(kPositions)});
}

absl::StatusOr<Type> InferOffsetsToIndices(const Node& node) {
  AC_ASSIGN_OR_RETURN(const std::vector<Window> windows, WindowsOf(node));
  if (node.arg("input_size").items().size() != windows.size() ||
      Self(node).shape.size() < windows.size())
    return Invalid("expected a size and a dim for each of the kernel's");
  return Self(node).With(DType::kI64);
}

template <Resize kResize>
absl::StatusOr<Type> InferResizedBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type forward, InferResized<kResize>(node));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"self", "grad_output"}));
  AC_RETURN_IF_ERROR(
      ExpectShapeOf(node, "grad_output", forward.tensor()->shape));
  if (node.schema()->Position("indices")) {
    AC_RETURN_IF_ERROR(ExpectShapeOf(node, "indices", forward.tensor()->shape));
  }
  return Self(node).With(Operand(node, "self").shape);
}

template <int Dims>
absl::StatusOr<Type> InferGridSampler(const Node& node) {
  const Shape& input = Operand(node, "input").shape;
  const Shape& grid = Operand(node, "grid").shape;
  if (input.size() != Dims + 2 || grid.size() != Dims + 2)
    return Invalid("expected two tensors of rank ", Dims + 2);
  if (Dims == 3 && node.arg("interpolation_mode").integer() == 2)
    return Invalid("bicubic interpolation is only for images");
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"input", "grid"}));
  Shape points = grid;
  points.front() = input[0];
  points.back() = Dims;
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "grid", points));
  AC_RETURN_IF_ERROR(ExpectAtLeast(Product({input.data() + 2, Dims}), 1,
                                   "the size of an image"));
  points.pop_back();
  points.insert(points.begin() + 1, input[1]);
  return Self(node).With(std::move(points));
}

// The grid's gradient is computed whatever the mask says.
template <int Dims>
absl::StatusOr<Type> InferGridSamplerBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type sampled, InferGridSampler<Dims>(node));
  AC_RETURN_IF_ERROR(
      ExpectShapeOf(node, "grad_output", sampled.tensor()->shape));
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"grad_output", "input"}));
  const TensorType& grad = Self(node);
  AC_ASSIGN_OR_RETURN(
      const Type masked,
      Masked(node, {grad.With(Operand(node, "input").shape), Type()}));
  return Type::Tuple(
      {masked.tuple()->front(), grad.With(Operand(node, "grid").shape)});
}

// Normalisation.

// The result, and the mean and reciprocal deviation in `shape`. On the CPU
// those have the dtype of the parameters; elsewhere, `elsewhere`.
absl::StatusOr<Type> WithStatistics(const Node& node, Shape shape,
                                    DType elsewhere) {
  const TensorType& input = Self(node);
  for (const char* name : {"weight", "bias"}) {
    const TensorType* parameter = node.arg(name).tensor();
    if (parameter != nullptr &&
        parameter->dtype != AccumulatorType(input.dtype)) {
      AC_RETURN_IF_ERROR(ExpectOneDType(node, {"input", name}));
    }
  }
  TensorType statistic = input.With(std::move(shape));
  if (input.device == "cpu") {
    for (const char* name : {"bias", "weight"}) {
      if (const TensorType* parameter = node.arg(name).tensor())
        statistic.dtype = parameter->dtype;
    }
  } else if (input.device.empty() && elsewhere != input.dtype) {
    return Type();
  } else {
    statistic.dtype = elsewhere;
  }
  return Type::Tuple({input.With(input.shape), statistic, statistic});
}

// The shape of a layer norm's statistics.
absl::StatusOr<Shape> LayerStatistics(const Node& node) {
  const Shape normalized = node.arg("normalized_shape").shape();
  Shape shape = Operand(node, "input").shape;
  if (normalized.empty() || normalized.size() > shape.size())
    return Invalid(
        "`normalized_shape` must name some of the input's last dims");
  const auto first = shape.end() - std::ssize(normalized);
  AC_RETURN_IF_ERROR(ExpectShape({first, shape.end()}, normalized,
                                 "the normalized part of the input"));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "weight", normalized));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "bias", normalized));
  std::fill(first, shape.end(), 1);
  return shape;
}

absl::StatusOr<Shape> GroupStatistics(const Node& node) {
  const Shape& shape = Operand(node, "input").shape;
  if (shape.size() < 2) return Invalid("the input must have at least 2 dims");
  const Shape flat = {shape[0], shape[1],
                      Product(absl::MakeSpan(shape).subspan(2))};
  AC_RETURN_IF_ERROR(
      ExpectShape(flat,
                  {node.arg("N").size().value(), node.arg("C").size().value(),
                   node.arg("HxW").size().value()},
                  "the flattened input"));
  const int64_t groups = node.arg("group").integer();
  if (groups < 1 || (shape[1].is_constant() && shape[1].value() % groups != 0))
    return Invalid("the channels do not divide into ", groups, " groups");
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "weight", {shape[1]}));
  return Shape{node.arg("N").size().value(), groups};
}

absl::StatusOr<Type> InferLayerNorm(const Node& node) {
  AC_ASSIGN_OR_RETURN(Shape shape, LayerStatistics(node));
  return WithStatistics(node, std::move(shape),
                        AccumulatorType(Self(node).dtype));
}

absl::StatusOr<Type> InferGroupNorm(const Node& node) {
  AC_ASSIGN_OR_RETURN(Shape shape, GroupStatistics(node));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "bias", {Self(node).shape[1]}));
  return WithStatistics(node, std::move(shape), Self(node).dtype);
}

absl::StatusOr<Type> NormGradients(const Node& node, const Shape& statistics,
                                   const Shape& parameters) {
  const TensorType& input = Operand(node, "input");
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "grad_out", input.shape));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "mean", statistics));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "rstd", statistics));
  const TensorType* weight = node.arg("weight").tensor();
  if (weight == nullptr && node.schema()->Position("bias"))
    weight = node.arg("bias").tensor();
  const TensorType parameter =
      (weight == nullptr ? input : *weight).With(parameters);
  return Masked(node, {input.With(input.shape), parameter, parameter});
}

absl::StatusOr<Type> InferLayerNormBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Shape statistics, LayerStatistics(node));
  return NormGradients(node, statistics, node.arg("normalized_shape").shape());
}

absl::StatusOr<Type> InferGroupNormBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Shape statistics, GroupStatistics(node));
  return NormGradients(node, statistics, {Operand(node, "input").shape[1]});
}

// Distances.

absl::StatusOr<Type> InferDistances(const Node& node) {
  const Shape& a = Operand(node, "x1").shape;
  const Shape& b = Operand(node, "x2").shape;
  if (a.size() < 2 || b.size() < 2)
    return Invalid("expected tensors of at least 2 dims");
  if (node.arg("p").is_number() && node.arg("p").number() < 0)
    return Invalid("`p` must not be negative");
  AC_RETURN_IF_ERROR(ExpectOneDType(node, {"x1", "x2"}));
  AC_RETURN_IF_ERROR(ExpectEqual(a.back(), b.back(), "the points' sizes"));
  AC_ASSIGN_OR_RETURN(Shape shape, Broadcast({a.begin(), a.end() - 2},
                                             {b.begin(), b.end() - 2}));
  shape.insert(shape.end(), {a[a.size() - 2], b[b.size() - 2]});
  return Self(node).With(std::move(shape));
}

absl::StatusOr<Type> InferDistancesBackward(const Node& node) {
  AC_ASSIGN_OR_RETURN(const Type forward, InferDistances(node));
  Shape shape = forward.tensor()->shape;
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "grad_output", shape));
  AC_RETURN_IF_ERROR(ExpectShapeOf(node, "cdist", shape));
  const TensorType& points = Operand(node, "x1");
  // With nothing to compute, PyTorch does not broadcast.
  if (Product(shape) == 0 || points.numel() == 0)
    return points.With(points.shape);
  shape.back() = points.shape.back();
  return Self(node).With(std::move(shape));
}

}  // namespace

void AddBatchedSchemas(SchemaTable& table) {
  auto add = [&](DTypes dtypes, absl::string_view names,
                 absl::string_view parameters, SchemaTable::Infer infer) {
    table.Add(names, parameters, OpKind::kKernel, infer);
    table.Restrict(dtypes, names);
  };
  using absl::StrCat;
  using enum DTypes;

  constexpr absl::string_view kGeometry =
      "int[] stride, int[] padding, int[] dilation, bool transposed, int[] "
      "output_padding, int groups";
  add(kNumbers, "convolution",
      StrCat("Tensor input, Tensor weight, Tensor? bias, ", kGeometry),
      InferConvolution);
  add(kFloats, "convolution_backward",
      StrCat("Tensor grad_output, Tensor input, Tensor weight, Size[]? "
             "bias_sizes, ",
             kGeometry, ", bool[] output_mask"),
      InferConvolutionBackward);

  constexpr absl::string_view kGrad = "Tensor grad_output, ";
  constexpr absl::string_view kPool =
      "Tensor self, int[] kernel_size, int[] stride=[], int[] padding=0, ";
  const std::string average =
      StrCat(kPool,
             "bool ceil_mode=False, bool count_include_pad=True, int? "
             "divisor_override=None");
  const std::string maximum =
      StrCat(kPool, "int[] dilation=1, bool ceil_mode=False");
  add(kNumbers, "avg_pool1d avg_pool2d avg_pool3d", average,
      InferResized<Pooled>);
  add(kNumbers, "avg_pool2d_backward avg_pool3d_backward",
      StrCat(kGrad, average), InferResizedBackward<Pooled>);
  add(kNumbers, "max_pool2d_with_indices max_pool3d_with_indices", maximum,
      InferMaxPool<DType::kI64>);
  // Inductor's form of it, which notes where in its window each maximum was.
  add(kNumbers, "prims::_low_memory_max_pool_with_offsets", maximum,
      InferMaxPool<DType::kI8>);
  add(kIntegers, "prims::_low_memory_max_pool_offsets_to_indices",
      "Tensor self, int[] kernel_size, Size[] input_size, int[] stride, int[] "
      "padding, int[] dilation",
      InferOffsetsToIndices);
  add(kFloats,
      "max_pool2d_with_indices_backward max_pool3d_with_indices_backward",
      StrCat(kGrad, maximum, ", Tensor indices"), InferResizedBackward<Pooled>);
  add(kFloats, "_adaptive_avg_pool2d _adaptive_avg_pool3d adaptive_avg_pool1d",
      "Tensor self, Size[] output_size", InferResized<AsGiven<0>>);
  add(kFloats, "_adaptive_avg_pool2d_backward", StrCat(kGrad, "Tensor self"),
      InferResizedBackward<AsGradient>);

  add(kNumbers, "reflection_pad1d reflection_pad2d reflection_pad3d",
      "Tensor self, Size[] padding", InferResized<Padded<true>>);
  add(kNumbers, "replication_pad1d replication_pad2d replication_pad3d",
      "Tensor self, Size[] padding", InferResized<Padded<false>>);
  add(kFloats,
      "reflection_pad1d_backward reflection_pad2d_backward "
      "reflection_pad3d_backward",
      StrCat(kGrad, "Tensor self, Size[] padding"),
      InferResizedBackward<Padded<true>>);
  add(kFloats,
      "replication_pad1d_backward replication_pad2d_backward "
      "replication_pad3d_backward",
      StrCat(kGrad, "Tensor self, Size[] padding"),
      InferResizedBackward<Padded<false>>);
  for (const auto& [op, rest] :
       {std::pair("upsample_bilinear2d", "bool align_corners, "),
        std::pair("upsample_nearest2d", "")}) {
    add(kNumbers, op,
        StrCat("Tensor self, Size[] output_size, ", rest,
               "Scalar? scales_h=None, Scalar? scales_w=None"),
        InferUpsampled);
    add(kNumbers, StrCat(op, ".vec"),
        StrCat("Tensor self, Size[]? output_size, ", rest,
               "Scalar[]? scale_factors"),
        InferUpsampled);
  }
  const std::string sampling =
      "Tensor input, Tensor grid, int interpolation_mode, int padding_mode, "
      "bool align_corners";
  const std::string unsampling =
      StrCat(kGrad, sampling, ", bool[] output_mask");
  add(kFloats, "grid_sampler_2d", sampling, InferGridSampler<2>);
  add(kFloats, "grid_sampler_3d", sampling, InferGridSampler<3>);
  add(kFloats, "grid_sampler_2d_backward", unsampling,
      InferGridSamplerBackward<2>);
  add(kFloats, "grid_sampler_3d_backward", unsampling,
      InferGridSamplerBackward<3>);

  add(kFloats, "native_layer_norm",
      "Tensor input, Size[] normalized_shape, Tensor? weight, Tensor? bias, "
      "Scalar eps",
      InferLayerNorm);
  add(kFloats, "native_layer_norm_backward",
      "Tensor grad_out, Tensor input, Size[] normalized_shape, Tensor mean, "
      "Tensor rstd, "
      "Tensor? weight, Tensor? bias, bool[] output_mask",
      InferLayerNormBackward);
  add(kFloats, "native_group_norm",
      "Tensor input, Tensor? weight, Tensor? bias, Size N, Size C, Size HxW, "
      "int group, Scalar eps",
      InferGroupNorm);
  add(kFloats, "native_group_norm_backward",
      "Tensor grad_out, Tensor input, Tensor mean, Tensor rstd, Tensor? "
      "weight, Size N, Size C, "
      "Size HxW, int group, bool[] output_mask",
      InferGroupNormBackward);

  add(kFloats, "_cdist_forward",
      "Tensor x1, Tensor x2, Scalar p, int? compute_mode", InferDistances);
  add(kFloats, "_cdist_backward",
      StrCat(kGrad, "Tensor x1, Tensor x2, Scalar p, Tensor cdist"),
      InferDistancesBackward);
}

}  // namespace autochunk
