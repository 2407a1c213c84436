#include "chunker/unroll.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/emit_chunk.h"
#include "chunker/sequence.h"
#include "graph/builder.h"
#include "graph/loop.h"
#include "graph/views.h"

namespace autochunk {
namespace {

constexpr int64_t kMaxUnrolledNodes = 10'000'000;

class LoopExpander {
 public:
  LoopExpander(const Loop& loop, const Graph& source,
               const NodeMap<Node*>& outer, const Sizes& sizes,
               Builder& builder, Sequencer& sequencer)
      : loop_(loop),
        result_type_(loop.ResultType()),
        source_(source),
        outer_(outer),
        builder_(builder),
        sequencer_(sequencer),
        gates_(
            FindGates(*loop.body,
                      loop.SizesOfChunk(
                          sizes, 0, loop.chunk_size.Evaluate(sizes).value()))),
        parts_(loop.results.size()) {}

  void AddChunk(const Range& range, const std::string& prefix,
                bool is_followed) {
    builder_.graph().set_name_prefix(prefix + "_");
    const std::vector<Node*> parameters = loop_.body->inputs();
    const Bindings bindings = {
        {*parameters[0]->type().size()->AsSymbol(), range.offset},
        {*parameters[1]->type().size()->AsSymbol(), range.size}};
    NodeMap<Argument> values(*loop_.body);
    for (size_t i = 0; i < loop_.inputs.size(); ++i) {
      Node* input = outer_[loop_.inputs[i]];
      const std::optional<int> dim = loop_.slices[i];
      values[parameters[Loop::kLeadingInputs + i]] =
          dim ? builder_.Narrow(input, *dim, range.offset, range.size) : input;
    }
    for (const Node* node : loop_.body->nodes()) {
      if (node->type().size() != nullptr) {
        if (!node->users().empty())
          values[node] = builder_.Size(node->type().size()->Replace(bindings));
      } else if (node->op() == Op::kCallFunction) {
        NodeSpec spec = node->MapSlots([&](const Argument& slot) -> Argument {
          const Argument& value = values[slot.node()];
          return slot.node() == gates_[node] ? sequencer_.After(value.node())
                                             : value;
        });
        spec.type = spec.type.Replace(bindings);
        spec.name = absl::StrCat(prefix, "_", spec.name);
        while (source_.Find(spec.name) != nullptr) spec.name += "_";
        values[node] = builder_.Add(std::move(spec));
      }
    }
    // Last first: an index is compared by the value before it, as that was.
    const Arguments results = loop_.body->results();
    for (size_t i = results.size(); i-- > 0;) {
      Node* previous = i == 0 ? nullptr : values[results[i - 1].node()].node();
      MergeChunk(i, values[results[i].node()].node(), previous);
    }
    if (!is_followed) return;
    std::vector<Node*> pinned;
    for (std::vector<Node*>& parts : parts_)
      pinned.push_back(parts.back() = sequencer_.Pin(parts.back()));
    sequencer_.Finish(pinned);
  }

  std::vector<Node*> Finish() {
    std::vector<Node*> merged;
    for (size_t i = 0; i < parts_.size(); ++i) {
      const LoopResult& result = loop_.results[i];
      if (result.merge != Merge::kConcat) {
        merged.push_back(parts_[i][0]);
        continue;
      }
      merged.push_back(
          builder_.Add({.target = "aten.cat.default",
                        .args = {Argument::ListOf(parts_[i]), result.dim},
                        .type = (*result_type_.tuple())[i]}));
    }
    return merged;
  }

 private:
  void MergeChunk(size_t index, Node* part, Node* previous_part) {
    const Merge merge = loop_.results[index].merge;
    std::vector<Node*>& parts = parts_[index];
    if (merge == Merge::kSum || merge == Merge::kProduct)
      part = builder_.Convert(part,
                              (*result_type_.tuple())[index].tensor()->dtype);
    if (merge == Merge::kConcat || parts.empty()) {
      parts.push_back(part);
    } else if (merge == Merge::kIndexOfPrevious) {
      parts[0] = builder_.Where(Beats(previous_part, parts_[index - 1][0],
                                      loop_.results[index - 1].merge),
                                part, parts[0]);
    } else {
      parts[0] = builder_.Call(MergeTarget(merge), {parts[0], part});
    }
  }

