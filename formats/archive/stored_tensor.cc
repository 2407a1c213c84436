#include "formats/stored_tensor.h"

#include <algorithm>

#include "base/macros.h"

namespace autochunk {

absl::Status StoredTensor::Check() const {
  auto is_negative = [](int64_t number) { return number < 0; };
  if (layout.shape.size() != layout.strides.size() || layout.offset < 0 ||
      std::ranges::any_of(layout.shape, is_negative) ||
      std::ranges::any_of(layout.strides, is_negative))
    return Invalid("its sizes and strides are not valid");
  if (std::ranges::count(layout.shape, 0) > 0) return absl::OkStatus();
  SymInt end = SymInt(layout.offset) + 1;
  for (int dim = 0; dim < layout.rank(); ++dim)
    end = end + SymInt(layout.shape[dim] - 1) * layout.strides[dim];
  end = end * ItemSize(dtype);
  if (end.is_constant() && end.value() <= storage_bytes)
    return absl::OkStatus();
  return Invalid("its elements do not fit in its ", storage_bytes, " bytes");
}

}  // namespace autochunk
