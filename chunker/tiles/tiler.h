// Rewrites a form so that kernels compute its large values a tile at a time.
// What a kernel reduces never reaches memory. What a library call needs, such
// as the operand of a wide product, is stored once, and stages cut that.

#ifndef AUTOCHUNK_CHUNKER_TILES_TILER_H_
#define AUTOCHUNK_CHUNKER_TILES_TILER_H_

#include <vector>

#include "chunker/forms/forms.h"

namespace autochunk {

// To each region's forms, adds the tiled ones that follow from them, if the
// target has kernels. Or else notes what keeps it from having any, but not for
// a convolutional network, of which no one expects them.
void AddTiledForms(std::vector<RegionForms>& forms, const Analysis& analysis,
                   const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_TILES_TILER_H_
