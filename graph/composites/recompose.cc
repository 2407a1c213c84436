// Puts back the calls that an edit did not need spelled out.

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "graph/composites/decompose.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

// Whether nothing but its one user can see the memory of `value`.
bool IsPrivate(const Node* value) {
  for (; value->users().size() == 1 && value->schema() != nullptr &&
         !value->Is("operator.getitem");
       value = value->inputs()[0]) {
    if (!HasKind(*value, OpKind::kView)) return true;
  }
  return false;
}

class Recomposer {
 public:
  Recomposer(const Graph& rewritten, const std::vector<Expansion>& expansions)
      : rewritten_(rewritten),
        expansions_(expansions),
        nodes_(rewritten.nodes()),
        position_(rewritten),
        copies_(rewritten) {
    for (size_t i = 0; i < nodes_.size(); ++i) position_[nodes_[i]] = i;
    for (size_t i = 0; i < expansions.size(); ++i) {
      if (!expansions[i].pieces.empty())
        starts_[expansions[i].pieces[0].name] = i;
    }
    graph_.ReserveNamesOf(rewritten);
  }

  Graph Run() && {
    for (size_t at = 0; at < nodes_.size();) {
      const auto start = starts_.find(nodes_[at]->name());
      if (start != starts_.end() && Restore(start->second, at)) {
        at += expansions_[start->second].pieces.size();
        continue;
      }
      copies_[nodes_[at]] = graph_.Add(nodes_[at]->MapInputs(copies_));
      ++at;
    }
    KeepSubgraphs();
    return std::move(graph_);
  }

 private:
  // For nodes of the source, those of `rewritten_` that have their values.
  using Operands = absl::flat_hash_map<const Node*, const Node*>;

  // Whether the pieces still run one after the other from `at`, for each other
  // alone.
  bool IsIntact(const Expansion& expansion, size_t at) const {
    const size_t end = at + expansion.pieces.size();
    if (end > nodes_.size()) return false;
    std::set<size_t> results;
    for (const auto& [original, piece] : expansion.results)
      results.insert(piece);
    for (size_t i = 0; i < expansion.pieces.size(); ++i) {
      const Node* node = nodes_[at + i];
      if (node->name() != expansion.pieces[i].name ||
          node->target() != expansion.pieces[i].target)
        return false;
      if (!results.contains(i) &&
          std::ranges::any_of(node->users(), [&](const Node* user) {
            return position_[user] >= end;
          }))
        return false;
    }
    return true;
  }

  // An edit may have renamed an operand, so the pieces are asked first.
  std::optional<Operands> FindOperands(const Expansion& expansion,
                                       size_t at) const {
    Operands operands;
    for (size_t i = 0; i < expansion.pieces.size(); ++i) {
      const std::vector<const Node*>& expected = expansion.pieces[i].operands;
      size_t next = 0;
      bool fits = true;
      nodes_[at + i]->ForEachSlot([&](const Argument& slot) {
        if (slot.tensor() == nullptr) return;
        fits &= next < expected.size() &&
                (expected[next] == nullptr || position_[slot.node()] < at);
        if (fits && expected[next] != nullptr)
          operands[expected[next]] = slot.node();
        ++next;
      });
      if (!fits) return std::nullopt;
    }
    for (const Node* input : expansion.call->inputs()) {
      const Node* found =
          operands.emplace(input, rewritten_.Find(input->name())).first->second;
      if (found == nullptr || copies_[found] == nullptr) return std::nullopt;
    }
    return operands;
  }

  bool Restore(size_t index, size_t at) {
    const Expansion& expansion = expansions_[index];
    const std::optional<Operands> operands =
        IsIntact(expansion, at) ? FindOperands(expansion, at) : std::nullopt;
    // A loop may now read later what used to be done with before the write.
    if (!operands || (expansion.is_in_place &&
                      !IsPrivate(operands->at(expansion.call->inputs()[0]))))
      return false;
    auto add = [&](const Node* call) {
      return graph_.Add(call->MapSlots([&](const Argument& slot) {
        return Argument(copies_[operands->at(slot.node())]);
      }));
    };
    // The assertion in front of a cast, which has no pieces, comes back with
    // it.
    const Expansion& before = expansions_[index == 0 ? 0 : index - 1];
    if (before.pieces.empty() && before.call->inputs().size() == 1 &&
        operands->contains(before.call->inputs()[0]))
      add(before.call);
    Node* call = add(expansion.call);
    for (const auto& [original, piece] : expansion.results) {
      copies_[nodes_[at + piece]] =
          original == expansion.call
              ? call
              : graph_.Add(original->MapSlots(
                    [&](const Argument&) { return Argument(call); }));
    }
    return true;
  }

  // But not those whose nodes now stand in the graph itself.
  void KeepSubgraphs() {
    std::set<std::string> used;
    for (Node* node : graph_.nodes()) {
      if (node->op() != Op::kGetAttr && node->op() != Op::kCallModule) continue;
      if (node->op() == Op::kGetAttr && node->users().empty() &&
          rewritten_.FindSubgraph(node->target()) != nullptr) {
        graph_.Erase(node);
      } else {
        used.insert(node->target());
      }
    }
    for (const auto& [name, subgraph] : rewritten_.subgraphs()) {
      if (used.contains(name)) graph_.AddSubgraph(name, subgraph);
    }
  }

  const Graph& rewritten_;
  const std::vector<Expansion>& expansions_;
  std::vector<Node*> nodes_;
  NodeMap<size_t> position_;
  NodeMap<Node*> copies_;
  absl::flat_hash_map<absl::string_view, size_t> starts_;
  Graph graph_;
};

}  // namespace

Graph Recompose(const Graph& rewritten,
                const std::vector<Expansion>& expansions) {
  return Recomposer(rewritten, expansions).Run();
}

}  // namespace autochunk
