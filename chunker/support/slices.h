// Reads a slice as one chunk of a value.

#ifndef AUTOCHUNK_CHUNKER_SUPPORT_SLICES_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_SLICES_H_

#include <optional>

#include "chunker/support/emit_chunk.h"

namespace autochunk {

// The part of the dim that a slice or slice_scatter refers to, which has
// `part`'s size there; none unless it is a proper part without gaps.
std::optional<Range> PartOf(const Node& node, const TensorType& part);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_SLICES_H_
