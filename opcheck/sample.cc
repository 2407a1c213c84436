#include "opcheck/sample.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "graph/builder.h"
#include "graph/verifier.h"
#include "opcheck/random.h"
#include "runtime/iterate.h"

namespace autochunk::opcheck {
namespace {

Layout LayoutOf(const TensorSample& sample) {
  using enum TensorSample::Strides;
  Layout layout = Layout::Contiguous(sample.shape);
  if (sample.strides == kTransposed) {
    layout.strides =
        Layout::Contiguous({sample.shape.rbegin(), sample.shape.rend()})
            .strides;
    std::ranges::reverse(layout.strides);
  }
  for (int64_t& stride : layout.strides)
    stride *= sample.strides == kGapped ? 2 : 1;
  if (sample.strides == kExpanded && layout.rank() > 0) layout.strides[0] = 0;
  return layout;
}

std::string Describe(const std::optional<TensorSample>& tensor) {
  if (!tensor) return "None";
  constexpr std::array kStrides = {"", " transposed", " gapped", " expanded"};
  return absl::StrCat(
      ShortName(tensor->dtype), "[", absl::StrJoin(tensor->shape, ", "), "]",
      kStrides.at(static_cast<size_t>(tensor->strides)),
      tensor->elements == TensorSample::Elements::kSomeNonFinite ? " non-finite"
                                                                 : "");
}

}  // namespace

Tensor TensorSample::Make() const {
  const Layout layout = LayoutOf(*this);
  Tensor tensor = Allocator().Allocate(dtype, layout).value();
  const double unit = IsFloat(dtype) ? 0.125 : 1;
  const auto least = static_cast<int64_t>(
      std::ceil((dtype <= DType::kU8 ? std::max(low, 0.0) : low) / unit));
  const auto most = static_cast<int64_t>(
      std::floor((dtype == DType::kBool ? 1 : high) / unit));
  Random random(seed);
  std::vector<int64_t> order(layout.numel());
  for (int64_t i = 0; i < std::ssize(order); ++i) order[i] = least + i;
  if (elements == Elements::kDistinct) random.Shuffle(order);
  Runs({layout}).ForEachElement([&](const Run& at) {
    int64_t steps = elements == Elements::kDistinct
                        ? order[at.first]
                        : random.Between(least, most);
    if (elements == Elements::kNonZero && steps == 0) steps = most;
    const bool is_odd = elements == Elements::kSomeNonFinite &&
                        IsFloat(dtype) && random.Percent(20);
    tensor.Set(at.offsets[0],
               is_odd ? random.Pick<double>({NAN, HUGE_VAL, -HUGE_VAL})
                      : static_cast<double>(steps) * unit);
  });
  return tensor;
}

std::string Sample::ToString() const {
  std::vector<std::string> parts;
  for (const SampleArgument& argument : arguments) {
    std::vector<std::string> tensors;
    for (const auto& tensor : argument.tensors)
      tensors.push_back(Describe(tensor));
    std::string text = absl::StrJoin(tensors, ", ");
    if (argument.kind == SampleArgument::Kind::kLiteral)
      text = argument.literal.ToString();
    if (argument.kind == SampleArgument::Kind::kTensorList)
      text = absl::StrCat("[", text, "]");
    if (argument.kind == SampleArgument::Kind::kPieces) text += ".split(2)";
    parts.push_back(argument.is_keyword ? absl::StrCat(argument.name, "=", text)
                                        : text);
  }
  return absl::StrCat(target, "(", absl::StrJoin(parts, ", "), ")");
}

Invocation Invoke(const Sample& sample) {
  using enum SampleArgument::Kind;
  Invocation invocation;
  Graph& graph = invocation.graph;
  std::vector<Arguments> inputs;
  for (const SampleArgument& argument : sample.arguments) {
    inputs.emplace_back();
    for (const std::optional<TensorSample>& recipe : argument.tensors) {
      Argument& input = inputs.back().emplace_back();
      if (!recipe) continue;
      const Layout& layout =
          invocation.inputs.emplace_back(recipe->Make()).layout;
      input = graph.AddInput(
          absl::StrCat(argument.name, "_"),
          TensorType{
              recipe->dtype, Shape(layout.shape.begin(), layout.shape.end()),
              Shape(layout.strides.begin(), layout.strides.end()), "cpu"});
    }
  }
  NodeSpec call{.target = sample.target, .name = "result"};
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SampleArgument& argument = sample.arguments[i];
    Argument value = argument.literal;
    if (argument.kind == kTensor) value = inputs[i][0];
    if (argument.kind == kTensorList) value = Argument::List(inputs[i]);
    if (argument.kind == kPieces)
      value =
          graph.Add({.target = "aten.split.Tensor", .args = {inputs[i][0], 2}});
    if (argument.is_keyword) {
      call.kwargs.emplace_back(argument.name, std::move(value));
    } else {
      call.args.push_back(std::move(value));
    }
  }
  graph.AddOutput({graph.Add(std::move(call))});
  return invocation;
}

Arguments TensorsOf(Graph& graph, Node* node) {
  const std::vector<Type>* elements = node->type().tuple();
  if (elements == nullptr) return {node};
  Arguments tensors;
  for (size_t i = 0; i < elements->size(); ++i) {
    if ((*elements)[i].tensor() != nullptr)
      tensors.emplace_back(Builder(graph).Element(node, i));
  }
  return tensors;
}

absl::StatusOr<Graph> Typed(const Graph& graph) {
  Graph typed = graph.Clone();
  for (Node* node : typed.nodes()) {
    AC_RETURN_IF_ERROR(InferAndCheck(*node));
  }
  const Arguments results = typed.results();
  if (results.size() == 1 && results[0].node() != nullptr) {
    typed.Erase(typed.output());
    typed.AddOutput(TensorsOf(typed, results[0].node()));
  }
  return typed;
}

Node& SubjectOf(const Graph& graph) {
  Node* result = graph.output()->inputs()[0];
  return *(IsTupleElement(*result) ? result->inputs()[0] : result);
}

}  // namespace autochunk::opcheck
