#include "chunker/working_copy.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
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
  };
  if (decomposes) decompose(Depth::kScopes);
  if (HasSizeQueries(graph())) ResolveSizeQueries(Editable());
  if (NeedsRespelling(graph(), context)) Respell(Editable(), context);
  if (decomposes) decompose(Depth::kComposites);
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

void WorkingCopy::UseOriginalNames(Report& report) const {
  if (steps_.empty()) return;
  absl::flat_hash_map<absl::string_view, const Node*> calls;
  for (const Expansion& expansion : steps_.back().expansions) {
    // The nodes of a block had names of their own.
    if (absl::StartsWith(expansion.call->target(), "higher_order.")) continue;
    for (const Expansion::Piece& piece : expansion.pieces)
      calls[piece.name] = expansion.call;
    for (const auto& [original, piece] : expansion.results)
      calls.erase(original->name());
  }
  auto rename = [&](std::string& name) {
    if (const auto found = calls.find(name); found != calls.end())
      name = found->second->name();
  };
  for (RegionReport& region : report.regions) rename(region.value.name);
  for (Remark& remark : report.remarks) rename(remark.value.name);
  for (Timeline* timeline : {&report.before, &report.after}) {
    for (ValueReport& value : timeline->at_peak) rename(value.name);
    for (Timeline::Sample& sample : timeline->samples) rename(sample.node);
  }
}

}  // namespace autochunk
