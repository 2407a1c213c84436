// Says a large value as a formula for one tile. Views disappear on the way:
// they only change which of the kernel's axes a dim runs along.

#ifndef AUTOCHUNK_CHUNKER_TILES_FLATTEN_H_
#define AUTOCHUNK_CHUNKER_TILES_FLATTEN_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "chunker/support/context.h"
#include "chunker/tiles/algebra.h"

namespace autochunk::tiling {

// Which element of one dim a kernel is at.
struct Place {
  // At `i` along this axis, it is `i / step % size`.
  std::optional<TileAxis> axis;
  SymInt step = 1;
  // Without an axis, always this one.
  int64_t index = 0;
  // The dim may be several equal groups, one for each of the batch, as a linear
  // layer's rows are sequences. `axis` then runs within a group.
  SymInt groups = 1;
};

// How a value's dims lie in a kernel.
struct Placing {
  // Each dim goes to the axis that `axes` names, outermost first.
  Placing(const Shape& shape, const std::vector<std::optional<TileAxis>>& axes);

  Frame frame = {1, 1, 1};
  std::vector<Place> places;
};

class Flattener {
 public:
  // `whole` has, for each of the region's values that is not large, its copy in
  // `outer`. Of the others, only the `rounded` are rounded to their type.
  Flattener(const NodeMap<Node*>& whole, Algebra& outer, TileAlgebra& tile,
            const absl::flat_hash_set<const Node*>& rounded,
            const Context& context)
      : whole_(whole),
        outer_(outer),
        tile_(tile),
        rounded_(rounded),
        context_(context) {}

  // Null if no kernel can compute it so.
  Node* Flatten(const Node* node, const Placing& placing);

  // The first large value that no placing would have let a kernel compute.
  const Node* unknown() const { return unknown_; }

  // A batch of matrices, each with a row for each step along `axis`.
  Node* LoadMatrices(Node* matrices, bool is_transposed, TileAxis axis);

  // 0, 1, ... along the columns, in int32.
  Node* ColumnNumbers(const Frame& frame);
  // Whether a column is the one that `index`, [batch, rows, 1], names.
  Node* IsColumn(Node* index, const Frame& frame);
  // The index, if `x` is such a comparison.
  Node* IndexComparedBy(const Node* x) const;

 private:
  using Places = std::vector<Place>;

  Node* At(const Node* node, const Places& places);
  Node* Unknown(const Node& node);
  Node* Computed(const Node& node, const Places& places);
  Node* ThroughView(const Node& node, const Places& places);
  Node* Pointwise(const Node& node, const Places& places);
  Node* Product(const Node& node, const Places& places);
  Node* Unrolled(const Node& node, const Places& places);
  bool IsElsewhere(const TensorType& type) const;
  Node* Loaded(const Node& node, const Places& places);
  Node* Arranged(Node* value, Places places);
  Node* Narrowed(Node* comparison);
  Node* InInt32(Node* index);
  Node* Positions(TileAxis axis, const SymInt& length);

  const NodeMap<Node*>& whole_;
  Algebra& outer_;
  TileAlgebra& tile_;
  const absl::flat_hash_set<const Node*>& rounded_;
  const Context& context_;
  Frame frame_;
  const Node* unknown_ = nullptr;
  absl::flat_hash_map<std::string, Node*> known_;
  absl::flat_hash_map<const Node*, Node*> compared_;
};

// A dim up to this long may be spelled out, an element at a time.
inline constexpr int64_t kMostUnrolled = 16;

}  // namespace autochunk::tiling

#endif  // AUTOCHUNK_CHUNKER_TILES_FLATTEN_H_
