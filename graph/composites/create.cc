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
TensorType RequestedType(Emitter& e, const TensorType& fallback) {
  e.Require(!e.Bool("pin_memory") &&
            e.GetOr("layout", Argument::Expr("torch.strided")).ToString() ==
                "torch.strided");
  const TensorType& like = e.declared() == nullptr ? fallback : *e.declared();
  std::string device = DeviceName(e.Get("device"));
  if (device.empty()) device = like.device;
  return {e.DTypeOr("dtype", like.dtype), fallback.shape, std::nullopt, device};
}

Node* Filled(Emitter& e, const Argument& value) {
  return e.Full(RequestedType(e, {DType::kF32, e.Sizes("size")}), value);
}

Node* FilledNew(Emitter& e, const Argument& value) {
  Node* x = e.Tensor("self");
  const TensorType type = RequestedType(e, x->tensor().With(e.Sizes("size")));
  // Without a device in the text, only `x` knows where the result belongs.
  e.Require(!type.device.empty());
  return e.Full(type, value);
}

Node* FilledLike(Emitter& e, const Argument& value) {
  Keywords options;
  for (const char* key :
       {"dtype", "layout", "device", "pin_memory", "memory_format"}) {
    if (e.Has(key)) options.emplace_back(key, e.Get(key));
  }
  return e.Call("full_like.default", {e.Get("self"), value},
                std::move(options));
}

Node* Arange(Emitter& e) {
  const SymInt start = e.Size("start");
  const SymInt step = e.Size("step", 1);
  if (!e.Require(step.is_constant() && step.value() > 0)) return e.Fail();
  const SymInt length =
      SymInt::Call("FloorDiv", {e.Size("end") - start + step - 1, step});
  const TensorType type = RequestedType(e, {DType::kI64, {length}});
  Node* x = e.Iota(length, type);
  if (step != 1) x = e.Mul(x, step.value());
  if (start != 0) x = e.Add(x, e.Value(start));
  return e.Convert(x, type.dtype);
}

Node* Eye(Emitter& e) {
  const SymInt rows = e.Size("n");
  const SymInt columns = e.Size("m", rows);
  const TensorType type = RequestedType(e, {DType::kF32, {rows, columns}});
  Node* hit = e.Call(
      "eq.Tensor", {e.Unsqueeze(e.Iota(rows, type), 1), e.Iota(columns, type)});
  return e.Convert(hit, type.dtype);
}

Node* Triangle(Emitter& e, bool is_lower) {
  Node* x = e.Tensor("self");
  // Beyond this a diagonal misses any matrix, and a row added to it could wrap.
  constexpr int64_t kFar = int64_t{1} << 61;
  SymInt diagonal = e.Size("diagonal");
  if (diagonal.is_constant())
    diagonal = std::clamp(diagonal.value(), -kFar, kFar);
  Node* kept = LowerTriangle(e, x, diagonal - (is_lower ? 0 : 1));
  return e.Where(is_lower ? kept : e.Call("logical_not.default", {kept}), x, 0);
}

Node* OneHot(Emitter& e) {
  Node* x = e.Tensor("self");
  const SymInt classes = e.Size("num_classes", -1);
  e.Require(classes != -1);
  return e.Convert(
      e.Call("eq.Tensor", {e.Unsqueeze(x, -1), e.Iota(classes, x->tensor())}),
      DType::kI64);
}

}  // namespace

Node* LowerTriangle(Emitter& e, Node* like, const SymInt& diagonal) {
  const TensorType& type = like->tensor();
  Node* last = e.Unsqueeze(e.Iota(e.SizeOf(like, -2), type), 1);
  if (diagonal != 0) last = e.Add(last, e.Value(diagonal));
  return e.Call("le.Tensor", {e.Iota(e.SizeOf(like, -1), type), last});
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
        [=](Emitter& e) { return Filled(e, value); });
    add(name + "_like.default", "self",
        [=](Emitter& e) { return FilledLike(e, value); });
    add("new_" + name + ".default", "self size",
        [=](Emitter& e) { return FilledNew(e, value); });
  }
  add("new_full.default", "self size fill_value",
      [](Emitter& e) { return FilledNew(e, e.Get("fill_value")); });
  add("arange.default", "end", Arange);
  add("arange.start arange.start_step", "start end step", Arange);
  add("eye.default eye.m", "n m", Eye);
  table.Add("tril.default", "self diagonal",
            [](Emitter& e) { return Triangle(e, /*is_lower=*/true); });
  table.Add("triu.default", "self diagonal",
            [](Emitter& e) { return Triangle(e, /*is_lower=*/false); });
  table.Add("one_hot.default", "self num_classes", OneHot);
}

}  // namespace autochunk
