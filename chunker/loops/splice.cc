#include "chunker/loops/splice.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// One phase of a rewritten region.
struct Block {
  int region;
  int phase;
  std::vector<const Node*> nodes;  // Of the replacement.
  std::vector<int> needs;          // Steps.
};

// A step is a node of the graph, by its position, or a block, after those.
class Splicer {
 public:
  Splicer(const Analysis& analysis,
          const std::vector<const Replacement*>& replacements,
          const Context& context)
      : analysis_(analysis),
        replacements_(replacements),
        context_(context),
        nodes_(analysis.graph.nodes()),
        step_(analysis.regions.position),
        copies_(analysis.graph),
        kept_(analysis.graph),
        inner_(replacements.size()) {
    spliced_.phase_starts.resize(replacements.size());
    spliced_.added.resize(replacements.size());
    for (int region = 0; region < std::ssize(replacements); ++region) {
      if (replacements[region] != nullptr) AddBlocks(region);
    }
    for (Block& block : blocks_) FindNeeds(block);
    DropOrphans();
  }

  Spliced Run() && {
    spliced_.graph.ReserveNamesOf(analysis_.graph);
    for (const auto& [name, subgraph] : analysis_.graph.subgraphs())
      spliced_.graph.AddSubgraph(name, subgraph);
    std::vector<bool> entered(nodes_.size() + blocks_.size());
    std::vector<int> scratch;
    auto run = [&](int root) {
      PostOrder(
          root,
          [&](int step) { return !entered[step] && (entered[step] = true); },
          [&](int step) -> const std::vector<int>& {
            return Needs(step, scratch);
          },
          [&](int step) { Emit(step); });
    };
    for (const Node* input : analysis_.graph.inputs()) run(step_[input]);
    // A block runs where its last result was, unless something needs it sooner.
    std::vector<int> last_result(blocks_.size());
    for (int position = 0; position < std::ssize(nodes_); ++position) {
      if (const int step = step_[nodes_[position]]; step != position)
        last_result[step - nodes_.size()] = position;
    }
    for (int position = 0; position < std::ssize(nodes_); ++position) {
      const int step = step_[nodes_[position]];
      if (step == position ? kept_[nodes_[position]]
                           : last_result[step - nodes_.size()] == position)
        run(step);
    }
    spliced_.copies = std::move(copies_);
    return std::move(spliced_);
  }

 private:
  bool IsReplaced(const Node* node) const {
    const int owner = analysis_.regions.owner[node];
    return owner != Regions::kNone && replacements_[owner] != nullptr;
  }

  void AddBlocks(int region) {
    const Replacement& replacement = *replacements_[region];
    const Phases& phases = analysis_.phases[region];
    const int first = static_cast<int>(blocks_.size());
    const int first_step = static_cast<int>(nodes_.size()) + first;
    for (int phase = 0; phase < phases.count; ++phase) {
      blocks_.push_back({region, phase});
      if (phase > 0) blocks_.back().needs.push_back(first_step + phase - 1);
    }
    for (const Node* node : replacement.graph.nodes()) {
      if (node->op() != Op::kPlaceholder && node->op() != Op::kOutput)
        blocks_[first + replacement.phase[node]].nodes.push_back(node);
    }
    const std::vector<const Node*>& results =
        analysis_.excerpts[region].results;
    for (size_t i = 0; i < results.size(); ++i)
      step_[results[i]] = first_step + phases.of_result[i];
    inner_[region] = NodeMap<Node*>(replacement.graph);
    spliced_.phase_starts[region].resize(phases.count);
  }

  // The inputs of a replacement are its first nodes, so their ids are their
  // indices.
  const Node* Outer(int region, const Node* input) const {
    return analysis_.excerpts[region].inputs[input->id()];
  }

  void FindNeeds(Block& block) {
    for (const Node* node : block.nodes) {
      for (const Node* input : node->inputs()) {
        if (input->op() != Op::kPlaceholder) continue;
        block.needs.push_back(step_[Outer(block.region, input)]);
        kept_[Outer(block.region, input)] = true;
        if (const Node* writer =
                analysis_.ordering.awaited[block.region][input->id()])
          block.needs.push_back(step_[writer]);
      }
    }
  }

  void DropOrphans() {
    for (auto it = nodes_.rbegin(); it != nodes_.rend(); ++it) {
      const Node* node = *it;
      const bool is_used =
          kept_[node] ||
          std::ranges::any_of(node->users(),
                              [&](const Node* user) { return kept_[user]; });
      kept_[node] = !IsReplaced(node) && (is_used || node->users().empty() ||
                                          node->op() == Op::kPlaceholder ||
                                          context_.HasEffects(node));
    }
  }

