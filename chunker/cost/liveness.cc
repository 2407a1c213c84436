#include "chunker/cost/liveness.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "chunker/cost/fusion.h"
#include "chunker/cost/spills.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A compiler's temporaries are its own business, so leave them some room.
constexpr double kFusedWorkspaceMargin = 1.03;

class Walk {
 public:
  Walk(const Graph& graph, const Context& context, Chunks chunks)
      : graph_(graph),
        context_(context),
        chunks_(chunks),
        nodes_(graph.nodes()),
        layouts_(graph),
        allocates_(graph),
        last_(graph),
        position_(graph) {}

  // For a loop body: how its inputs lie in memory, and what needs no storage.
  void SetLayout(const Node* input, Layout layout) {
    layouts_[input] = std::move(layout);
  }
  void SetFree(const Node* node) { free_.push_back(node); }

  MemoryProfile Run() && {
    FindAllocations();
    FindLastUses();
    MemoryProfile profile{NodeMap<double>(graph_), NodeMap<double>(graph_)};
    std::vector<std::vector<double>> freed(nodes_.size());
    double live = 0;
    for (int position = 0; position < std::ssize(nodes_); ++position) {
      const Node* node = nodes_[position];
      const size_t before = profile.allocations.size();
      if (allocates_[node]) Allocate(node, profile.allocations);
      for (size_t i = before; i < profile.allocations.size(); ++i) {
        live += profile.allocations[i].bytes;
        freed[profile.allocations[i].last].push_back(
            profile.allocations[i].bytes);
      }
      double during = live + (IsLoop(*node) ? Workspace(*node) : 0);
      // A fused kernel writes over an operand of its own size that it uses up.
      if (IsFused() && allocates_[node] && IsFusible(*node) &&
          last_[node] > position &&
          std::ranges::count(freed[position],
                             profile.allocations.back().bytes) > 0) {
        during -= profile.allocations.back().bytes;
      }
      for (const double bytes : freed[position]) live -= bytes;
      profile.during[node] = during;
      profile.after[node] = live;
      if (during > profile.peak) {
        profile.peak = during;
        profile.peak_position = position;
      }
    }
    return profile;
  }

 private:
  bool IsFused() const { return context_.target.fuses; }

  std::optional<Layout> LayoutOf(const Node* node) const {
    if (layouts_[node] || node->type().tensor() == nullptr)
      return layouts_[node];
    if (node->op() != Op::kCallFunction)
      return Layout::Declared(node->tensor(), context_.sizes);
    std::optional<std::vector<int64_t>> shape =
        Evaluate(node->shape(), context_.sizes);
    return shape ? std::optional(Layout::Contiguous(*std::move(shape)))
                 : std::nullopt;
  }

  void FindAllocations() {
    const NodeMap<bool> stored =
        IsFused() ? StoredDespiteFusion(graph_, context_.target)
                  : NodeMap<bool>();
    for (const Node* node : nodes_) {
      if (node->op() <= Op::kGetAttr ||
          node->type().leading_tensor() == nullptr)
        continue;
      if (!HasKind(*node, OpKind::kView) || node->inputs().empty()) {
        allocates_[node] = !IsInPlace(*node) &&
                           !(IsFused() && IsFusible(*node) && !stored[node]);
      } else if (IsUnderstood(*node) && ViewBase(node) != node) {
        const std::optional<Layout> base = LayoutOf(node->inputs()[0]);
        if (base) layouts_[node] = ViewLayout(*node, *base, context_.sizes);
        allocates_[node] = base && !layouts_[node] &&
                           (IsReshape(*node) || Has(*node, Trait::kMayCopy)) &&
                           (!IsFused() || stored[node]);
      }
    }
    for (const Node* node : free_) allocates_[node] = false;
  }

  // A value is read for as long as a view of it, or a value that is computed
  // from it on the fly, is.
  void FindLastUses() {
    for (int position = static_cast<int>(nodes_.size()) - 1; position >= 0;
         --position) {
      const Node* node = nodes_[position];
      last_[node] = position_[node] = position;
      for (const Node* user : node->users()) {
        const bool extends = !allocates_[user] &&
                             user->type().leading_tensor() != nullptr &&
                             std::ranges::count(free_, user) == 0 &&
                             !(allocates_[node] && IsTupleElement(*user)) &&
                             (!IsInPlace(*user) || user->inputs()[0] == node);
        last_[node] =
            std::max(last_[node], extends ? last_[user] : position_[user]);
      }
    }
  }

