#include "chunker/rewrite/unrolled_merge.h"

#include <utility>

#include "graph/shapes.h"

namespace autochunk {

Node* CountTies(Builder& builder, Node* extreme) {
  if (!extreme->Is("aten.amax") && !extreme->Is("aten.amin") &&
      !extreme->Is("aten.max.default") && !extreme->Is("aten.min.default"))
    return nullptr;
  const std::vector<bool> reduced = ReducedDims(*extreme).value();
  Shape kept = Self(*extreme).shape;
  Arguments dims;
  for (size_t dim = 0; dim < reduced.size(); ++dim) {
    if (!reduced[dim]) continue;
    kept[dim] = 1;
    dims.emplace_back(dim);
  }
  Node* hits = builder.Convert(
      builder.Call("aten.eq.Tensor",
                   {extreme->arg("self"), builder.Reshape(extreme, kept)}),
      AccumulatorType(extreme->tensor().dtype));
  return builder.Reshape(
      builder.Call("aten.sum.dim_IntList",
                   {hits, Argument::List(std::move(dims)), true}),
      extreme->shape());
}

void UnrolledMerge::Add(const std::vector<Part>& parts,
                        const std::optional<SymInt>& share) {
  // Last first: an index is compared by the value before it, as that was.
  for (size_t i = parts.size(); i-- > 0;) {
    std::vector<Part>& merged = merged_[i];
    Node* value = parts[i].value;
    if (loop_.results[i].merge == Merge::kConcat) {
      merged.push_back(
          {share ? builder_.Narrow(value, loop_.results[i].dim, 0, *share)
                 : value});
      continue;
    }
    if (merged.empty()) {
      merged.push_back(
          {builder_.Convert(value, types_[i].tensor()->dtype), parts[i].ties});
      continue;
    }
    Part next = Combine(i, parts);
    if (share) {
      Node* counts = builder_.Call(
          "aten.gt.Scalar",
          {builder_.Full(value->tensor().With(Shape()).With(DType::kI64),
                         builder_.Size(*share)),
           0});
      next.value = builder_.Where(counts, next.value, merged[0].value);
      if (next.ties != nullptr)
        next.ties = builder_.Where(counts, next.ties, merged[0].ties);
    }
    merged[0] = next;
  }
}

std::vector<Node*> UnrolledMerge::Pin(Sequencer& sequencer) {
  std::vector<Node*> pinned;
  for (std::vector<Part>& merged : merged_) {
    for (Node** node : {&merged.back().value, &merged.back().ties}) {
      if (*node != nullptr) pinned.push_back(*node = sequencer.Pin(*node));
    }
  }
  return pinned;
}

std::vector<Node*> UnrolledMerge::Finish() {
  std::vector<Node*> results;
  for (size_t i = 0; i < merged_.size(); ++i) {
    const LoopResult& result = loop_.results[i];
    Arguments chunks;
    for (const Part& part : merged_[i]) chunks.emplace_back(part.value);
    results.push_back(
        result.merge != Merge::kConcat
            ? merged_[i][0].value
            : builder_.Add(
                  {.target = "aten.cat.default",
                   .args = {Argument::List(std::move(chunks)), result.dim},
                   .type = types_[i]}));
  }
  return results;
}

Part UnrolledMerge::Combine(size_t index, const std::vector<Part>& parts) {
  const Merge merge = loop_.results[index].merge;
  const Part& old = merged_[index][0];
  const Part& part = parts[index];
  if (merge == Merge::kIndexOfPrevious)
    return {builder_.Where(
        Beats(parts[index - 1].value, merged_[index - 1][0].value,
              loop_.results[index - 1].merge),
        part.value, old.value)};
  if (part.ties != nullptr) return CombineExtremes(merge, old, part);
  return {builder_.Call(
      MergeTarget(merge),
      {old.value,
       builder_.Convert(part.value, types_[index].tensor()->dtype)})};
}

// At a tie, lerp(a, b, w) is a, with the gradient shared as 1 - w and w.
Part UnrolledMerge::CombineExtremes(Merge merge, const Part& old,
                                    const Part& part) {
  auto call = [&](const char* op, Arguments args) {
    return builder_.Call(op, std::move(args));
  };
  Node* best = call(MergeTarget(merge), {old.value, part.value});
  auto ties_in = [&](const Part& side) {
    return call("aten.mul.Tensor",
                {side.ties, call("aten.eq.Tensor", {side.value, best})});
  };
  Node* added = ties_in(part);
  Node* ties = call("aten.add.Tensor", {ties_in(old), added});
  Node* weight = builder_.Convert(call("aten.div.Tensor", {added, ties}),
                                  best->tensor().dtype);
  // Infinities have no difference of 0, and lerp would make NaN of them.
  Node* is_tie = call("aten.eq.Scalar",
                      {call("aten.sub.Tensor", {old.value, part.value}), 0});
  return {builder_.Where(
              is_tie, call("aten.lerp.Tensor", {old.value, part.value, weight}),
              best),
          ties};
}

// As in argmax, the first NaN beats all.
Node* UnrolledMerge::Beats(Node* challenger, Node* best, Merge merge) {
  Node* better =
      builder_.Call(merge == Merge::kMax ? "aten.gt.Tensor" : "aten.lt.Tensor",
                    {challenger, best});
  Node* first_nan = builder_.Call(
      "aten.gt.Tensor", {builder_.Call("aten.isnan.default", {challenger}),
                         builder_.Call("aten.isnan.default", {best})});
  return builder_.Call("aten.logical_or.default", {better, first_nan});
}

}  // namespace autochunk
