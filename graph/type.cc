#include "graph/type.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace autochunk {
namespace {

std::optional<int64_t> Count(const Type& type, const Sizes& sizes, bool bytes) {
  SymInt count = 0;
  if (const TensorType* tensor = type.tensor()) {
    count = bytes ? ItemSize(tensor->dtype) : 1;
    for (const SymInt& size : tensor->shape)
      count = count * size.Substitute(sizes);
  } else if (const std::vector<Type>* elements = type.tuple()) {
    for (const Type& element : *elements) {
      const std::optional<int64_t> part = Count(element, sizes, bytes);
      if (!part) return std::nullopt;
      count = count + *part;
    }
  }
  if (!count.is_constant() || count.value() < 0) return std::nullopt;
  return count.value();
}

std::string Print(const Type& type, bool whole) {
  if (const TensorType* tensor = type.tensor()) {
    std::string text =
        absl::StrCat(ShortName(tensor->dtype), ToString(tensor->shape));
    if (whole && tensor->strides) text += ToString(*tensor->strides);
    return whole ? text + tensor->device : text;
  }
  if (const SymInt* size = type.size())
    return absl::StrCat("Sym(", size->ToString(), ")");
  if (const std::vector<Type>* elements = type.tuple()) {
    auto append = [&](std::string* out, const Type& t) {
      *out += Print(t, whole);
    };
    return absl::StrCat("(", absl::StrJoin(*elements, ", ", append), ")");
  }
  return type.is_unknown() ? "?" : *type.opaque();
}

}  // namespace

SymInt Product(absl::Span<const SymInt> sizes) {
  SymInt product = 1;
  for (const SymInt& size : sizes) product = product * size;
  return product;
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const SymInt& size : shape) {
    if (text.size() > 1) text += ", ";
    text += size.ToString();
  }
  return text += "]";
}

const TensorType* Type::leading_tensor() const {
  if (tuple() == nullptr) return tensor();
  for (const Type& element : *tuple()) {
    if (!element.is_unknown()) return element.tensor();
  }
  return nullptr;
}

Type Type::Replace(const Bindings& bindings) const {
  if (bindings.empty()) return *this;
  if (tensor() != nullptr) {
    TensorType result = *tensor();
    for (SymInt& size : result.shape) size = size.Replace(bindings);
    if (result.strides) {
      for (SymInt& stride : *result.strides) stride = stride.Replace(bindings);
    }
    return result;
  }
  if (size() != nullptr) return size()->Replace(bindings);
  if (tuple() == nullptr) return *this;
  std::vector<Type> elements = *tuple();
  for (Type& element : elements) element = element.Replace(bindings);
  return Tuple(std::move(elements));
}

void Type::CollectSymbols(std::set<std::string>& symbols) const {
  if (tensor() != nullptr) {
    for (const SymInt& dim : tensor()->shape) dim.CollectSymbols(symbols);
  } else if (size() != nullptr) {
    size()->CollectSymbols(symbols);
  } else if (tuple() != nullptr) {
    for (const Type& element : *tuple()) element.CollectSymbols(symbols);
  }
}

std::optional<int64_t> Type::Numel(const Sizes& sizes) const {
  return Count(*this, sizes, /*bytes=*/false);
}

std::optional<int64_t> Type::Bytes(const Sizes& sizes) const {
  return Count(*this, sizes, /*bytes=*/true);
}

std::string Type::ToString() const { return Print(*this, /*whole=*/true); }
std::string Type::Brief() const { return Print(*this, /*whole=*/false); }

bool operator==(const Type& a, const Type& b) {
  return a.rep_ == b.rep_ || (a.rep_ && b.rep_ && *a.rep_ == *b.rep_);
}

}  // namespace autochunk
