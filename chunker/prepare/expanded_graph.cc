#include "chunker/prepare/expanded_graph.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "chunker/prepare/masked_rows.h"
#include "chunker/prepare/partial_writes.h"
#include "graph/builder.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

// A size or stride that is read off a computed tensor would keep it whole.
bool IsSizeQuery(const Node* node) {
  return (HasKind(*node, OpKind::kScalar) ||
          node->target() == "aten.sym_stride.int") &&
         node->type().size() != nullptr && node->inputs().size() == 1 &&
         node->inputs()[0]->op() == Op::kCallFunction &&
         node->inputs()[0]->type().tensor() != nullptr;
}

// Computes such sizes from the graph's inputs instead, where it can.
void ResolveSizeQueries(Graph& graph) {
  const std::map<std::string, Node*> sources = SymbolSources(graph);
  Builder builder(graph);
  for (Node* node : graph.nodes()) {
    if (!IsSizeQuery(node)) continue;
    const SymInt size = *node->type().size();
    if (!IsComputableFrom(size, sources)) continue;
    builder.set_before(node);
    const Argument value = builder.Size(size);
    for (Node* user : std::vector(node->users())) {
      NodeSpec spec = user->MapSlots([&](const Argument& slot) {
        return slot.node() == node ? value : slot;
      });
      user->SetArguments(std::move(spec.args), std::move(spec.kwargs));
    }
    graph.Erase(node);
  }
}

// The composite ops that Inductor does not decompose.
bool IsLoweredWhole(const Node& node) {
  return node.target() == "aten.glu.default" ||
         node.target() == "aten.unbind.int";
}

}  // namespace

ExpandedGraph::ExpandedGraph(const Graph& original, const Context& context)
    : original_(original) {
  const bool decomposes = !context.target.is_decomposed;
  auto decompose = [&](Depth depth) {
    std::optional<Decomposition> step =
        Decompose(graph(), depth, [&](const Node& node) {
          const bool is_open = decomposes || IsLoweredWhole(node);
          return !is_open || context.HasRule(&node);
        });
    if (!step) return false;
    editable_ = &steps_.emplace_back(*std::move(step)).graph;
    return true;
  };
  if (decomposes) decompose(Depth::kScopes);
  if (std::ranges::any_of(graph().nodes(), IsSizeQuery))
    ResolveSizeQueries(Editable());
  if (HasPartialWrites(graph(), context))
    SpellOutPartialWrites(Editable(), context);
  if (decompose(Depth::kComposites)) {
    for (const Expansion& expansion : steps_.back().expansions) {
      for (const Expansion::Piece& piece : expansion.pieces)
        composites_[piece.name] = &expansion;
    }
  }
  if (std::optional<Graph> lifted = WithAllRows(graph(), context))
    Editable() = *std::move(lifted);
}

Graph& ExpandedGraph::Editable() {
  if (editable_ == nullptr) {
    editable_ = &clone_.emplace(original_.Clone());
    editable_->ReserveNamesOf(original_);
  }
  return *editable_;
}

Graph ExpandedGraph::Restore(Graph edited) && {
  // No expansion refers to it, and it is as large as the result.
  if (editable_ != nullptr) *editable_ = Graph();
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step)
    edited = Recompose(edited, step->expansions);
  return edited;
}

std::vector<const Node*> ExpandedGraph::SpelledWith(const Node* node) const {
  std::vector<const Node*> parts;
  const auto found = composites_.find(node->name());
  if (found == composites_.end()) return parts;
  for (const Expansion::Piece& piece : found->second->pieces) {
    if (const Node* part = graph().Find(piece.name)) parts.push_back(part);
  }
  return parts;
}

Graph ExpandedGraph::WithOriginalOps(Graph part) const {
  if (composites_.empty()) return part;
  return Recompose(part, steps_.back().expansions);
}

void ExpandedGraph::UseOriginalNames(Report& report) const {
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
