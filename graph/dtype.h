#ifndef AUTOCHUNK_GRAPH_DTYPE_H_
#define AUTOCHUNK_GRAPH_DTYPE_H_

#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace autochunk {

enum class DType : uint8_t {
  kBool,
  kU8,
  kU16,
  kU32,
  kU64,
  kI8,
  kI16,
  kI32,
  kI64,
  kF16,
  kBF16,
  kF32,
  kF64,
  // Carried and counted, but never computed with.
  kF8E4M3,
  kF8E5M2,
  kF8E4M3Uz,
  kF8E5M2Uz,
  kC32,
  kC64,
  kC128,
};

// The name in an annotation: "f32".
absl::string_view ShortName(DType dtype);
std::optional<DType> DTypeFromShortName(absl::string_view name);

// The name in an argument: "torch.float32".
absl::string_view TorchName(DType dtype);
std::optional<DType> DTypeFromTorchName(absl::string_view name);

int64_t ItemSize(DType dtype);

inline bool IsArithmetic(DType dtype) { return dtype <= DType::kF64; }
inline bool IsFloat(DType dtype) { return dtype >= DType::kF16; }

// float32 for the half-precision types, and any other type itself.
DType AccumulatorType(DType dtype);

// torch.promote_types, for arithmetic types.
DType Promote(DType a, DType b);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_DTYPE_H_
