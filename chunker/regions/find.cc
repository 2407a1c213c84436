#include "chunker/regions/find.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "chunker/regions/large_values.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A value this many times smaller than the seed is not worth keeping in chunks.
constexpr int64_t kNegligibleInRegion = 128;
constexpr int64_t kNegligibleInNetwork = 24;
// Bounds the search for small nodes between large ones, which would otherwise
// follow a residual stream through the whole model once for each layer.
constexpr size_t kBetweenPerNode = 4;

using NodeSet = absl::flat_hash_set<const Node*>;

// A gradient that the call was told not to compute.
bool IsUnusedNone(const Node& node) {
  return IsTupleElement(node) && node.type().is_unknown() &&
         node.users().empty();
}

class Finder {
 public:
  Finder(const Graph& graph, const Context& context)
      : context_(context),
        facts_(graph, context),
        borrowed_(graph),
        is_shared_(graph),
        result_{{},
                NodeMap<int>(graph, Regions::kNone),
                NodeMap<int>(graph),
                NodeMap<bool>(graph),
                {}} {
    int position = 0;
    for (const Node* node : graph.nodes()) {
      result_.position[node] = position++;
      convolves_ |= Has(*node, Trait::kConvolves);
      result_.is_mask[node] = facts_[node].is_mask;
    }
  }

  Regions Find() && {
    for (const Node* seed : facts_.Seeds()) {
      if (!facts_[seed].has_rule) {
        result_.opaque.push_back(seed);
      } else if (IsFree(seed) && !borrowed_[seed] && !is_shared_[seed]) {
        Grow(seed);
      }
    }
    for (int index = 0; index < std::ssize(result_.list); ++index) {
      ReleaseExpands(index);
      ClaimBetween(index);
      ClaimSums(index);
      std::ranges::sort(result_.list[index].nodes, {}, [&](const Node* node) {
        return result_.position[node];
      });
    }
    return std::move(result_);
  }

 private:
  bool IsFree(const Node* node) const {
    return facts_[node].has_rule && result_.owner[node] == Regions::kNone;
  }

  void Claim(const Node* node, int index) {
    result_.owner[node] = index;
    result_.list[index].nodes.push_back(node);
  }

  // The seed, and the free values above `floor` that are connected with it.
  std::vector<const Node*> Around(const Node* seed, int64_t floor) const {
    std::vector<const Node*> found = {seed};
    NodeSet seen = {seed};
    for (size_t i = 0; i < found.size(); ++i) {
      for (const std::vector<Node*>* neighbours :
           {&found[i]->inputs(), &found[i]->users()}) {
        for (const Node* next : *neighbours) {
          const bool shared_mask =
              result_.is_mask[next] && !result_.is_mask[seed];
          if (IsFree(next) && !shared_mask && facts_.IsLarge(next, floor) &&
              seen.insert(next).second)
            found.push_back(next);
        }
      }
    }
    return found;
  }

  // A teacher's logits may be made from larger operands than the student's, so
  // the floor is the highest of all amplifiers of about the seed's size.
  int64_t FloorAround(const Node* seed) const {
    const int64_t about = std::max(facts_[seed].floor, facts_[seed].stored / 2);
    int64_t floor = facts_[seed].stored / kNegligibleInRegion;
    for (const Node* node : Around(seed, about)) {
      if (facts_[node].is_amplifier || node == seed)
        floor = std::max(floor, facts_[node].floor);
    }
    if (convolves_)
      floor = std::min(floor, FloorOfNetwork(seed).value_or(floor));
    return std::min(floor, facts_[seed].stored - 1);
  }

  // A convolutional network on a few pictures has no narrow place to begin or
  // end at. It is one region, whose stages choose what to keep.
  std::optional<int64_t> FloorOfNetwork(const Node* seed) const {
    const int64_t least = facts_[seed].stored / kNegligibleInNetwork;
    std::optional<int64_t> floor;
    for (const Node* node : Around(seed, least)) {
      if (HasKind(*node, OpKind::kMatmul) && facts_[node].is_amplifier)
        return std::nullopt;
      if (!Has(*node, Trait::kConvolves)) continue;
      if (!ConvolvesFewPictures(*node, context_)) return std::nullopt;
      floor = std::max(floor.value_or(least),
                       context_.Numel(node->arg("weight").node()));
    }
    return floor;
  }

  // Dropout's mask: it is smaller than the random numbers that it is made of,
  // which can go once it exists.
  bool NarrowsAnEffect(const Node* node) const {
    return node->tensor().dtype == DType::kBool &&
           std::ranges::any_of(node->inputs(), [&](const Node* input) {
             // They may have been given the strides of what they are for.
             while (!input->inputs().empty() &&
                    (HasKind(*input, OpKind::kView) ||
                     Has(*input, Trait::kClones)))
               input = input->inputs()[0];
             return context_.HasEffects(input) &&
                    facts_[input].stored >= facts_[node].stored;
           });
  }

  // A mask that a region reads starts none of its own, which would have to make
  // those of all layers at once.
  void MarkShared(const Node* value) {
    WalkInputs(
        value,
        [&](const Node* node) {
          return result_.is_mask[node] &&
                 !std::exchange(is_shared_[node], true);
        },
        [](const Node*) {});
  }

