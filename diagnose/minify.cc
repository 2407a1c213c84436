#include "diagnose/minify.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "diagnose/shrink.h"

namespace autochunk {
namespace {

// How many nodes before one are looked at for something to take its place.
constexpr size_t kBypassReach = 12;

// Nodes, outputs, and then elements: each step lowers this, so the search ends.
std::tuple<size_t, size_t, double> Weight(const Graph& graph) {
  size_t calls = 0;
  double elements = 0;
  for (const Node* node : graph.nodes()) {
    calls += node->op() == Op::kPlaceholder ? 1 : 2;
    elements += static_cast<double>(node->type().Numel({}).value_or(0));
  }
  return {calls, graph.results().size(), elements};
}

size_t Fingerprint(const Graph& graph) {
  std::string text;
  for (const Node* node : graph.nodes()) {
    absl::StrAppend(&text, node->name(), node->type().Brief(), node->target(),
                    Argument::List(node->args()).ToString());
  }
  return absl::Hash<std::string>()(text);
}

std::vector<Node*> Calls(const Graph& graph) {
  std::vector<Node*> calls = graph.nodes();
  std::erase_if(calls, [](const Node* node) {
    return node->op() == Op::kPlaceholder || node->op() == Op::kOutput;
  });
  return calls;
}

// Ancestors with the node's type, the farthest first.
std::vector<const Node*> StandIns(const Node* node) {
  std::vector<const Node*> near = {node};
  for (size_t i = 0; i < near.size() && near.size() < kBypassReach; ++i) {
    for (const Node* input : near[i]->inputs()) {
      if (std::ranges::count(near, input) == 0) near.push_back(input);
    }
  }
  std::erase_if(near, [&](const Node* other) {
    return other == node || other->type().tensor() == nullptr ||
           other->type().Brief() != node->type().Brief();
  });
  std::ranges::reverse(near);
  return near;
}

std::set<int64_t, std::greater<>> DimSizes(const Graph& graph) {
  std::set<int64_t, std::greater<>> sizes;
  for (const Node* node : graph.nodes()) {
    if (node->type().tensor() == nullptr) continue;
    for (const SymInt& size : node->shape()) {
      if (size.is_constant() && size.value() > 2) sizes.insert(size.value());
    }
  }
  return sizes;
}

class Minifier {
 public:
  Minifier(const Graph& graph,
           absl::FunctionRef<bool(const Graph&)> shows_fault,
           const MinifyOptions& options)
      : best_(graph.Clone()), shows_fault_(shows_fault), options_(options) {}

  // Whole outputs and sizes go first, since they make every later check quick.
  Graph Run() && {
    for (auto before = Weight(best_);; before = Weight(best_)) {
      DropOutputs();
      ShrinkSizes();
      RemoveRuns();
      Bypass();
      EndEarly();
      if (Weight(best_) == before) return std::move(best_);
    }
  }

 private:
  bool Stops() const { return options_.should_stop && options_.should_stop(); }

  // Success invalidates all pointers to nodes.
  bool Try(std::optional<Graph> candidate, absl::string_view how) {
    if (!candidate || Stops() || Weight(*candidate) >= Weight(best_) ||
        !tried_.insert(Fingerprint(*candidate)).second ||
        !shows_fault_(*candidate))
      return false;
    best_ = *std::move(candidate);
    if (options_.on_progress) options_.on_progress(best_, how);
    return true;
  }

  // Delta debugging: calls `remove` on runs of the items, from the end, and
  // halves their length once none of them can go.
  template <typename Items, typename Remove>
  void ForEachRun(const Items& items, const Remove& remove) {
    for (size_t length = std::bit_floor(items().size()); length > 0;
         length /= 2) {
      for (size_t end = items().size(); end > 0 && !Stops();
           end -= std::min(end, length)) {
        const std::vector<Node*> all = items();
        end = std::min(end, all.size());
        remove(all, end - std::min(end, length), end);
      }
    }
  }

  void DropOutputs() {
    Try(WithOutputs(best_, best_.output()->inputs()), "dropped dead code");
    ForEachRun([&] { return best_.output()->inputs(); },
               [&](std::vector<Node*> kept, ptrdiff_t begin, ptrdiff_t end) {
                 kept.erase(kept.begin() + begin, kept.begin() + end);
                 Try(WithOutputs(best_, kept), "dropped outputs");
               });
  }

  // A run at the end is a suffix, and one at the start a prefix.
  void RemoveRuns() {
    ForEachRun(
        [&] { return Calls(best_); },
        [&](const std::vector<Node*>& calls, size_t begin, size_t end) {
          const auto run = absl::MakeSpan(calls).subspan(begin, end - begin);
          if (!Try(Without(best_, run, /*keeps_operands=*/false),
                   "turned nodes into inputs"))
            Try(Without(best_, run, /*keeps_operands=*/true), "cut nodes out");
        });
  }

  // A large value that became an input or an output would no longer be
  // chunked, so the nodes within a region need the next two.
  void Bypass() {
    for (size_t left = Calls(best_).size(); left > 0 && !Stops(); --left) {
      const std::vector<Node*> calls = Calls(best_);
      left = std::min(left, calls.size());
      if (left == 0) return;
      for (const Node* earlier : StandIns(calls[left - 1])) {
        if (Try(Bypassing(best_, calls[left - 1], earlier), "bypassed nodes"))
          break;
      }
    }
  }

  void EndEarly() {
    for (const Node* node : Calls(best_)) {
      if (Stops() || Try(WithSumAsOutput(best_, node), "cut a suffix")) return;
    }
  }

  void ShrinkSizes() {
    for (bool shrunk = true; shrunk && !Stops();) {
      shrunk = std::ranges::any_of(DimSizes(best_), [&](int64_t size) {
        return Shrink(size, size / 16) || Shrink(size, size / 4) ||
               Shrink(size, (size + 1) / 2);
      });
    }
  }

  // A size may also be a factor of others, or be shifted by one.
  bool Shrink(int64_t from, int64_t to) {
    if (to < 2) return false;
    auto alone = [&](int64_t size) { return size == from ? to : size; };
    auto with_kin = [&](int64_t size) {
      if (size >= from && size % from == 0) return size / from * to;
      for (const int64_t shift : {-1, 1}) {
        if (size == from + shift) return to + shift;
      }
      return size;
    };
    const std::string how = absl::StrCat("shrank ", from, " to ", to);
    return Try(Resized(best_, alone), how) ||
           Try(Resized(best_, with_kin), how);
  }

  Graph best_;
  absl::FunctionRef<bool(const Graph&)> shows_fault_;
  const MinifyOptions& options_;
  absl::flat_hash_set<size_t> tried_;
};

}  // namespace

Graph Minify(const Graph& graph,
             absl::FunctionRef<bool(const Graph&)> shows_fault,
             const MinifyOptions& options) {
  return Minifier(graph, shows_fault, options).Run();
}

}  // namespace autochunk
