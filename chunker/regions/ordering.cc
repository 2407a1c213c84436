#include "chunker/regions/ordering.h"

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "graph/effects.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// Keeps effects in sequence, and each node between the writes around it.
NodeMap<std::vector<const Node*>> OrderNodes(const Graph& graph,
                                             const Storages& storages,
                                             const Context& context) {
  NodeMap<std::vector<const Node*>> after(graph);
  const Node* last_effect = nullptr;
  for (const Node* node : graph.nodes()) {
    if (node->op() <= Op::kGetAttr) continue;
    if (context.HasEffects(node)) {
      if (last_effect != nullptr) after[node].push_back(last_effect);
      last_effect = node;
    }
    for (const Node* input : node->inputs()) {
      if (const Node* writer = storages.WriterBefore(input, node))
        after[node].push_back(writer);
      if (const Node* writer = storages.WriterAfter(input, node))
        after[writer].push_back(node);
    }
  }
  return after;
}

// Whether something takes a view of `view` or copies it, as its strides have
// it.
bool IsReshapedLater(const Node* view) {
  std::vector<const Node*> views = {view};
  while (!views.empty()) {
    const Node* base = views.back();
    views.pop_back();
    for (const Node* user : base->users()) {
      if (std::ranges::count(AliasedInputs(*user), base) == 0) continue;
      const bool is_plain =
          IsInPlace(*user) ||
          (HasKind(*user, OpKind::kView) && !Has(*user, Trait::kMayCopy));
      if (!is_plain) return true;
      if (user->inputs()[0] == base) views.push_back(user);
    }
  }
  return false;
}

// A result that is written to has to be the very memory that it was, and a loop
// makes new, dense memory. That shows only if the result shares its memory with
// something, or if its gaps decide whether it does.
const Node* WriterOfSharedResult(const Excerpt& excerpt,
                                 const Storages& storages) {
  const Arguments results = excerpt.graph.results();
  absl::flat_hash_map<const Node*, int> sharers;  // By base.
  for (const Argument& result : results) ++sharers[ViewBase(result.node())];
  for (size_t i = 0; i < results.size(); ++i) {
    const Node* result = excerpt.results[i];
    const Node* base = ViewBase(results[i].node());
    if (storages.WritersOf(result).empty() ||
        storages.WriterAfter(result, result) == nullptr)
      continue;
    if (base->op() == Op::kPlaceholder || sharers[base] > 1 ||
        (base != results[i].node() && IsReshapedLater(result)))
      return storages.WritersOf(result).back();
  }
  return nullptr;
}

// A region reads its inputs, and computes its values, again and again for as
// long as it has results to give. So no write to them may fall within it, and
// the next one waits for all of it. The exception is a result that the original
// is done with: what is written to then is a copy.
void OrderRegion(int index, const Region& region, const Excerpt& excerpt,
                 const Storages& storages, Ordering& ordering) {
  absl::flat_hash_map<const Node*, const Node*> first_reader;
  absl::flat_hash_map<const Node*, const Node*> last_reader;
  for (const Node* member : excerpt.members) {
    for (const Node* input : member->inputs()) {
      first_reader.emplace(input, member);
      last_reader[input] = member;
    }
  }
  const Node*& disturber = ordering.disturbed_by[index];
  disturber = WriterOfSharedResult(excerpt, storages);
  std::set<const Node*> next_writers;
  const Node* end = region.nodes.back();
  auto protect = [&](const Node* value, const Node* from, const Node* to) {
    if (disturber == nullptr)
      disturber = storages.WriterBetween(value, from, to);
    if (const Node* writer = storages.WriterAfter(value, end))
      next_writers.insert(writer);
  };
  for (const Node* input : excerpt.inputs) {
    const Node* reader =
        first_reader.emplace(input, region.nodes.front()).first->second;
    ordering.awaited[index].push_back(storages.WriterBefore(input, reader));
    protect(input, reader, end);
  }
  for (const Node* node : region.nodes)
    protect(node, node, last_reader.emplace(node, node).first->second);
  if (disturber != nullptr) return;
  for (const Node* writer : next_writers) {
    std::vector<const Node*>& after = ordering.after[writer];
    after.insert(after.end(), excerpt.results.begin(), excerpt.results.end());
  }
}

}  // namespace

Ordering FindOrdering(const Graph& graph, const Regions& regions,
                      const std::vector<Excerpt>& excerpts,
                      const Storages& storages, const Context& context) {
  Ordering ordering{OrderNodes(graph, storages, context),
                    std::vector<const Node*>(excerpts.size()),
                    std::vector<std::vector<const Node*>>(excerpts.size())};
  for (int index = 0; index < std::ssize(excerpts); ++index)
    OrderRegion(index, regions.list[index], excerpts[index], storages,
                ordering);
  return ordering;
}

}  // namespace autochunk