  void Grow(const Node* seed) {
    const int index = static_cast<int>(result_.list.size());
    const int64_t floor = FloorAround(seed);
    result_.list.push_back({{}, seed, floor});
    auto is_large = [&](const Node* node) {
      return facts_.IsLarge(node, floor);
    };
    std::vector<const Node*> stack = {seed};
    Claim(seed, index);
    auto take = [&](const Node* node) {
      Claim(node, index);
      stack.push_back(node);
    };
    while (!stack.empty()) {
      const Node* node = stack.back();
      stack.pop_back();
      const bool is_own = result_.owner[node] == index;
      for (const Node* input : node->inputs()) {
        const bool is_needed = is_large(input) || IsTupleElement(*node);
        if (!is_needed && !result_.is_mask[seed]) MarkShared(input);
        if (!IsFree(input) || !is_needed) continue;
        if (NarrowsAnEffect(input)) {
          // It stays whole, but may be all that ties a backward to its forward.
          for (const Node* user : input->users()) {
            if (IsFree(user) && is_large(user) && !NarrowsAnEffect(user))
              take(user);
          }
        } else if (!result_.is_mask[input]) {
          take(input);
        } else if (!std::exchange(borrowed_[input], true)) {
          stack.push_back(input);
        }
      }
      if (!is_large(node) && node->type().tuple() == nullptr) continue;
      for (const Node* user : node->users()) {
        // Of a shared mask, only what reduces it needs to come along.
        const bool reduces_mask =
            result_.is_mask[user] && HasKind(*user, OpKind::kReduction);
        if (IsFree(user) && !borrowed_[user] && (is_own || reduces_mask))
          take(user);
        if (is_own && IsUnusedNone(*user)) Claim(user, index);
      }
    }
  }

  // An expand or an unfold that only others use would have to be stored for
  // them.
  void ReleaseExpands(int index) {
    std::vector<const Node*>& nodes = result_.list[index].nodes;
    auto is_own = [&](const Node* node) {
      return result_.owner[node] == index;
    };
    std::vector<const Node*> last_first = nodes;
    std::ranges::sort(last_first, std::greater<>(),
                      [&](const Node* node) { return result_.position[node]; });
    for (const Node* node : last_first) {
      const bool overlaps = Has(*node, Trait::kBroadcasts) ||
                            context_.Numel(node) > facts_[node].stored;
      if (overlaps && std::ranges::none_of(node->users(), is_own))
        result_.owner[node] = Regions::kNone;
    }
    std::erase_if(nodes, std::not_fn(is_own));
  }

  // Claims the cheap nodes that lie on a path from the region back into it.
  void ClaimBetween(int index) {
    std::vector<const Node*> reached = result_.list[index].nodes;
    const size_t members = reached.size();
    NodeSet seen;
    for (size_t i = 0;
         i < reached.size() && seen.size() < kBetweenPerNode * (members + 16);
         ++i) {
      for (const Node* user : reached[i]->users()) {
        const bool is_cheap = user->schema() != nullptr &&
                              user->schema()->kind != OpKind::kMatmul &&
                              user->type().tensor() != nullptr &&
                              facts_[user].stored <= result_.list[index].floor;
        if (IsFree(user) && is_cheap && seen.insert(user).second)
          reached.push_back(user);
      }
    }
    reached.resize(members);
    while (!reached.empty()) {
      const Node* node = reached.back();
      reached.pop_back();
      for (const Node* input : node->inputs()) {
        if (seen.erase(input) == 0) continue;
        // An expand that others use too is copied, or it would have to be
        // stored.
        const bool is_shared_expand =
            context_.Numel(input) > result_.list[index].floor &&
            std::ranges::any_of(input->users(), [&](const Node* user) {
              return result_.owner[user] != index;
            });
        if (!is_shared_expand) Claim(input, index);
        reached.push_back(input);
      }
    }
  }

  // Products that are only added up, like the two gradients of a gated layer's
  // input, then need the room of one.
  void ClaimSums(int index) {
    const std::vector<const Node*>& nodes = result_.list[index].nodes;
    for (size_t i = 0; i < nodes.size(); ++i) {
      const Node* sum = SoleReader(nodes[i]);
      if (sum == nullptr || !IsFree(sum) || !Has(*sum, Trait::kAdds) ||
          sum->inputs().size() < 2 || sum->shape().empty())
        continue;
      std::vector<const Node*> views;
      auto is_own = [&](const Node* term) {
        if (term->type().tensor() == nullptr || term->shape() != sum->shape())
          return false;
        for (; IsFree(term) && IsReshape(*term); term = term->inputs()[0])
          views.push_back(term);
        return result_.owner[term] == index && SoleReader(term) == sum &&
               HasKind(*term, OpKind::kMatmul);
      };
      if (!std::ranges::all_of(sum->inputs(), is_own)) continue;
      for (const Node* view : views) Claim(view, index);
      Claim(sum, index);
    }
  }

  const Context& context_;
  Amplification facts_;
  NodeMap<bool> borrowed_;
  NodeMap<bool> is_shared_;
  Regions result_;
  bool convolves_ = false;
};

}  // namespace

Regions FindRegions(const Graph& graph, const Context& context) {
  return Finder(graph, context).Find();
}

}  // namespace autochunk
