#include "chunker/regions.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// An operand that is itself this many times what it was made from is part of
// the same problem, as the [B,T,U,H] sum is in front of a transducer's head.
constexpr int64_t kChainedAmplification = 16;
// A value this many times smaller than the seed is not worth keeping in chunks.
constexpr int64_t kNegligibleInRegion = 128;
// Nor is a region this many times smaller than the largest worth a look.
constexpr int64_t kNegligibleInGraph = 256;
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
        nodes_(graph.nodes()),
        facts_(graph),
        borrowed_(graph),
        result_{{},
                NodeMap<int>(graph, Regions::kNone),
                NodeMap<int>(graph),
                NodeMap<bool>(graph),
                {}} {
    for (int i = 0; i < std::ssize(nodes_); ++i) {
      result_.position[nodes_[i]] = i;
      Measure(nodes_[i]);
    }
  }

  Regions Find() && {
    for (const Node* seed : Seeds()) {
      if (!facts_[seed].has_rule) {
        result_.opaque.push_back(seed);
      } else if (IsFree(seed) && !borrowed_[seed]) {
        Grow(seed);
      }
    }
    for (int index = 0; index < std::ssize(result_.list); ++index) {
      ReleaseExpands(index);
      ClaimBetween(index);
      std::ranges::sort(result_.list[index].nodes, {}, [&](const Node* node) {
        return result_.position[node];
      });
    }
    return std::move(result_);
  }

 private:
  struct Facts {
    bool has_rule = false;
    bool is_amplifier = false;
    int64_t stored = 0;  // Elements in its storage; an expand adds none.
    int64_t origin = 0;  // Elements in the largest value that it was made from.
    int64_t floor = 0;   // For an amplifier; see Region.
    // It scatters a few values into a constant, as the gradient of a top-k
    // does. That starts a region only if none has reached it.
    bool is_sparse = false;
    // For logits that are no larger than their weight, and for what follows
    // from them at their size: the elements of that weight.
    int64_t weight = 0;
    bool is_weight = false;  // Such a weight or its gradient, which stay whole.
  };

  void Measure(const Node* node) {
    Facts& facts = facts_[node];
    // An element of a tuple is as opaque as the op that made the tuple.
    facts.has_rule =
        context_.HasRule(node) &&
        (!IsTupleElement(*node) || facts_[node->inputs()[0]].has_rule);
    const int64_t numel = context_.Numel(node);
    int64_t largest = 0;
    bool is_mask = facts.has_rule && !HasKind(*node, OpKind::kMatmul);
    for (const Node* input : node->inputs()) {
      const Facts& operand = facts_[input];
      largest = std::max(largest, operand.stored);
      facts.origin = std::max(facts.origin, operand.origin);
      const bool chained =
          operand.stored / kChainedAmplification >= operand.origin;
      facts.floor =
          std::max(facts.floor, chained ? operand.origin : operand.stored);
      is_mask &= result_.is_mask[input];
    }
    const TensorType* tensor = node->type().leading_tensor();
    result_.is_mask[node] =
        facts.has_rule ? is_mask : tensor == nullptr || !IsFloat(tensor->dtype);
    const bool is_view =
        HasKind(*node, OpKind::kView) && ViewBase(node) != node;
    facts.stored = is_view ? std::min(numel, largest) : numel;
    facts.is_amplifier = node->op() == Op::kCallFunction &&
                         !HasKind(*node, OpKind::kView) && !IsLoop(*node) &&
                         numel > largest;
    // A constant is none, even one whose sizes are inputs.
    const bool is_lookup =
        HasKind(*node, OpKind::kIndexing) && largest > 0 && facts.is_amplifier;
    const bool narrows = HasKind(*node, OpKind::kMatmul) && numel < largest / 2;
    // What follows an embedding is the model itself, however small the table.
    const bool is_still_amplified =
        numel / kChainedAmplification >= facts.origin &&
        !node->Is("aten.embedding");
    const bool starts_afresh =
        !facts.has_rule || ((is_lookup || narrows) && !is_still_amplified);
    facts.origin = starts_afresh ? numel : std::min(numel, facts.origin);
    MeasureAgainstWeight(node);
    MeasureScatter(node);
  }

  void MeasureScatter(const Node* node) {
    Facts& facts = facts_[node];
    const bool scatters = node->Is("aten.scatter.src") ||
                          node->Is("aten.scatter.value") ||
                          node->Is("aten.scatter_add");
    if (!scatters || !facts.has_rule || facts.is_amplifier ||
        !ViewBase(node->arg("self").node())->Is("aten.full"))
      return;
    const int64_t scattered = context_.Numel(node->arg("index").node());
    facts.is_sparse =
        scattered > 0 && facts.stored / kChainedAmplification >= scattered;
    if (facts.is_sparse) facts.floor = scattered;
  }

  // With fewer tokens than hidden units, logits are smaller than the head's
  // weight. That exists anyway, so they amplify the other factor all the same.
  void MeasureAgainstWeight(const Node* node) {
    Facts& facts = facts_[node];
    const bool is_product = facts.has_rule && HasKind(*node, OpKind::kMatmul);
    for (const Node* input : node->inputs()) {
      const Facts& operand = facts_[input];
      if (operand.weight == 0 || !facts.has_rule) continue;
      if (is_product && facts.stored == operand.weight) {
        facts.is_weight = true;
        facts.is_amplifier = false;
        facts.origin = facts.stored;
        return;
      }
      if (facts.stored > operand.stored / 2) facts.weight = operand.weight;
    }
    if (!is_product || facts.is_amplifier || facts.weight != 0) return;
    const size_t last = node->schema()->Position("beta") ? 2 : 1;
    const auto [small, weight] = std::ranges::minmax(
        {node->arg(last - 1).node(), node->arg(last).node()}, {},
        [&](const Node* factor) { return facts_[factor].stored; });
    const int64_t rows = facts_[small].stored;
    if (rows == 0 || facts.stored / kChainedAmplification < rows ||
        facts_[weight].origin < facts_[weight].stored)
      return;
    facts_[ViewBase(weight)].is_weight = facts.is_amplifier = true;
    facts_[ViewBase(weight)].is_amplifier = false;
    facts.weight = facts_[weight].stored;
    facts.floor = facts.origin = rows;
  }

  bool Exceeds(const Node* node, int64_t size) const {
    return facts_[node].stored > size && !facts_[ViewBase(node)].is_weight;
  }

  std::vector<const Node*> Seeds() const {
    std::vector<const Node*> seeds;
    int64_t largest = 0;
    for (const Node* node : nodes_) {
      // A constant comes along with whatever uses it.
      const bool is_constant =
          facts_[node].has_rule &&
          !std::ranges::any_of(node->inputs(), [&](const Node* input) {
            return facts_[input].stored > 0;
          });
      if (!(facts_[node].is_amplifier || facts_[node].is_sparse) ||
          facts_[node].stored < 2 || is_constant)
        continue;
      seeds.push_back(node);
      largest = std::max(largest, facts_[node].stored);
    }
    std::erase_if(seeds, [&](const Node* node) {
      return facts_[node].stored < largest / kNegligibleInGraph;
    });
    std::ranges::stable_sort(seeds, {}, [&](const Node* node) {
      return std::tuple(facts_[node].is_sparse, result_.is_mask[node],
                        -facts_[node].stored, !HasKind(*node, OpKind::kMatmul));
    });
    return seeds;
  }

  bool IsFree(const Node* node) const {
    return facts_[node].has_rule && result_.owner[node] == Regions::kNone;
  }

  void Claim(const Node* node, int index) {
    result_.owner[node] = index;
    result_.list[index].nodes.push_back(node);
  }

  // A teacher's logits may be made from larger operands than the student's, so
  // the floor is the highest of all amplifiers of about the seed's size.
  int64_t FloorAround(const Node* seed) const {
    const int64_t about = std::max(facts_[seed].floor, facts_[seed].stored / 2);
    int64_t floor = facts_[seed].stored / kNegligibleInRegion;
    std::vector<const Node*> stack = {seed};
    NodeSet seen = {seed};
    while (!stack.empty()) {
      const Node* node = stack.back();
      stack.pop_back();
      if (facts_[node].is_amplifier || node == seed)
        floor = std::max(floor, facts_[node].floor);
      for (const std::vector<Node*>* neighbours :
           {&node->inputs(), &node->users()}) {
        for (const Node* next : *neighbours) {
          const bool shared_mask =
              result_.is_mask[next] && !result_.is_mask[seed];
          if (IsFree(next) && !shared_mask && Exceeds(next, about) &&
              seen.insert(next).second)
            stack.push_back(next);
        }
      }
    }
    return std::min(floor, facts_[seed].stored - 1);
  }

  // Dropout's mask: it is smaller than the random numbers that it is made of,
  // which can go once it exists.
  bool NarrowsAnEffect(const Node* node) const {
    return node->tensor().dtype == DType::kBool &&
           std::ranges::any_of(node->inputs(), [&](const Node* input) {
             // They may have been given the strides of what they are for.
             while (!input->inputs().empty() &&
                    (HasKind(*input, OpKind::kView) || input->Is("aten.clone")))
               input = input->inputs()[0];
             return context_.HasEffects(input) &&
                    facts_[input].stored >= facts_[node].stored;
           });
  }

  void Grow(const Node* seed) {
    const int index = static_cast<int>(result_.list.size());
    const int64_t floor = FloorAround(seed);
    result_.list.push_back({{}, seed, floor});
    auto is_large = [&](const Node* node) { return Exceeds(node, floor); };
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

  // An expand that only others use would have to be stored for them.
  void ReleaseExpands(int index) {
    std::erase_if(result_.list[index].nodes, [&](const Node* node) {
      if (!node->Is("aten.expand") ||
          std::ranges::any_of(node->users(), [&](const Node* user) {
            return result_.owner[user] == index;
          }))
        return false;
      result_.owner[node] = Regions::kNone;
      return true;
    });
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

  const Context& context_;
  std::vector<Node*> nodes_;
  NodeMap<Facts> facts_;
  NodeMap<bool> borrowed_;
  Regions result_;
};

}  // namespace

Regions FindRegions(const Graph& graph, const Context& context) {
  return Finder(graph, context).Find();
}

}  // namespace autochunk
