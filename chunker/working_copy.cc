#include "chunker/working_copy.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "chunker/prepare.h"
#include "chunker/respell.h"

namespace autochunk {

WorkingCopy::WorkingCopy(const Graph& original, const Context& context,
                         bool decomposes)
    : original_(original) {
  auto decompose = [&](Depth depth) {
    std::optional<Decomposition> step =
        Decompose(graph(), depth,
                  [&](const Node& node) { return context.HasRule(&node); });
    if (step) editable_ = &steps_.emplace_back(*std::move(step)).graph;
    return step.has_value();
  };
  if (decomposes) decompose(Depth::kScopes);
  if (HasSizeQueries(graph())) ResolveSizeQueries(Editable());
  if (NeedsRespelling(graph(), context)) Respell(Editable(), context);
  if (!decomposes || !decompose(Depth::kComposites)) return;
  for (const Expansion& expansion : steps_.back().expansions) {
    for (const Expansion::Piece& piece : expansion.pieces)
      composites_[piece.name] = &expansion;
  }
}

Graph& WorkingCopy::Editable() {
  if (editable_ == nullptr) editable_ = &clone_.emplace(original_.Clone());
  return *editable_;
}

Graph WorkingCopy::Restore(Graph edited) && {
  // No expansion refers to it, and it is as large as the result.
  if (editable_ != nullptr) *editable_ = Graph();
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
    edited = Recompose(edited, step->expansions);
  return edited;
}

std::vector<const Node*> WorkingCopy::SpelledWith(const Node* node) const {
  std::vector<const Node*> parts;
  const auto found = composites_.find(node->name());
  if (found == composites_.end()) return parts;
  for (const Expansion::Piece& piece : found->second->pieces) {
    if (const Node* part = graph().Find(piece.name)) parts.push_back(part);
  }
  return parts;
}

Graph WorkingCopy::WithOriginalOps(Graph part) const {
  if (composites_.empty()) return part;
  return Recompose(part, steps_.back().expansions);
}

void WorkingCopy::UseOriginalNames(Report& report) const {
  auto rename = [&](std::string& name) {
    const auto found = composites_.find(name);
    // A result has the name of its own that it had.
    if (found != composites_.end() &&
        std::ranges::none_of(found->second->results, [&](const auto& result) {
          return result.first->name() == name;
        }))
      name = found->second->call->name();
  };
  for (RegionReport& region : report.regions) rename(region.value.name);
  for (Remark& remark : report.remarks) rename(remark.value.name);
  for (Timeline* timeline : {&report.before, &report.after}) {
    for (ValueReport& value : timeline->at_peak) rename(value.name);
    for (Timeline::Sample& sample : timeline->samples) rename(sample.node);
  }
}

}  // namespace autochunk
