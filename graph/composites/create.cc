// Composites that make a tensor from sizes and positions.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "graph/composites/table.h"
#include "graph/device.h"

namespace autochunk {
namespace {

constexpr absl::string_view kOptions = " dtype layout device pin_memory";

// The type of a new tensor, which is like `fallback` unless the call says
// otherwise. The default dtype and device are global settings, which only a
// declared type gives away.
TensorType RequestedType(Formula& f, const TensorType& fallback) {
  f.Require(!f.Bool("pin_memory") &&
            f.GetOr("layout", Argument::Expr("torch.strided")).ToString() ==
                "torch.strided");
  const TensorType& like = f.declared() == nullptr ? fallback : *f.declared();
  std::string device = DeviceName(f.Get("device"));
  if (device.empty()) device = like.device;
  return {f.DTypeOr("dtype", like.dtype), fallback.shape, std::nullopt, device};
}

Node* Filled(Formula& f, const Argument& value) {
  return f.Full(RequestedType(f, {DType::kF32, f.Sizes("size")}), value);
}

Node* FilledNew(Formula& f, const Argument& value) {
  Node* x = f.Tensor("self");
  const TensorType type = RequestedType(f, x->tensor().With(f.Sizes("size")));
  // Without a device in the text, only `x` knows where the result belongs.
  f.Require(!type.device.empty());
  return f.Full(type, value);
}

Node* FilledLike(Formula& f, const Argument& value) {
  Keywords options;
  for (const char* key :
       {"dtype", "layout", "device", "pin_memory", "memory_format"}) {
    if (f.Has(key)) options.emplace_back(key, f.Get(key));
  }
  return f.Call("full_like.default", {f.Get("self"), value},
                std::move(options));
}

Node* Arange(Formula& f) {
  const SymInt start = f.Size("start");
  const SymInt step = f.Size("step", 1);
  if (!f.Require(step.is_constant() && step.value() > 0)) return f.Fail();
  const SymInt length =
      SymInt::Call("FloorDiv", {f.Size("end") - start + step - 1, step});
  const TensorType type = RequestedType(f, {DType::kI64, {length}});
  Node* x = f.Iota(length, type);
  if (step != 1) x = f.Mul(x, step.value());
  if (start != 0) x = f.Add(x, f.Value(start));
  return f.Convert(x, type.dtype);
}

Node* Eye(Formula& f) {
  const SymInt rows = f.Size("n");
  const SymInt columns = f.Size("m", rows);
  const TensorType type = RequestedType(f, {DType::kF32, {rows, columns}});
  Node* hit = f.Call(
      "eq.Tensor", {f.Unsqueeze(f.Iota(rows, type), 1), f.Iota(columns, type)});
  return f.Convert(hit, type.dtype);
}

Node* Triangle(Formula& f, bool is_lower) {
  Node* x = f.Tensor("self");
  // Beyond this a diagonal misses any matrix, and a row added to it could wrap.
  constexpr int64_t kFar = int64_t{1} << 61;
  SymInt diagonal = f.Size("diagonal");
  if (diagonal.is_constant())
    diagonal = std::clamp(diagonal.value(), -kFar, kFar);
  Node* kept = LowerTriangle(f, x, diagonal - (is_lower ? 0 : 1));
  return f.Where(is_lower ? kept : f.Call("logical_not.default", {kept}), x, 0);
}

Node* OneHot(Formula& f) {
  Node* x = f.Tensor("self");
  const SymInt classes = f.Size("num_classes", -1);
  f.Require(classes != -1);
  return f.Convert(
      f.Call("eq.Tensor", {f.Unsqueeze(x, -1), f.Iota(classes, x->tensor())}),
      DType::kI64);
}

}  // namespace

Node* LowerTriangle(Formula& f, Node* like, const SymInt& diagonal) {
  const TensorType& type = like->tensor();
  Node* last = f.Unsqueeze(f.Iota(f.SizeOf(like, -2), type), 1);
  if (diagonal != 0) last = f.Add(last, f.Value(diagonal));
  return f.Call("le.Tensor", {f.Iota(f.SizeOf(like, -1), type), last});
}

void AddCreateComposites(CompositeTable& table) {
  auto add = [&](const std::string& overloads, absl::string_view leading,
                 const CompositeTable::Emit& emit) {
    table.Add(overloads, absl::StrCat(leading, kOptions, " memory_format"),
              emit);
  };
  for (const int value : {0, 1}) {
    const std::string name = value == 0 ? "zeros" : "ones";
    add(name + ".default", "size",
        [=](Formula& f) { return Filled(f, value); });
    add(name + "_like.default", "self",
        [=](Formula& f) { return FilledLike(f, value); });
    add("new_" + name + ".default", "self size",
        [=](Formula& f) { return FilledNew(f, value); });
  }
  add("new_full.default", "self size fill_value",
      [](Formula& f) { return FilledNew(f, f.Get("fill_value")); });
  add("arange.default", "end", Arange);
  add("arange.start arange.start_step", "start end step", Arange);
  add("eye.default eye.m", "n m", Eye);
  table.Add("tril.default", "self diagonal",
            [](Formula& f) { return Triangle(f, /*is_lower=*/true); });
  table.Add("triu.default", "self diagonal",
            [](Formula& f) { return Triangle(f, /*is_lower=*/false); });
  table.Add("one_hot.default", "self num_classes", OneHot);
}

}  // namespace autochunk
