#include "chunker/splice.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// One phase of a rewritten region.
struct Block {
  int region;
  int phase;
  std::vector<const Node*> nodes;  // Of the rewrite.
  std::vector<int> needs;          // Steps.
};

// A step is a node of the graph, by its position, or a block, after those.
class Splicer {
 public:
  Splicer(const Survey& survey, const std::vector<const Rewrite*>& rewrites,
          const Context& context)
      : survey_(survey),
        rewrites_(rewrites),
        context_(context),
        nodes_(survey.graph.nodes()),
        step_(survey.regions.position),
        copies_(survey.graph),
        kept_(survey.graph),
        inner_(rewrites.size()) {
    spliced_.phase_starts.resize(rewrites.size());
    spliced_.added.resize(rewrites.size());
    for (int region = 0; region < std::ssize(rewrites); ++region) {
      if (rewrites[region] != nullptr) AddBlocks(region);
    }
    for (Block& block : blocks_) FindNeeds(block);
    DropOrphans();
  }

  Spliced Run() && {
    for (const auto& [name, subgraph] : survey_.graph.subgraphs())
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
    for (const Node* input : survey_.graph.inputs()) run(step_[input]);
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
    const int owner = survey_.regions.owner[node];
    return owner != Regions::kNone && rewrites_[owner] != nullptr;
  }

  void AddBlocks(int region) {
    const Rewrite& rewrite = *rewrites_[region];
    const Phases& phases = survey_.phases[region];
    const int first = static_cast<int>(blocks_.size());
    const int first_step = static_cast<int>(nodes_.size()) + first;
    for (int phase = 0; phase < phases.count; ++phase) {
      blocks_.push_back({region, phase});
      if (phase > 0) blocks_.back().needs.push_back(first_step + phase - 1);
    }
    for (const Node* node : rewrite.graph.nodes()) {
      if (node->op() != Op::kPlaceholder && node->op() != Op::kOutput)
        blocks_[first + rewrite.phase[node]].nodes.push_back(node);
    }
    const std::vector<const Node*>& results = survey_.excerpts[region].results;
    for (size_t i = 0; i < results.size(); ++i)
      step_[results[i]] = first_step + phases.of_result[i];
    inner_[region] = NodeMap<Node*>(rewrite.graph);
    spliced_.phase_starts[region].resize(phases.count);
  }

  // The inputs of a rewrite are its first nodes, so their ids are their
  // indices.
  const Node* Outer(int region, const Node* input) const {
    return survey_.excerpts[region].inputs[input->id()];
  }

  void FindNeeds(Block& block) {
    for (const Node* node : block.nodes) {
      for (const Node* input : node->inputs()) {
        if (input->op() != Op::kPlaceholder) continue;
        block.needs.push_back(step_[Outer(block.region, input)]);
        kept_[Outer(block.region, input)] = true;
        if (const Node* writer =
                survey_.ordering.awaited[block.region][input->id()])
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
    for (const Node* earlier : survey_.ordering.after[nodes_[step]]) {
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
    const Graph& rewrite = rewrites_[block.region]->graph;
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
      while (survey_.graph.Find(spec.name) != nullptr ||
             spliced_.graph.Find(spec.name) != nullptr)
        spec.name += "_";
      if (spec.op == Op::kGetAttr)
        spec.target =
            spliced_.graph.AddSubgraph(absl::StrCat(spec.name, "_graph"),
                                       rewrite.subgraphs().at(spec.target));
      inner[node] = spliced_.graph.Add(std::move(spec));
      spliced_.added[block.region].push_back(inner[node]);
    }
    if (!block.nodes.empty())
      spliced_.phase_starts[block.region][block.phase] = inner[block.nodes[0]];
    const Arguments results = rewrite.results();
    for (size_t i = 0; i < results.size(); ++i) {
      if (survey_.phases[block.region].of_result[i] == block.phase) {
        copies_[survey_.excerpts[block.region].results[i]] =
            inner[results[i].node()];
      }
    }
  }

  const Survey& survey_;
  const std::vector<const Rewrite*>& rewrites_;
  const Context& context_;
  std::vector<Node*> nodes_;
  std::vector<Block> blocks_;
  NodeMap<int> step_;  // The step that gives each node's value.
  NodeMap<Node*> copies_;
  NodeMap<bool> kept_;
  std::vector<NodeMap<Node*>> inner_;  // Copies of each rewrite's nodes.
  int scratch_step_ = -1;
  Spliced spliced_;
};

}  // namespace

Spliced Splice(const Survey& survey,
               const std::vector<const Rewrite*>& rewrites,
               const Context& context) {
  return Splicer(survey, rewrites, context).Run();
}

}  // namespace autochunk
