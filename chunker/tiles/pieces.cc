// A piece is one chunk, so the rules that build chunks also build pieces.

#include "chunker/tiles/pieces.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "chunker/support/emit_chunk.h"
#include "chunker/support/slices.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/traits.h"

namespace autochunk::tiling {
namespace {

// Each piece takes kernels of its own.
constexpr size_t kMostPieces = 4;

using Pieces = std::vector<Node*>;

// Where a value's pieces lie.
struct Seams {
  Cut cut;
  std::vector<Range> ranges;

  bool operator==(const Seams&) const = default;
};

// The piece of `self` that the node takes, or replaces by `part`. Negative
// padding, which is the gradient of padding, takes one too.
std::optional<size_t> PieceOf(const Node& node, const TensorType& part,
                              const Seams& seams) {
  int dim = Self(node).rank() - 1;
  std::optional<Range> range;
  if (!node.Is("aten.constant_pad_nd")) {
    dim = DimOf(node, Self(node).rank());
    range = PartOf(node, part);
  } else if (const Shape pad = node.arg("pad").shape(); pad.size() == 2) {
    range = Range{pad[0] * -1, part.shape.back()};
  }
  const auto found = std::ranges::find(seams.ranges, range);
  if (seams.cut != Cut{dim} || found == seams.ranges.end()) return std::nullopt;
  return found - seams.ranges.begin();
}

bool JoinsOrPads(const Node* node) {
  return Has(*node, Trait::kConcatenates) || node->Is("aten.constant_pad_nd");
}

class PieceCutter {
 public:
  PieceCutter(Graph& graph, int64_t floor, const Context& context)
      : builder_(graph), floor_(floor), context_(context) {}

  bool Run() {
    for (Node* node : builder_.graph().nodes()) {
      builder_.set_before(node);
      builder_.set_location(node->location());
      const bool follows = std::ranges::any_of(
          node->inputs(),
          [&](const Node* input) { return seams_.contains(input); });
      if (follows && !Follow(*node)) return false;
      if (!follows && JoinsOrPads(node) && IsLarge(*node)) Begin(*node);
    }
    return !seams_.empty();
  }

 private:
  bool IsLarge(const Node& node) const {
    return IsUnderstood(node) && node.type().tensor() != nullptr &&
           context_.Numel(&node) > floor_;
  }

  void Begin(const Node& node) {
    const auto [dim, pieces] =
        Has(node, Trait::kConcatenates) ? Joined(node) : Padded(node);
    if (pieces.size() < 2 || pieces.size() > kMostPieces) return;
    Seams seams{{dim}};
    SymInt offset = 0;
    for (const Node* piece : pieces) {
      const SymInt& length = piece->shape()[dim];
      // An empty piece would have no maximum.
      if (!context_.bounds.IsAtLeast(length, 1) || !IsComputable(length))
        return;
      seams.ranges.push_back({std::exchange(offset, offset + length), length});
    }
    known_[&node].emplace_back(seams, pieces);
    seams_.emplace(&node, std::move(seams));
  }

  std::pair<int, Pieces> Joined(const Node& node) {
    Pieces pieces;
    for (const Argument& part : node.arg("tensors").items()) {
      if (part.tensor()->numel() != 0)
        pieces.push_back(builder_.Convert(part.node(), node.tensor().dtype));
    }
    return {DimOf(node, node.tensor().rank()), pieces};
  }

  // Along the last dim.
  std::pair<int, Pieces> Padded(const Node& node) {
    const Shape pad = node.arg("pad").shape();
    if (pad.size() != 2 || !node.arg("value").is_number() ||
        !context_.bounds.IsAtLeast(pad[0], 0) ||
        !context_.bounds.IsAtLeast(pad[1], 0))
      return {};
    auto filling = [&](const SymInt& length) {
      Shape shape = node.shape();
      shape.back() = length;
      return builder_.Full(node.tensor().With(shape), node.arg("value"));
    };
    Pieces pieces = {node.arg("self").node()};
    if (pad[0] != 0) pieces.insert(pieces.begin(), filling(pad[0]));
    if (pad[1] != 0) pieces.push_back(filling(pad[1]));
    return {node.tensor().rank() - 1, pieces};
  }

  // For a node that reads a value with seams. False if it needs that whole.
  bool Follow(Node& node) {
    if (node.type().tensor() == nullptr) return false;
    if (node.Is("aten.slice") || node.Is("aten.constant_pad_nd")) {
      Node* whole = node.arg("self").node();
      const Seams& seams = seams_.at(whole);
      if (const auto piece = PieceOf(node, node.tensor(), seams)) {
        node.ReplaceAllUsesWith(Split(whole, seams)[*piece]);
        return true;
      }
    }
    const std::optional<Signature> signature = context_.rules.SignatureOf(node);
    if (!signature) return false;
    const Argument* slot = nullptr;
    node.ForEachSlot([&](const Argument& each) {
      if (seams_.contains(each.node())) slot = &each;
    });
    const auto [cut, ranges] = seams_.at(slot->node());
    const DimMap* dims = signature->DimsOf(*slot);
    const std::optional<AxisCut> axis =
        dims == nullptr ? std::nullopt : signature->AxisFor(*dims, cut);
    if (!axis) return false;
    const std::optional<Cut> own = signature->CutFor(signature->result, *axis);
    if (own && IsLarge(node)) {
      seams_.emplace(&node, Seams{*own, ranges});
      return true;
    }
    const Pieces pieces = Emit(node, *signature, *axis, ranges);
    const Merge merge = signature->axes[axis->dim].merge.value();
    Node* whole = nullptr;
    if (own) {
      whole = Concatenated(pieces, {*own, ranges});
    } else if (merge == Merge::kIndexOfPrevious) {
      whole = BestOf(pieces, node, Split(slot->node(), {cut, ranges}));
    } else {
      whole = Merged(pieces, merge);
    }
    node.ReplaceAllUsesWith(builder_.Convert(
        builder_.Reshape(whole, node.shape()), node.tensor().dtype));
    return true;
  }

