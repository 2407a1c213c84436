#include "chunker/cost/liveness.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "chunker/cost/fusion.h"
#include "chunker/cost/kernels.h"
#include "chunker/cost/partitioner.h"
#include "chunker/cost/resident.h"
#include "chunker/cost/spills.h"
#include "chunker/support/onnx_runtime.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

// A compiler's temporaries are its own business, so leave them some room.
constexpr double kFusedWorkspaceMargin = 1.03;
// How far apart, in stored values, two results of one kernel may stand.
constexpr int kMostStepsWithinKernel = 8;
constexpr size_t kMostReadsOfKernel = 8;

// Inductor makes a comparison of a scatter of one number to each row of a
// constant, as in the gradient of a cross-entropy.
bool IsOneHot(const Node& node) {
  if (!Has(node, Trait::kScatters) || !IsUnderstood(node) ||
      !node.arg(3).is_number() || !Has(*node.inputs()[0], Trait::kFills))
    return false;
  Shape rows = node.shape();
  if (rows.empty()) return false;
  const int rank = node.tensor().rank();
  rows[(node.arg("dim").integer() + rank) % rank] = 1;
  return node.arg("index").tensor()->shape == rows;
}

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
        position_(graph),
        shares_kernel_(graph) {}

  // For a loop body: how its inputs lie in memory, and what needs no storage.
  void SetLayout(const Node* input, Layout layout) {
    layouts_[input] = std::move(layout);
  }
  void SetFree(const Node* node) { free_.push_back(node); }

  // For a schedule: no kernel spans this node.
  void SetTurn(const Node* turn) { turn_ = turn; }

  MemoryProfile Run() && {
    FindAllocations();
    FindLastUses();
    if (IsFused()) JoinKernels();
    MemoryProfile profile{NodeMap<double>(graph_), NodeMap<double>(graph_)};
    std::vector<std::vector<size_t>> freed(nodes_.size());
    double live = 0;
    for (int position = 0; position < std::ssize(nodes_); ++position) {
      const Node* node = nodes_[position];
      const size_t before = profile.allocations.size();
      if (allocates_[node]) Allocate(node, profile.allocations);
      for (size_t i = before; i < profile.allocations.size(); ++i) {
        live += profile.allocations[i].bytes;
        freed[profile.allocations[i].last].push_back(i);
      }
      double during =
          live + (IsLoop(*node) ? Workspace(*node)
                                : KernelWorkspace(*node, context_,
                                                  [&](const Node* input) {
                                                    return IsDense(input);
                                                  }));
      const double staged = IsFused() && allocates_[node] && IsFusible(*node)
                                ? BytesBeforeLayout(*node, allocates_, context_)
                                : 0;
      during += staged;
      if (IsFused() && allocates_[node] && last_[node] > position &&
          staged == 0 &&
          OverwritesOperand(*node, profile.allocations, freed[position]))
        during -= profile.allocations.back().bytes;
      for (const size_t index : freed[position])
        live -= profile.allocations[index].bytes;
      profile.during[node] = during;
      profile.after[node] = live;
      if (during > profile.peak || position == 0) {
        profile.peak = during;
        profile.peak_position = position;
        profile.peak_node = node;
      }
      profile.turn_position = position;
      profile.held = during;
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

  bool IsDense(const Node* node) const {
    const std::optional<Layout> layout = LayoutOf(node);
    return !layout || layout->is_contiguous();
  }

  void FindAllocations() {
    if (context_.target.is_onnx_runtime) {
      const NodeMap<OrtStorage> storage = OrtStorages(graph_);
      for (const Node* node : nodes_)
        allocates_[node] = storage[node] <= OrtStorage::kOverOperand;
      return;
    }
    const NodeMap<bool> stored =
        IsFused() ? StoredDespiteFusion(graph_, context_.target)
                  : NodeMap<bool>();
    for (const Node* node : nodes_) {
      if (node->op() <= Op::kGetAttr ||
          node->type().leading_tensor() == nullptr)
        continue;
      if (!HasKind(*node, OpKind::kView) || node->inputs().empty()) {
        allocates_[node] =
            !IsInPlace(*node) &&
            !(IsFused() && (IsFusible(*node) || IsOneHot(*node)) &&
              !stored[node]);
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

  // Inductor makes one kernel of values of one size that read the same operand,
  // if they are near each other. That runs where the last one stands, and so
  // what reads the earlier ones has to wait. This is typical of a backward that
  // computes an activation again for a weight's gradient.
  void JoinKernels() {
    NodeMap<std::vector<const Node*>> reads(
        graph_);  // In memory, and as large.
    NodeMap<const Node*> last_reader(graph_);
    NodeMap<int> step(graph_);
    std::vector<std::pair<const Node*, const Node*>> joined;
    int steps = 0;
    for (const Node* node : nodes_) {
      steps += allocates_[node] ? 1 : 0;
      if (node == turn_) steps += kMostStepsWithinKernel;
      step[node] = steps;
      if (node->type().tensor() == nullptr) continue;
      std::vector<const Node*>& own = reads[node];
      if (IsFusible(*node) || ViewBase(node) != node) {
        for (const Node* input : node->inputs()) {
          if (context_.Numel(input) != context_.Numel(node)) continue;
          for (const Node* read : reads[input]) {
            if (own.size() < kMostReadsOfKernel &&
                std::ranges::count(own, read) == 0)
              own.push_back(read);
          }
        }
      }
      if (!allocates_[node]) continue;
      for (const Node* read : own) {
        const Node* earlier = std::exchange(last_reader[read], node);
        if (earlier == nullptr ||
            step[node] - step[earlier] > kMostStepsWithinKernel ||
            IsBehindCall(earlier, node))
          continue;
        shares_kernel_[node] = true;
        joined.emplace_back(earlier, node);
      }
      own = {node};
    }
    NodeMap<int> runs_at(position_);
    for (auto pair = joined.rbegin(); pair != joined.rend(); ++pair) {
      const auto [earlier, later] = *pair;
      runs_at[earlier] = std::max(runs_at[earlier], runs_at[later]);
      last_[earlier] = std::max(last_[earlier], runs_at[earlier]);
    }
  }

  // Whether a library call between the two needs `earlier`, and `later` needs
  // it.
  bool IsBehindCall(const Node* earlier, const Node* later) const {
    absl::flat_hash_set<std::pair<const Node*, bool>> seen;
    for (std::vector<std::pair<const Node*, bool>> pending = {{later, false}};
         !pending.empty();) {
      const auto [node, has_passed_call] = pending.back();
      pending.pop_back();
      if (node == earlier && has_passed_call) return true;
      for (const Node* input : node->inputs()) {
        const std::pair next(input, has_passed_call || IsLibraryCall(*node));
        if (position_[input] >= position_[earlier] && seen.insert(next).second)
          pending.emplace_back(next);
      }
    }
    return false;
  }

  // A fused kernel with one result writes it over an operand of its size that
  // it uses up, unless that is one of a library call's several results. Over a
  // saved value it does so only at times, which cannot be relied on.
  bool OverwritesOperand(
      const Node& node,
      const std::vector<MemoryProfile::Allocation>& allocations,
      const std::vector<size_t>& freed) const {
    // A lookup reads other elements than it writes.
    const bool looks_up =
        HasKind(node, OpKind::kIndexing) && !Has(node, Trait::kPutsSlice);
    return ((IsFusible(node) && !looks_up) || Has(node, Trait::kUpdates)) &&
           !shares_kernel_[&node] &&
           std::ranges::any_of(freed, [&](size_t index) {
             const MemoryProfile::Allocation& old = allocations[index];
             const bool is_saved = turn_ != nullptr &&
                                   old.first < position_[turn_] &&
                                   position_[turn_] < old.last;
             return old.bytes == allocations.back().bytes &&
                    !IsTupleElement(*old.node) && !is_saved;
           });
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
    const bool has_all =
        !context_.target.is_onnx_runtime || OrtComputesAllElements(*node);
    for (const Type& element : *elements)
      allocations.push_back(
          {node, has_all ? bytes(element) : 0, position_[node], last_[node]});
    for (const Node* user : node->users()) {
      if (!IsTupleElement(*user)) continue;
      const int64_t count = std::ssize(*elements);
      MemoryProfile::Allocation& own =
          allocations[first + (user->arg("index").integer() + count) % count];
      own.node = user;
      own.bytes = bytes(user->type());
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
    if (!context_.target.is_onnx_runtime) {
      for (size_t i = 0; i < loop.results.size(); ++i) {
        if (const Node* product = loop.DirectProduct(i)) body.SetFree(product);
      }
      return std::move(body).Run().peak;
    }
    // Slices are copies, and so is the putting together of each result.
    auto copies = static_cast<double>(context_.Bytes(&node));
    for (size_t i = 0; i < loop.inputs.size(); ++i) {
      if (loop.slices[i])
        copies += static_cast<double>(
            inner.Bytes(parameters[Loop::kLeadingInputs + i]));
    }
    return copies + std::move(body).Run().peak;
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
  NodeMap<bool> shares_kernel_;
  std::vector<const Node*> free_;
  const Node* turn_ = nullptr;
};

}  // namespace

std::vector<MemoryProfile::Allocation> MemoryProfile::LiveAt(
    int position) const {
  std::vector<Allocation> live = allocations;
  std::erase_if(live, [&](const Allocation& a) {
    return a.first > position || a.last < position;
  });
  std::ranges::stable_sort(live, std::greater<>(), &Allocation::bytes);
  return live;
}

NodeMap<bool> StoredDespiteFusion(const Graph& graph, const Target& target) {
  NodeMap<bool> stored = Spills(graph, target);
  for (const Node* node : Reversed(graph)) {
    // Inductor stores a lookup that several ops read.
    stored[node] |= Has(*node, Trait::kEmbeds) && node->users().size() > 1;
    // An update's operands are computed within its kernels.
    const bool reads_memory =
        node->op() == Op::kOutput ||
        (IsLibraryCall(*node) && !Has(*node, Trait::kUpdates)) ||
        (HasKind(*node, OpKind::kView) && stored[node]);
    if (!reads_memory) continue;
    for (const Node* input : node->inputs()) stored[input] = true;
  }
  StoreLongSums(graph, stored);
  return stored;
}

MemoryProfile ProfileMemory(const Graph& graph, const Context& context,
                            Chunks chunks) {
  MemoryProfile profile =
      ProfileMemory(graph, DependingOnTangents(graph), context, chunks);
  if (context.target.is_onnx_runtime) {
    const double live = std::exchange(
        profile.peak, ResidentInOnnxRuntime(graph, context.sizes));
    profile.waste = std::max(profile.peak - live, 0.0);
  }
  return profile;
}

MemoryProfile ProfileMemory(const Graph& graph, NodeMap<bool> is_gradient,
                            const Context& context, Chunks chunks) {
  if (!context.target.fuses || !is_gradient[graph.output()])
    return Walk(graph, context, chunks).Run();
  const JointGraph joint(graph, std::move(is_gradient));
  return ProfileMemory(joint, KeptByPartitioner(joint, context), context,
                       chunks);
}

MemoryProfile ProfileMemory(const JointGraph& joint, const NodeMap<Keep>& keep,
                            const Context& context, Chunks chunks) {
  Schedule schedule = joint.Split(keep);
  Walk walk(schedule.graph, context, chunks);
  walk.SetTurn(schedule.turn);
  MemoryProfile profile = std::move(walk).Run();
  // From here on, all is said of the joint graph's nodes.
  const Graph& graph = joint.graph();
  const NodeMap<double> during =
      std::exchange(profile.during, NodeMap(graph, 0.0));
  const NodeMap<double> after =
      std::exchange(profile.after, NodeMap(graph, -1.0));
  for (const Node* step : schedule.graph.nodes()) {
    const Node* occasion = schedule.occasion[step];
    profile.after[occasion] = std::max(after[step], 0.0);
    if (step == schedule.turn) continue;
    profile.during[occasion] = std::max(profile.during[occasion], during[step]);
    const Node* origin = schedule.origin[step];
    if (Iterates(*origin) && !joint.IsForward(origin))
      profile.during[origin] = during[step];
  }
  double live = 0;
  for (const Node* node : graph.nodes()) {
    // A node that has no time of its own changes nothing.
    if (profile.after[node] < 0) profile.after[node] = live;
    live = profile.after[node];
  }
  for (MemoryProfile::Allocation& allocation : profile.allocations)
    allocation.node = schedule.origin[allocation.node];
  profile.peak_node = schedule.origin[profile.peak_node];
  profile.turn_position = schedule.turn->id();
  profile.held = during[schedule.turn];
  profile.saved = std::move(schedule.saved);
  profile.recomputed = std::move(schedule.recomputed);
  return profile;
}

}  // namespace autochunk
