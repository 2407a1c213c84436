#include "graph/storages.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/effects.h"
#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// Sets of integers, each named by its least.
class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  int Find(int item) {
    while (parents_[item] != item)
      item = parents_[item] = parents_[parents_[item]];
    return item;
  }

  void Join(int a, int b) {
    const auto [least, most] = std::minmax({Find(a), Find(b)});
    parents_[most] = least;
  }

 private:
  std::vector<int> parents_;
};

}  // namespace

Storages::Storages(const Graph& graph,
                   absl::FunctionRef<bool(const Node*)> has_effects)
    : classes_(graph), positions_(graph) {
  const std::vector<Node*> nodes = graph.nodes();
  auto item = [](const Node* node) { return node->id() + 1; };
  DisjointSets sets(graph.id_limit() + 1);
  // A tuple that an op computes, and that is only taken apart, has elements
  // with storage of their own.
  NodeMap<bool> is_separable(graph);
  absl::flat_hash_map<std::pair<const Node*, int64_t>, const Node*> elements;
  for (int position = 0; position < std::ssize(nodes); ++position) {
    const Node* node = nodes[position];
    positions_[node] = position;
    if (node->op() <= Op::kGetAttr) {
      if (node->type().size() == nullptr) sets.Join(item(node), kExternal);
    } else if (IsTupleElement(*node) && is_separable[node->inputs()[0]]) {
      const Node* tuple = node->inputs()[0];
      const int64_t count = std::ssize(*tuple->type().tuple());
      const int64_t index = (node->arg("index").integer() + count) % count;
      sets.Join(item(node),
                item(elements.try_emplace({tuple, index}, node).first->second));
    } else if (has_effects(node) || HasKind(*node, OpKind::kView)) {
      for (const Node* input : AliasedInputs(*node))
        sets.Join(item(node), item(input));
    }
    is_separable[node] =
        node->op() == Op::kCallFunction && node->type().tuple() != nullptr &&
        !HasKind(*node, OpKind::kView) &&
        (!has_effects(node) || node->tags().functional) &&
        std::ranges::all_of(node->users(), [](const Node* user) {
          return IsTupleElement(*user);
        });
  }
  for (const Node* node : nodes) classes_[node] = sets.Find(item(node));
  for (const Node* node : nodes) {
    if (!has_effects(node)) continue;
    if (IsBarrier(*node)) barriers_.push_back(node);
    for (const Node* written : WrittenInputs(*node)) {
      std::vector<const Node*>& list = writers_[ClassOf(written)];
      if (list.empty() || list.back() != node) list.push_back(node);
    }
  }
}

const std::vector<const Node*>& Storages::WritersOf(const Node* value) const {
  static const auto* const kNone = new std::vector<const Node*>;
  const auto found = writers_.find(ClassOf(value));
  return found == writers_.end() ? *kNone : found->second;
}

const Node* Storages::WriterBefore(const Node* value, const Node* place) const {
  auto position = [&](const Node* node) { return positions_[node]; };
  const Node* last = nullptr;
  for (const auto* list : {&WritersOf(value), &barriers_}) {
    const auto next =
        std::ranges::lower_bound(*list, position(place), {}, position);
    if (next != list->begin() &&
        (last == nullptr || position(next[-1]) > position(last)))
      last = next[-1];
  }
  return last;
}

const Node* Storages::WriterAfter(const Node* value, const Node* place) const {
  auto position = [&](const Node* node) { return positions_[node]; };
  const Node* first = nullptr;
  for (const auto* list : {&WritersOf(value), &barriers_}) {
    const auto next =
        std::ranges::upper_bound(*list, position(place), {}, position);
    if (next != list->end() &&
        (first == nullptr || position(*next) < position(first)))
      first = *next;
  }
  return first;
}

const Node* Storages::WriterBetween(const Node* value, const Node* from,
                                    const Node* to) const {
  const Node* writer = WriterAfter(value, from);
  return writer != nullptr && positions_[writer] < positions_[to] ? writer
                                                                  : nullptr;
}

}  // namespace autochunk
