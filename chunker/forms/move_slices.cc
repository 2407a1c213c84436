// A slice is one chunk, so the rules that build chunks also move slices.

#include <algorithm>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "chunker/forms/rewrites.h"
#include "chunker/regions/large_values.h"
#include "chunker/regions/sensitivity.h"
#include "chunker/support/emit_chunk.h"
#include "chunker/support/recompute_range.h"
#include "chunker/support/slices.h"
#include "graph/bounds.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "graph/walk.h"
#include "propagate/scale_by.h"

namespace autochunk {
namespace {

const Subsystem kMoveSlices(Backend::kCanonicalize, "move_slices",
                            Subsystem::Kind::kSwitch,
                            "moves slices off large values");

// Each slice costs a walk over the excerpt.
constexpr int kMaxSlices = 64;

// Whether `other` is a slice of the same value that has nothing in common with
// `slice`, which takes `range`.
bool IsApartFrom(const Node& slice, const Range& range, const Node& other) {
  const int rank = Self(slice).rank();
  if (!other.Is("aten.slice") || other.inputs()[0] != slice.inputs()[0] ||
      DimOf(other, rank) != DimOf(slice, rank))
    return false;
  const std::optional<Range> theirs = PartOf(other, other.tensor());
  const Bounds bounds({}, Self(slice).shape);
  return theirs &&
         (bounds.IsAtLeast(theirs->offset - range.offset - range.size, 0) ||
          bounds.IsAtLeast(range.offset - theirs->offset - theirs->size, 0));
}

// A library's kernel, such as a convolution, may refuse to run on nothing.
bool RunsOn(const Node& node, const Range& range, const Context& context) {
  return (node.schema() != nullptr && !HasKind(node, OpKind::kKernel)) ||
         context.bounds.IsAtLeast(range.size, 1);
}

// A value that is `compact` within `range` of `cut`, and zero elsewhere.
struct Padded {
  Node* compact;
  Cut cut;
  Range range;
};

class PaddingSinker {
 public:
  PaddingSinker(Graph& graph, int64_t floor, const Context& context)
      : builder_(graph), floor_(floor), context_(context) {}

  bool Run() {
    bool changed = false;
    for (Node* node : builder_.graph().nodes()) {
      builder_.set_before(node);
      if (Node* replacement = Sink(*node)) {
        node->ReplaceAllUsesWith(replacement);
        changed = true;
      } else if (node->Is("aten.slice_scatter") && IsZero(node->arg("self")) &&
                 context_.Numel(node) > floor_) {
        Node* source = node->arg("src").node();
        const std::optional<Range> range = PartOf(*node, source->tensor());
        if (range && source->tensor().dtype == node->tensor().dtype) {
          padded_.emplace(
              node,
              Padded{source, {DimOf(*node, node->tensor().rank())}, *range});
        }
      }
    }
    return changed;
  }

 private:
  // The axis that all padded operands are padded along, by the same amounts.
  std::optional<AxisCut> CommonAxis(const Node& node,
                                    const Signature& signature,
                                    const Range& range) const {
    std::optional<AxisCut> common;
    bool agree = true;
    node.ForEachSlot([&](const Argument& slot) {
      const auto found = padded_.find(slot.node());
      if (found == padded_.end()) return;
      const DimMap* dims = signature.DimsOf(slot);
      const std::optional<AxisCut> axis =
          dims == nullptr ? std::nullopt
                          : signature.AxisFor(*dims, found->second.cut);
      agree &=
          axis && found->second.range == range && (!common || common == axis);
      common = axis;
    });
    return agree ? common : std::nullopt;
  }