  // As in argmax, the first NaN beats all.
  Node* Beats(Node* challenger, Node* best, Merge merge) {
    Node* better = builder_.Call(
        merge == Merge::kMax ? "aten.gt.Tensor" : "aten.lt.Tensor",
        {challenger, best});
    Node* first_nan = builder_.Call(
        "aten.gt.Tensor", {builder_.Call("aten.isnan.default", {challenger}),
                           builder_.Call("aten.isnan.default", {best})});
    return builder_.Call("aten.logical_or.default", {better, first_nan});
  }

  const Loop& loop_;
  Type result_type_;
  const Graph& source_;
  const NodeMap<Node*>& outer_;
  Builder& builder_;
  Sequencer& sequencer_;
  NodeMap<const Node*> gates_;
  std::vector<std::vector<Node*>>
      parts_;  // By result: its chunks, or what they merge to so far.
};

absl::StatusOr<std::vector<Range>> ChunksOf(const Loop& loop,
                                            const Sizes& sizes) {
  const std::optional<int64_t> extent = loop.extent.Evaluate(sizes);
  const std::optional<int64_t> size = loop.chunk_size.Evaluate(sizes);
  if (!extent || !size || *size < 1 || !IsComputable(loop.extent))
    return Invalid("cannot unroll a loop of unknown extent ",
                   loop.extent.ToString());
  const int64_t count = std::max<int64_t>(CeilDiv(*extent, *size), 1);
  if (count > kMaxUnrolledNodes / static_cast<int64_t>(loop.body->size()))
    return Invalid("unrolling ", count, " chunks would make more than ",
                   kMaxUnrolledNodes, " nodes");
  auto start = [&](int64_t i) -> SymInt {
    if (loop.extent.is_constant()) return i == count ? *extent : i * *size;
    return SymInt::Call("FloorDiv", {loop.extent * i, count});
  };
  std::vector<Range> ranges;
  ranges.reserve(count);
  for (int64_t i = 0; i < count; ++i)
    ranges.push_back({start(i), start(i + 1) - start(i)});
  return ranges;
}

}  // namespace

absl::StatusOr<Graph> Unroll(const Graph& graph, const Context& context) {
  Graph unrolled;
  unrolled.ReserveNamesOf(graph);
  Builder builder(unrolled);
  Sequencer sequencer(builder);
  NodeMap<Node*> copies(graph);
  NodeMap<std::vector<Node*>> elements(graph);
  auto is_loop = [](const Node* node) { return IsLoop(*node); };
  auto loops_left = std::ranges::count_if(graph.nodes(), is_loop);
  absl::flat_hash_set<std::string> bodies;
  for (const Node* node : graph.nodes()) {
    if (IsLoop(*node)) {
      if (!std::ranges::all_of(node->users(), [](const Node* user) {
            return IsTupleElement(*user);
          })) {
        return Invalid("cannot unroll `", node->name(),
                       "`, whose results are used as a tuple");
      }
      AC_ASSIGN_OR_RETURN(const Loop loop, Loop::Of(*node));
      AC_ASSIGN_OR_RETURN(const std::vector<Range> ranges,
                          ChunksOf(loop, context.sizes));
      builder.set_location(node->location());
      LoopExpander expander(loop, graph, copies, context.sizes, builder,
                            sequencer);
      --loops_left;
      for (size_t i = 0; i < ranges.size(); ++i) {
        expander.AddChunk(
            ranges[i], absl::StrCat(node->name(), "_", i),
            /*is_followed=*/loops_left > 0 || i + 1 < ranges.size());
      }
      unrolled.set_name_prefix(node->name() + "_");
      elements[node] = expander.Finish();
      unrolled.set_name_prefix("");
    } else if (IsTupleElement(*node) && is_loop(node->inputs()[0])) {
      const std::vector<Node*>& all = elements[node->inputs()[0]];
      copies[node] = all[(node->arg("index").integer() + std::ssize(all)) %
                         std::ssize(all)];
    } else if (node->op() == Op::kGetAttr && !node->users().empty() &&
               std::ranges::all_of(node->users(), is_loop)) {
      bodies.insert(node->target());
    } else {
      copies[node] = unrolled.Add(node->MapInputs(copies));
    }
  }
  for (const auto& [name, subgraph] : graph.subgraphs()) {
    if (!bodies.contains(name)) unrolled.AddSubgraph(name, subgraph);
  }
  return unrolled;
}

}  // namespace autochunk