  Node* Concatenated(const Pieces& pieces, const Seams& seams) {
    Arguments parts;
    int dim = 0;
    for (size_t i = 0; i < pieces.size(); ++i) {
      const Isolated part =
          Isolate(builder_, pieces[i], seams.cut, seams.ranges[i].size);
      parts.emplace_back(part.value);
      dim = part.dim;
    }
    return builder_.Call("aten.cat.default",
                         {Argument::List(std::move(parts)), dim});
  }

  Node* Merged(const Pieces& partials, Merge merge) {
    Node* merged = nullptr;
    for (Node* partial : partials) {
      if (merge == Merge::kSum || merge == Merge::kProduct)
        partial =
            builder_.Convert(partial, AccumulatorType(partial->tensor().dtype));
      merged = merged == nullptr
                   ? partial
                   : builder_.Call(MergeTarget(merge), {merged, partial});
    }
    return merged;
  }

  // Of the `indices` that `node` finds in each piece, the one whose element it
  // would choose among theirs.
  Node* BestOf(const Pieces& indices, const Node& node, const Pieces& pieces) {
    const int dim = DimOf(node, Self(node).rank());
    const Ranking& ranking = context_.rules.Find(node)->ranking.value();
    Arguments values;
    Arguments places;
    for (size_t i = 0; i < pieces.size(); ++i) {
      Node* best = builder_.Call(ranking.target,
                                 {pieces[i], Argument::List({dim}), true});
      values.emplace_back(best);
      places.emplace_back(builder_.Reshape(indices[i], best->shape()));
    }
    auto joined = [&](const Arguments& parts) {
      return builder_.Call("aten.cat.default", {Argument::List(parts), dim});
    };
    Node* winner = builder_.Call(node.target(), {joined(values), dim, true});
    return builder_.Call("aten.gather.default", {joined(places), dim, winner});
  }

  // Recurses along a region, which the tiler has found to be short.
  Pieces Split(Node* node, const Seams& seams) {
    for (const auto& [theirs, pieces] : known_[node]) {
      if (theirs == seams) return pieces;
    }
    Pieces pieces = IsLarge(*node) ? Computed(*node, seams) : Pieces();
    if (pieces.empty()) {
      for (const Range& range : seams.ranges)
        pieces.push_back(TakeChunk(builder_, node, seams.cut, range));
    }
    known_[node].emplace_back(seams, pieces);
    return pieces;
  }

  // From the pieces of its operands. Empty if it needs one of those whole.
  Pieces Computed(const Node& node, const Seams& seams) {
    if (node.Is("aten.slice_scatter")) {
      Node* source = node.arg("src").node();
      const auto piece = PieceOf(node, source->tensor(), seams);
      if (piece && !seams_.contains(source)) {
        Pieces pieces = Split(node.arg("self").node(), seams);
        pieces[*piece] =
            builder_.Expand(builder_.Convert(source, node.tensor().dtype),
                            pieces[*piece]->shape());
        return pieces;
      }
    }
    const std::optional<Signature> signature = context_.rules.SignatureOf(node);
    const std::optional<AxisCut> axis =
        signature ? signature->AxisFor(signature->result, seams.cut)
                  : std::nullopt;
    return axis ? Emit(node, *signature, *axis, seams.ranges) : Pieces();
  }

  Pieces Emit(const Node& node, const Signature& signature, const AxisCut& axis,
              const std::vector<Range>& ranges) {
    Pieces pieces;
    for (size_t i = 0; i < ranges.size(); ++i) {
      pieces.push_back(EmitChunk(
          builder_, *context_.rules.Find(node), node, signature, axis,
          ranges[i], [&](const Argument& slot, const std::optional<Cut>& cut) {
            Node* operand = slot.node();
            if (cut) operand = Split(operand, {*cut, ranges})[i];
            builder_.set_location(node.location());
            return operand;
          }));
    }
    return pieces;
  }

  Builder builder_;
  int64_t floor_;
  const Context& context_;
  absl::flat_hash_map<const Node*, Seams> seams_;
  absl::flat_hash_map<const Node*, std::vector<std::pair<Seams, Pieces>>>
      known_;
};

}  // namespace

std::optional<Graph> InPieces(const Graph& form, int64_t floor,
                              const Context& context) {
  if (std::ranges::none_of(form.nodes(), JoinsOrPads)) return std::nullopt;
  Graph graph = form.Clone();
  if (!PieceCutter(graph, floor, context).Run()) return std::nullopt;
  graph.EliminateDeadCode();
  return graph;
}

}  // namespace autochunk::tiling