  void Allocate(const Node* node,
                std::vector<MemoryProfile::Allocation>& allocations) const {
    auto bytes = [&](const Type& type) {
      return static_cast<double>(type.Bytes(context_.sizes).value_or(0));
    };
    const std::vector<Type>* elements = node->type().tuple();
    if (elements == nullptr) {
      allocations.push_back(
          {node, bytes(node->type()), position_[node], last_[node]});
      return;
    }
    const size_t first = allocations.size();
    for (const Type& element : *elements)
      allocations.push_back(
          {node, bytes(element), position_[node], last_[node]});
    for (const Node* user : node->users()) {
      if (!IsTupleElement(*user)) continue;
      const int64_t count = std::ssize(*elements);
      MemoryProfile::Allocation& own =
          allocations[first + (user->arg("index").integer() + count) % count];
      own.node = user;
      own.last = std::max(own.last, last_[user]);
    }
  }

  double Workspace(const Node& node) const {
    const Loop loop = Loop::Of(node).value();
    const int64_t extent = loop.extent.Evaluate(context_.sizes).value_or(1);
    int64_t size =
        std::min(extent, loop.chunk_size.Evaluate(context_.sizes).value_or(1));
    if (chunks_ != Chunks::kAsGiven)
      size = chunks_ == Chunks::kOneStep ? 1 : extent;
    const Sizes sizes = loop.SizesOfChunk(context_.sizes, 0, size);
    if (IsFused()) {
      const Sizes whole = loop.SizesOfChunk(sizes, 0, extent);
      return kFusedWorkspaceMargin *
             WorkspaceBytes(loop, PlanFusion(loop, context_.At(whole)),
                            context_.At(sizes));
    }
    const Context inner = context_.At(sizes);
    Walk body(*loop.body, inner, Chunks::kAsGiven);
    const std::vector<Node*> parameters = loop.body->inputs();
    for (size_t i = 0; i < loop.inputs.size(); ++i) {
      const std::optional<int> dim = loop.slices[i];
      if (const std::optional<Layout> layout = LayoutOf(loop.inputs[i])) {
        body.SetLayout(parameters[Loop::kLeadingInputs + i],
                       dim ? layout->Narrowed(*dim, 0, size) : *layout);
      }
    }
    for (size_t i = 0; i < loop.results.size(); ++i) {
      if (const Node* product = loop.DirectProduct(i)) body.SetFree(product);
    }
    return std::move(body).Run().peak;
  }

  const Graph& graph_;
  const Context& context_;
  Chunks chunks_;
  std::vector<Node*> nodes_;
  NodeMap<std::optional<Layout>>
      layouts_;  // Of views; the rest are contiguous.
  NodeMap<bool> allocates_;
  NodeMap<int> last_;
  NodeMap<int> position_;
  std::vector<const Node*> free_;
};

}  // namespace

std::vector<MemoryProfile::Allocation> MemoryProfile::LiveAtPeak() const {
  std::vector<Allocation> live = allocations;
  std::erase_if(live, [&](const Allocation& a) {
    return a.first > peak_position || a.last < peak_position;
  });
  std::ranges::stable_sort(live, std::greater<>(), &Allocation::bytes);
  return live;
}

NodeMap<bool> StoredDespiteFusion(const Graph& graph, const Target& target) {
  NodeMap<bool> stored = Spills(graph, target);
  for (const Node* node : Reversed(graph)) {
    // PyTorch's partitioner saves an embedding for backward rather than repeat
    // it.
    stored[node] |= Has(*node, Trait::kEmbeds) && node->users().size() > 1;
    const bool reads_memory = node->op() == Op::kOutput ||
                              IsLibraryCall(*node) ||
                              (HasKind(*node, OpKind::kView) && stored[node]);
    if (!reads_memory) continue;
    for (const Node* input : node->inputs()) stored[input] = true;
  }
  return stored;
}

MemoryProfile ProfileMemory(const Graph& graph, const Context& context,
                            Chunks chunks) {
  return Walk(graph, context, chunks).Run();
}

}  // namespace autochunk