  Node* Sink(const Node& node) {
    const auto first = std::ranges::find_if(
        node.inputs(),
        [&](const Node* input) { return padded_.contains(input); });
    if (first == node.inputs().end() || node.type().tensor() == nullptr)
      return nullptr;
    const Range range = padded_.at(*first).range;
    const std::optional<Signature> signature = context_.rules.SignatureOf(node);
    const std::optional<AxisCut> axis =
        signature ? CommonAxis(node, *signature, range) : std::nullopt;
    if (!axis || !RunsOn(node, range, context_) ||
        signature->axes[axis->dim].is_positional ||
        !IsLinearIn(node, context_.rules, [&](const Argument& slot) {
          return padded_.contains(slot.node());
        })) {
      return nullptr;
    }
    Node* compact = EmitChunk(
        builder_, *context_.rules.Find(node), node, *signature, *axis, range,
        [&](const Argument& slot, const std::optional<Cut>& cut) {
          Node* operand = slot.node();
          if (const auto found = padded_.find(operand); found != padded_.end())
            return found->second.compact;
          return cut ? TakeChunk(builder_, operand, *cut, range) : operand;
        });
    const std::optional<Cut> cut = signature->CutFor(signature->result, *axis);
    // The zeros add nothing to a sum.
    if (!cut) return builder_.Convert(compact, node.tensor().dtype);
    Node* whole = Pad(node, {compact, *cut, range});
    if (context_.Numel(whole) > floor_)
      padded_.emplace(whole, Padded{compact, *cut, range});
    return whole;
  }

  Node* Pad(const Node& like, const Padded& padded) {
    const auto [part, dim] =
        Isolate(builder_, padded.compact, padded.cut, padded.range.size);
    TensorType type = part->tensor().With(part->shape());
    type.shape[dim] = ExtentOf(like, padded.cut);
    Node* whole = builder_.Call(
        "aten.slice_scatter.default",
        {builder_.Full(type, 0), part, dim, builder_.Size(padded.range.offset),
         builder_.Size(padded.range.offset + padded.range.size)});
    return builder_.Reshape(whole, like.shape());
  }

  Builder builder_;
  int64_t floor_;
  const Context& context_;
  absl::flat_hash_map<const Node*, Padded> padded_;
};

// Recomputes the large values behind `slice` for its range alone.
Node* Hoist(Graph& graph, Node& slice, const Range& range,
            const NodeMap<bool>& large, const Context& context) {
  Builder builder(graph);
  builder.set_before(&slice);
  return RecomputeRange(
      builder, slice.arg("self").node(), {DimOf(slice, Self(slice).rank())},
      range, context.rules,
      [&](const Node& node) {
        return large[&node] && RunsOn(node, range, context);
      },
      [&](Node* operand, const Cut& cut) {
        return TakeChunk(builder, operand, cut, range);
      });
}

}  // namespace

std::optional<Graph> WithSlicesMoved(const Graph& given, const Site& site) {
  const auto& [original, floor, phases, boundary, context, has_windows] = site;
  if (!context.Allows(kMoveSlices)) return std::nullopt;
  Graph graph = given.Clone();
  bool changed = PaddingSinker(graph, floor, context).Run();
  graph.EliminateDeadCode();
  int count = 0;
  for (Node* node : graph.nodes()) {
    if (!node->Is("aten.slice") || context.Numel(node->inputs()[0]) <= floor ||
        ++count > kMaxSlices)
      continue;
    const std::optional<Range> range = PartOf(*node, node->tensor());
    const NodeMap<bool> large = LargeValues(graph, floor, context);
    if (!range ||
        WouldMeetItself(node, large,
                        FindTells(graph, boundary.is_sensitive_result),
                        [&](const Node* other) {
                          return IsApartFrom(*node, *range, *other);
                        }))
      continue;
    Node* replacement = Hoist(graph, *node, *range, large, context);
    if (replacement == nullptr) continue;
    node->ReplaceAllUsesWith(replacement);
    changed = true;
  }
  return changed ? std::optional(std::move(graph)) : std::nullopt;
}

std::optional<Graph> MoveSlices(const Graph& canonical, const Site& site) {
  std::optional<Graph> graph = WithSlicesMoved(canonical, site);
  if (graph) Canonicalize(*graph, site);
  return graph;
}

}  // namespace autochunk