  const std::vector<int>& Needs(int step, std::vector<int>& scratch) {
    if (step >= std::ssize(nodes_)) return blocks_[step - nodes_.size()].needs;
    if (step == scratch_step_) return scratch;
    scratch_step_ = step;
    scratch.clear();
    for (const Node* input : nodes_[step]->inputs())
      scratch.push_back(step_[input]);
    for (const Node* earlier : analysis_.ordering.after[nodes_[step]]) {
      if (kept_[earlier] || step_[earlier] >= std::ssize(nodes_))
        scratch.push_back(step_[earlier]);
    }
    return scratch;
  }

  void Emit(int step) {
    if (step >= std::ssize(nodes_)) {
      EmitBlock(blocks_[step - nodes_.size()]);
    } else {
      copies_[nodes_[step]] =
          spliced_.graph.Add(nodes_[step]->MapInputs(copies_));
    }
  }

  void EmitBlock(const Block& block) {
    const Graph& replacement = replacements_[block.region]->graph;
    NodeMap<Node*>& inner = inner_[block.region];
    for (const Node* node : block.nodes) {
      NodeSpec spec = node->MapSlots([&](const Argument& slot) {
        const Node* input = slot.node();
        return Argument(input->op() == Op::kPlaceholder
                            ? copies_[Outer(block.region, input)]
                            : inner[input]);
      });
      // No new node takes an old one's name, so a name tells which is which.
      spec.name = absl::StrCat("r", block.region, "_", spec.name);
      while (spliced_.graph.IsUsedOrReserved(spec.name)) spec.name += "_";
      if (spec.op == Op::kGetAttr)
        spec.target =
            spliced_.graph.AddSubgraph(absl::StrCat(spec.name, "_graph"),
                                       replacement.subgraphs().at(spec.target));
      inner[node] = spliced_.graph.Add(std::move(spec));
      spliced_.added[block.region].push_back(inner[node]);
    }
    if (!block.nodes.empty())
      spliced_.phase_starts[block.region][block.phase] = inner[block.nodes[0]];
    const Arguments results = replacement.results();
    for (size_t i = 0; i < results.size(); ++i) {
      if (analysis_.phases[block.region].of_result[i] == block.phase) {
        copies_[analysis_.excerpts[block.region].results[i]] =
            inner[results[i].node()];
      }
    }
    KeepCheckpoints(block);
  }

  // A result is saved or recomputed as the original was. What is recomputed
  // takes the new nodes behind it along, but for a loop's other results, which
  // are what it holds for backward.
  void KeepCheckpoints(const Block& block) {
    const NodeMap<Node*>& inner = inner_[block.region];
    const Arguments results = replacements_[block.region]->graph.results();
    const Excerpt& excerpt = analysis_.excerpts[block.region];
    auto tag = [&](const Node* node, bool Tags::* kind) {
      if (node->op() != Op::kCallFunction || node->type().size() != nullptr ||
          inner[node] == nullptr)
        return false;
      Tags tags = inner[node]->tags();
      if (tags.saved || tags.recomputed || tags.snapshot) return false;
      tags.*kind = true;
      inner[node]->set_tags(tags);
      return true;
    };
    for (const bool is_saved : {true, false}) {
      for (size_t i = 0; i < results.size(); ++i) {
        const Tags& original = excerpt.results[i]->tags();
        if (analysis_.phases[block.region].of_result[i] != block.phase)
          continue;
        if (is_saved && original.saved &&
            ViewBase(excerpt.results[i]) == excerpt.results[i])
          tag(ViewBase(results[i].node()), &Tags::saved);
        if (is_saved || !original.recomputed) continue;
        absl::flat_hash_set<const Node*> seen;
        WalkInputs(
            results[i].node(),
            [&](const Node* node) {
              return seen.insert(node).second &&
                     (tag(node, &Tags::recomputed) ||
                      (inner[node] != nullptr &&
                       inner[node]->tags().recomputed));
            },
            [](const Node*) {});
      }
    }
    for (const Node* node : block.nodes) {
      if (IsTupleElement(*node) && inner[node->inputs()[0]] != nullptr &&
          inner[node->inputs()[0]]->tags().recomputed)
        tag(node, &Tags::saved);
    }
  }

  const Analysis& analysis_;
  const std::vector<const Replacement*>& replacements_;
  const Context& context_;
  std::vector<Node*> nodes_;
  std::vector<Block> blocks_;
  NodeMap<int> step_;  // The step that gives each node's value.
  NodeMap<Node*> copies_;
  NodeMap<bool> kept_;
  std::vector<NodeMap<Node*>> inner_;  // Copies of each replacement's nodes.
  int scratch_step_ = -1;
  Spliced spliced_;
};

}  // namespace

Spliced Splice(const Analysis& analysis,
               const std::vector<const Replacement*>& replacements,
               const Context& context) {
  return Splicer(analysis, replacements, context).Run();
}

}  // namespace autochunk
