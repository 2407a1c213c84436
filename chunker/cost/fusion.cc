#include "chunker/cost/fusion.h"

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "chunker/cost/kernels.h"
#include "chunker/cost/spills.h"
#include "chunker/regions/large_values.h"
#include "chunker/regions/sensitivity.h"
#include "chunker/tiles/updates.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/views.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

const Subsystem kBufferReuse(Backend::kCompiledLoops, "buffer_reuse",
                             Subsystem::Kind::kSwitch,
                             "writes a chunk's large values over each other");
const Subsystem kDirectProducts(
    Backend::kCompiledLoops, "direct_products", Subsystem::Kind::kSwitch,
    "computes products and summaries straight into their result or "
    "accumulator");

// Time goes in rounds: a segment that only reads, calls, segments that only
// write buffers, and calls again. With a reduction beside a write, Inductor may
// go through a second buffer, and PyTorch 2.11 on the CPU gives wrong results.
constexpr int kRound = 4;
constexpr int kWriteStep = 2;
// Beside a kernel's tiles, a value this many times smaller needs no buffer.
constexpr int64_t kSmallShare = 8;

// For each node, the one whose storage it shares. A reshape that would have to
// copy a computed value has its own, so that the copy is a write like any
// other.
NodeMap<const Node*> FindBases(const Graph& body, const Sizes& sizes) {
  NodeMap<const Node*> bases(body);
  NodeMap<std::optional<Layout>> layouts(body);
  for (const Node* node : body.nodes()) {
    bases[node] = node;
    if (ViewBase(node) != node) {
      const Node* source = node->inputs()[0];
      if (layouts[source])
        layouts[node] = ViewLayout(*node, *layouts[source], sizes);
      const bool copies = IsReshape(*node) && layouts[source] && !layouts[node];
      if (!copies) bases[node] = bases[source];
    }
    if (bases[node] == node && node->op() == Op::kCallFunction &&
        node->type().tensor() != nullptr)
      layouts[node] =
          Layout::Contiguous(Evaluate(node->shape(), sizes).value());
  }
  return bases;
}

// Whether the node makes a small value from a large one: a reduction or a
// lookup.
bool Summarises(const Node& node, const Sizes& sizes) {
  if (HasKind(node, OpKind::kReduction) || Has(node, Trait::kRunsInKernel))
    return true;
  return HasKind(node, OpKind::kIndexing) && !node.inputs().empty() &&
         node.type().Numel(sizes) < node.inputs()[0]->type().Numel(sizes);
}

bool MayHavePaddedRows(const TensorType& type, const Target& target) {
  const int64_t alignment = target.ProfileOf(type).row_alignment;
  return type.rank() > 1 &&
         !(type.shape.back() * ItemSize(type.dtype)).ExactDiv(alignment);
}

// Whether the value is not a transposed view.
bool IsAsStored(const Node* node) {
  for (; ViewBase(node) != node; node = node->inputs()[0]) {
    if (IsRearrangement(*node)) return false;
  }
  return true;
}

// Whether a kernel would repeat a slow function for each element of a row. In
// half precision that is better than the rounding that storing it would add.
bool IsSlowAndBroadcast(const Node& node, const Sizes& sizes) {
  return IsSlowFunction(node) && ItemSize(node.tensor().dtype) > 2 &&
         std::ranges::any_of(node.users(), [&](const Node* user) {
           return user->type().Numel(sizes) > node.type().Numel(sizes);
         });
}

// Whether it is a table of indices that a kernel would make again for each
// head.
bool IsRepeatedTable(const Node& node, const Sizes& sizes) {
  if (!HasKind(node, OpKind::kPointwise) || node.tensor().dtype != DType::kI64)
    return false;
  const Node* reader = SoleReader(&node);
  return reader != nullptr && Has(*reader, Trait::kBroadcasts) &&
         reader->type().Numel(sizes) > node.type().Numel(sizes) &&
         std::ranges::any_of(reader->users(), [&](const Node* user) {
           return IndexOf(*user) == reader;
         });
}

// Whether each element is made with a lookup of its own, near by.
bool LooksUpEach(const Node& node, int depth = 0) {
  constexpr int kDeepest = 4;
  if (HasKind(node, OpKind::kIndexing))
    return IndexOf(node) != nullptr &&
           IndexOf(node)->tensor().numel() == node.tensor().numel();
  return depth < kDeepest &&
         (HasKind(node, OpKind::kPointwise) || HasKind(node, OpKind::kView)) &&
         std::ranges::any_of(
             node.inputs(),
             [&](const Node* input) {
               return input->type().tensor() != nullptr &&
                      input->tensor().numel() == node.tensor().numel() &&
                      LooksUpEach(*input, depth + 1);
             });
}

// Whether it is a library call that takes the padding out of a buffer that it
// reads. An update's copy is its result.
bool WantsDenseRows(const Node& node) {
  return IsLibraryCall(node) && !HasKind(node, OpKind::kMatmul) &&
         !Has(node, Trait::kUpdates) && !IsTiles(node);
}

double BytesCopiedToUnpad(const Node& node, const FusionPlan& plan,
                          const Context& context) {
  double most = 0;
  for (const Node* input : node.inputs()) {
    const std::optional<size_t> buffer = plan.buffer[ViewBase(input)];
    if (buffer && plan.is_padded[*buffer] &&
        MayHavePaddedRows(ViewBase(input)->tensor(), context.target))
      most = std::max(most, static_cast<double>(context.Bytes(input)));
  }
  return most;
}

// What a product copies of its operands and its result, because their rows are
// unaligned and they are in no buffer.
double BytesCopiedToAlign(const Node& node, const Loop& loop,
                          const FusionPlan& plan, const Context& context) {
  constexpr int64_t kNeededElements = 8;
  constexpr int64_t kLeastSizeToCopy = 128;
  if (!HasKind(node, OpKind::kMatmul) || !IsUnderstood(node) ||
      ItemSize(node.tensor().dtype) != 2 ||
      context.target.ProfileOf(node.tensor()).row_alignment == 1)
    return 0;
  const auto [bias, left, right] = OperandsOfProduct(node);
  for (const Node* operand : {left, right}) {
    for (const SymInt& size : absl::MakeSpan(operand->shape()).last(2)) {
      if (size.is_constant() && size.value() < kLeastSizeToCopy) return 0;
    }
  }
  double bytes = 0;
  for (const Node* matrix :
       std::initializer_list<const Node*>{left, right, &node}) {
    const Node* base = ViewBase(matrix);
    if (plan.buffer[base]) continue;
    if (base->op() == Op::kPlaceholder) {
      const std::vector<Node*> parameters = loop.body->inputs();
      base = ViewBase(loop.inputs[std::ranges::find(parameters, base) -
                                  parameters.begin() - Loop::kLeadingInputs]);
    }
    const TensorType& type = base->tensor();
    if (type.rank() < 2) continue;
    const SymInt& width =
        type.shape[type.rank() -
                   (type.strides && type.strides->back() != 1 ? 2 : 1)];
    // An accumulator is twice as wide.
    if (width.is_constant() && width.value() % kNeededElements != 0)
      bytes += static_cast<double>(context.Bytes(matrix)) *
               (matrix == &node ? 2 : 1);
  }
  return bytes;
}

// A tuple is held for as long as any of its elements.
int LastRead(const Node& node, const FusionPlan& plan) {
  int last = plan.last_read[&node];
  for (const Node* user : node.users()) {
    if (IsTupleElement(*user)) last = std::max(last, plan.last_read[user]);
  }
  return last;
}

double BytesInBuffers(const Node& node, const Context& context) {
  double bytes = 0;
  for (const Node* user : node.users())
    bytes +=
        IsStoredTiles(*user) ? static_cast<double>(context.Bytes(user)) : 0;
  return bytes;
}

// What a loop copies to skip rows: a chunk of each value that it cuts. With a
// kernel, launches set its pace, so it copies all at once of a value that has a
// single element in a row.
double BytesToSkipRows(const Loop& loop, const Context& context) {
  const auto rows =
      static_cast<double>(loop.extent.Evaluate(context.sizes).value());
  const bool has_kernel = std::ranges::any_of(
      loop.body->nodes(), [](const Node* node) { return IsTiles(*node); });
  auto copied = [&](const Node* part, int dim) {
    return has_kernel && part->tensor().numel() == part->shape()[dim]
               ? rows * static_cast<double>(ItemSize(part->tensor().dtype))
               : static_cast<double>(context.Bytes(part));
  };
  double bytes = rows * sizeof(int64_t);  // Their order.
  const std::vector<Node*> parameters = loop.body->inputs();
  for (size_t i = 0; i < loop.slices.size(); ++i) {
    if (const std::optional<int> dim = loop.slices[i])
      bytes += copied(parameters[Loop::kLeadingInputs + i], *dim);
  }
  for (size_t i = 0; i < loop.results.size(); ++i) {
    if (loop.results[i].merge == Merge::kConcat)
      bytes += copied(loop.values[i], loop.results[i].dim);
  }
  return bytes;
}

class FusionPlanner {
 public:
  FusionPlanner(const Loop& loop, const Context& context)
      : body_(*loop.body),
        sizes_(context.sizes),
        target_(context.target),
        reuses_buffers_(context.Allows(kBufferReuse)),
        nodes_(body_.nodes()),
        base_(FindBases(body_, sizes_)),
        ready_(body_, -1),
        is_stored_(body_) {
    plan_.time = NodeMap<std::optional<int>>(body_);
    plan_.last_read = NodeMap<int>(body_, -1);
    plan_.buffer = plan_.direct = NodeMap<std::optional<size_t>>(body_);
    for (const Node* node : nodes_) {
      if (IsStoredTiles(*node))
        stored_tiles_ = std::max(stored_tiles_, context.Numel(node));
    }
    for (size_t i = 0; i < loop.results.size(); ++i) {
      const std::vector<const Node*> values = DirectValues(loop, i);
      plan_.is_written.push_back(!values.empty() &&
                                 !plan_.direct[values.back()] &&
                                 context.Allows(kDirectProducts));
      if (!plan_.is_written.back()) continue;
      for (const Node* value : values) plan_.direct[value] = i;
    }
  }

  FusionPlan Plan() && {
    ScheduleCalls();
    ScheduleSegments();
    SeparateWrites();
    FindLastReads();
    AssignBuffers();
    ChoosePadding();
    return std::move(plan_);
  }

 private:
  bool IsAlias(const Node& node) const { return base_[&node] != &node; }

  // Everything runs as soon as it can, which makes the fewest segments.
  void ScheduleCalls() {
    const NodeMap<bool> needs_rounding = FindComparedInHalf();
    for (const Node* node : nodes_) {
      if (node->op() != Op::kCallFunction || node->type().size() != nullptr)
        continue;
      int& ready = ready_[node];
      for (const Node* input : node->inputs())
        ready = std::max(ready, ready_[input]);
      if (IsAlias(*node) || IsTupleElement(*node)) {
        if (!IsAlias(*node) && IsLibraryCall(*node->inputs()[0]))
          plan_.time[node] = ready;
      } else if (IsLibraryCall(*node)) {
        for (const Node* input : node->inputs())
          ready = std::max(ready, Store(base_[input]));
        plan_.time[node] = ready = std::max(ready, 0) | 1;
      } else {
        ready = (ready + kRound - 1) / kRound * kRound;
        if (IsPinned(*node) || needs_rounding[node] || IsWorthKeeping(*node) ||
            IsRepeatedTable(*node, sizes_))
          ready = Store(node);
      }
    }
  }

  // A kernel computes half-precision values in float32, so `x == amax(x)` holds
  // nowhere once the maximum has been stored, unless `x` has been too.
  NodeMap<bool> FindComparedInHalf() const {
    NodeMap<bool> compared(body_);
    for (const Node* node : nodes_) {
      if (!Has(*node, Trait::kCompares) || node->inputs().size() != 2) continue;
      const auto [picked, all] =
          std::ranges::minmax(node->inputs(), {}, [&](const Node* input) {
            return base_[input]->type().Numel(sizes_);
          });
      const TensorType* type = all->type().tensor();
      const bool is_constant = base_[picked]->schema() != nullptr &&
                               base_[picked]->schema()->Position("fill_value");
      compared[base_[all]] |= type != nullptr && IsFloat(type->dtype) &&
                              ItemSize(type->dtype) == 2 && !is_constant &&
                              picked->type().tensor() != nullptr &&
                              base_[picked]->type().Numel(sizes_) <
                                  base_[all]->type().Numel(sizes_);
    }
    return compared;
  }

  // Each reduction, and each write for a library call, is a pass that computes
  // its operand anew. A slow function of a product, such as a soft cap or a
  // looked-up bias, is better written over that product once, unless that would
  // round it.
  bool IsWorthKeeping(const Node& node) const {
    // Of a sum of such terms, only the last.
    auto adds_lookup = [](const Node* sum) {
      return sum != nullptr && Has(*sum, Trait::kAdds) &&
             sum->inputs().size() == 2 && LooksUpEach(*sum->inputs()[1]);
    };
    const bool is_slow =
        IsSlowFunction(node) ||
        (adds_lookup(&node) && !adds_lookup(SoleReader(&node)));
    if (!is_slow || ItemSize(node.tensor().dtype) == 2 ||
        !target_.ProfileOf(node.tensor()).has_slow_functions)
      return false;
    const Node* source = &node;
    while (!HasKind(*source, OpKind::kMatmul)) {
      if (source->inputs().empty() ||
          !(HasKind(*source, OpKind::kPointwise) || IsReshape(*source)))
        return false;
      source = source->inputs()[0];
      if (source->users().size() != 1) return false;
    }
    if (source->tensor().dtype != node.tensor().dtype ||
        source->tensor().numel() != node.tensor().numel())
      return false;
    return CountPasses(node) >= 2;
  }

  size_t CountPasses(const Node& value) const {
    NodeMap<bool> needs(body_);
    needs[&value] = true;
    absl::flat_hash_set<const Node*> passes;
    for (const Node* node : nodes_) {
      for (const Node* input : node->inputs()) {
        if (!needs[input]) continue;
        if (IsLibraryCall(*node)) {
          passes.insert(base_[input]);
        } else if (HasKind(*node, OpKind::kReduction)) {
          passes.insert(node);
        } else {
          needs[node] = true;
        }
      }
    }
    return passes.size();
  }

  // Returns the time at which the value is in memory.
  int Store(const Node* node) {
    if (ready_[node] >= 0 && !plan_.time[node] &&
        node->type().Numel(sizes_) < stored_tiles_ / kSmallShare) {
      // One segment returns all of these, which is less work for the host.
      plan_.time[node] = ready_[node];
    } else if (ready_[node] >= 0 && !plan_.time[node]) {
      plan_.time[node] = ready_[node] + kWriteStep;
      stored_.push_back(node);
      is_stored_[node] = true;
    }
    return plan_.time[node].value_or(ready_[node]);
  }

  void ScheduleSegments() {
    NodeMap<bool> is_result(body_);
    for (const Node* result : body_.output()->inputs())
      is_result[base_[result]] = true;
    for (const Node* node : nodes_) {
      // A summary is kept, since its operand may be overwritten.
      const bool is_summary = Summarises(*node, sizes_)
                                  ? node->type().tensor() != nullptr
                                  : IsTupleElement(*node) && !IsAlias(*node);
      if (ready_[node] >= 0 && !plan_.time[node] &&
          (is_summary || is_result[node] ||
           IsSlowAndBroadcast(*node, sizes_))) {
        plan_.time[node] =
            ready_[node] + (ReadsStoredValue(*node) ? kWriteStep + 1 : 0);
      }
    }
  }

  // A bias's gradient sums a value that is stored anyway. A library call reads
  // that, where the segment would compute it a second time.
  bool ReadsStoredValue(const Node& node) const {
    return HasKind(node, OpKind::kReduction) && node.users().size() == 1 &&
           node.users()[0] == body_.output() &&
           plan_.time[base_[node.inputs()[0]]] == ready_[&node] + kWriteStep;
  }

  // For each write, the place from the end of the first write that may share a
  // kernel with it. 0 for all else.
  NodeMap<ptrdiff_t> KernelsOfWrites() const {
    NodeMap<ptrdiff_t> kernels(body_);
    std::map<std::pair<int, std::string>, ptrdiff_t> first;
    ptrdiff_t place = std::ssize(stored_);
    for (const Node* node : stored_) {
      const ptrdiff_t shared =
          first.try_emplace({*plan_.time[node], ToString(node->shape())}, place)
              .first->second;
      kernels[node] =
          target_.ProfileOf(node->tensor()).fuses_writes ? shared : place;
      --place;
    }
    return kernels;
  }

  // Renumbers the times so that each kernel of writes is a segment by itself.
  // The last goes first, since it tends to read the most and so frees a buffer
  // for the others.
  void SeparateWrites() {
    std::map<std::pair<int, ptrdiff_t>, std::vector<const Node*>> steps;
    const NodeMap<ptrdiff_t> kernels = KernelsOfWrites();
    for (const Node* node : nodes_) {
      if (plan_.time[node])
        steps[{*plan_.time[node], kernels[node]}].push_back(node);
    }
    for (const auto& [step, nodes] : steps) {
      const int time = plan_.end_time + (plan_.end_time + step.first) % 2;
      for (const Node* node : nodes) plan_.time[node] = time;
      plan_.end_time = time + 1;
      plan_.due.resize(plan_.end_time);
      plan_.due[time] = nodes;
    }
  }

  void FindLastReads() {
    for (int time = 0; time < plan_.end_time; ++time) {
      NodeMap<bool> seen(body_);
      for (const Node* node : plan_.due[time]) {
        WalkSegment(plan_, node, time, seen, [&](const Node* computed) {
          for (const Node* input : computed->inputs())
            plan_.last_read[input] = time;
        });
      }
    }
    for (const Node* result : body_.output()->inputs())
      plan_.last_read[base_[result]] = plan_.end_time;
  }

  void AssignBuffers() {
    std::vector<const Node*> holders;  // What each buffer holds now.
    for (int time = 0; time < plan_.end_time; ++time) {
      for (const Node* node : plan_.due[time]) {
        const bool is_product =
            HasKind(*node, OpKind::kMatmul) && !plan_.direct[node];
        if (const Node* old = UpdatedTiles(*node); old && reuses_buffers_) {
          plan_.buffer[node] = plan_.buffer[old];
          holders[plan_.buffer[old].value()] = node;
          continue;
        }
        if (!is_product && !is_stored_[node] && !IsStoredTiles(*node)) continue;
        if (!is_product && IsConvolved(*node)) continue;
        const auto free = std::ranges::find_if(holders, [&](const Node* held) {
          return reuses_buffers_ && CanReplace(*held, *node, time);
        });
        const size_t index = free - holders.begin();
        if (free == holders.end()) {
          plan_.buffers.push_back(node);
          holders.emplace_back();
        }
        holders[index] = node;
        plan_.buffer[node] = index;
      }
    }
  }

  // Products need aligned rows. Other writers gain less from them than it costs
  // a library to take the padding out again.
  void ChoosePadding() {
    std::vector<bool> is_copied(plan_.buffers.size());
    std::vector<bool> is_multiplied(plan_.buffers.size());
    for (const Node* node : nodes_) {
      const bool is_product = HasKind(*node, OpKind::kMatmul);
      if (is_product && plan_.buffer[node])
        is_multiplied[*plan_.buffer[node]] = true;
      for (const Node* input : node->inputs()) {
        const std::optional<size_t> buffer = plan_.buffer[base_[input]];
        if (buffer && is_product) is_multiplied[*buffer] = true;
        if (buffer && WantsDenseRows(*node)) is_copied[*buffer] = true;
      }
    }
    for (size_t i = 0; i < plan_.buffers.size(); ++i)
      plan_.is_padded.push_back(is_multiplied[i] || !is_copied[i]);
  }

  bool CanReplace(const Node& held, const Node& node, int time) const {
    if (plan_.last_read[&held] > time || plan_.time[&held] == time)
      return false;
    const TensorType& a = held.tensor();
    const TensorType& b = node.tensor();
    if (a.dtype != b.dtype || a.numel() != b.numel() || a.rank() == 0 ||
        b.rank() == 0 || a.shape.back() != b.shape.back()) {
      return false;
    }
    return plan_.last_read[&held] < time ||
           (time % 2 == 0 && std::ranges::all_of(
                                 plan_.due[time],
                                 [&](const Node* written) {
                                   return !is_stored_[written] ||
                                          IsElementwise(held, *written, time);
                                 }));
  }

  // Whether each element of `node` reads `held` only at its own position, apart
  // from summaries, which finish first. Only then does overwriting save
  // memory: otherwise the compiler goes through a copy.
  bool IsElementwise(const Node& held, const Node& node, int time) const {
    std::map<const Node*, std::optional<Layout>> layouts;
    layouts[&held] = Layout::Contiguous(Evaluate(held.shape(), sizes_).value());
    bool aligned = true;
    NodeMap<bool> seen(body_);
    WalkSegment(plan_, &node, time, seen, [&](const Node* computed) {
      std::optional<Layout>& own = layouts[computed];
      for (const Node* input : computed->inputs()) {
        const std::optional<Layout>& theirs = layouts[input];
        if (!aligned || !theirs || Summarises(*computed, sizes_)) continue;
        if (IsAlias(*computed)) {
          own = ViewLayout(*computed, *theirs, sizes_);
          aligned &= own.has_value();
        } else {
          aligned &= HasKind(*computed, OpKind::kPointwise) &&
                     input->shape() == computed->shape() &&
                     (!own || own->strides == theirs->strides ||
                      (own->is_contiguous() && theirs->is_contiguous()));
          own = theirs;
        }
      }
    });
    return aligned && (!layouts[&node] || layouts[&node]->is_contiguous());
  }

  const Graph& body_;
  const Sizes& sizes_;
  const Target& target_;
  bool reuses_buffers_;
  std::vector<Node*> nodes_;
  NodeMap<const Node*> base_;
  NodeMap<int>
      ready_;  // The earliest time; -1 for inputs, sizes and their views.
  std::vector<const Node*> stored_;  // Fusible, but read by a library call.
  NodeMap<bool> is_stored_;
  int64_t stored_tiles_ = 0;  // The elements of the largest.
  FusionPlan plan_;
};

}  // namespace

bool IsFusible(const Node& node) {
  if (node.schema() == nullptr)
    return node.tags().pointwise || Has(node, Trait::kDrawsInKernel);
  return node.schema()->kind == OpKind::kPointwise ||
         node.schema()->kind == OpKind::kIndexing;
}

bool IsLibraryCall(const Node& node) {
  if (node.op() != Op::kCallFunction || IsFusible(node) ||
      Has(node, Trait::kRunsInKernel))
    return false;
  return node.schema() == nullptr || node.schema()->kind >= OpKind::kMatmul;
}

bool IsConvolved(const Node& node) {
  return node.type().tensor() != nullptr && IsFusible(node) &&
         node.tensor().rank() > 2 &&
         std::ranges::any_of(node.users(), [](const Node* user) {
           return Has(*user, Trait::kConvolves);
         });
}

bool IsSegmentInput(const FusionPlan& plan, const Node* node, int time) {
  return node->op() == Op::kPlaceholder ||
         plan.time[node].value_or(time) < time;
}

void WalkSegment(const FusionPlan& plan, const Node* root, int time,
                 NodeMap<bool>& seen,
                 absl::FunctionRef<void(const Node*)> visit) {
  WalkInputs(
      root,
      [&](const Node* node) {
        return !IsSegmentInput(plan, node, time) &&
               !std::exchange(seen[node], true);
      },
      visit);
}

std::vector<const Node*> DirectValues(const Loop& loop, size_t index) {
  std::vector<const Node*> products = loop.DirectProducts(index);
  const LoopResult& result = loop.results[index];
  const Node* value = loop.values[index];
  // A slice that lies in one piece can be seen in any shape.
  if (!products.empty() || result.merge != Merge::kConcat ||
      Product(absl::MakeSpan(value->shape()).first(result.dim)) != 1)
    return products;
  bool is_read = value->users().size() != 1 || loop.uses_as_result[value] != 1;
  while (IsReshape(*value)) {
    value = value->inputs()[0];
    is_read |= value->users().size() != 1;
  }
  const bool is_summary = IsTupleElement(*value) &&
                          IsTiles(*value->inputs()[0]) &&
                          !IsStoredTiles(*value);
  const bool is_bare_product = HasKind(*value, OpKind::kMatmul) &&
                               OperandsOfProduct(*value).bias == nullptr;
  // A product that is also read stays in a buffer, whose rows are aligned.
  if (is_summary || (is_bare_product && !is_read)) return {value};
  return {};
}

FusionPlan PlanFusion(const Loop& loop, const Context& context) {
  return FusionPlanner(loop, context).Plan();
}

double BytesCopiedForRows(const Node& node, const Loop& loop,
                          const FusionPlan& plan, const Context& context) {
  if (HasKind(node, OpKind::kMatmul))
    return BytesCopiedToAlign(node, loop, plan, context);
  return WantsDenseRows(node) ? BytesCopiedToUnpad(node, plan, context) : 0;
}

double WorkspaceBytes(const Loop& loop, const FusionPlan& plan,
                      const Context& context) {
  auto bytes = [&](const Node* node) {
    return static_cast<double>(context.Bytes(node));
  };
  double total = 0;
  for (const Node* buffer : plan.buffers) total += bytes(buffer);
  if (loop.needed != nullptr) total += BytesToSkipRows(loop, context);
  const NodeMap<bool> spills = Spills(*loop.body, context.target);
  double copied = 0;  // The most that one library call copies of its operands.
  std::vector<double> held(plan.end_time + 1);  // Outside buffers, by time.
  for (const Node* node : loop.body->nodes()) {
    copied = std::max(copied, BytesCopiedForRows(*node, loop, plan, context));
    if (const std::optional<size_t> result = plan.direct[node]) {
      const TensorType& type = node->tensor();
      if (loop.results[*result].merge == Merge::kSum &&
          !loop.results[*result].is_native && ItemSize(type.dtype) == 2 &&
          !context.target.ProfileOf(type).widens_products) {
        const auto [bias, left, right] = OperandsOfProduct(*node);
        copied = std::max(copied, 2 * (bytes(left) + bytes(right)));
      }
      continue;
    }
    if (IsLibraryCall(*node) && !HasKind(*node, OpKind::kMatmul)) {
      copied = std::max(copied, KernelWorkspace(*node, context, IsAsStored));
    }
    // A chunk of an inner factor is copied when its dims are merged again.
    const bool gathers_input =
        IsReshape(*node) && node->inputs()[0]->op() == Op::kPlaceholder;
    if (gathers_input || (spills[node] && !plan.time[node])) {
      total += bytes(node);
    } else if (plan.time[node] && !plan.buffer[node] &&
               !IsTupleElement(*node)) {
      const int first = *plan.time[node];
      for (int time = first; time <= std::max(first, LastRead(*node, plan));
           ++time)
        held[time] += bytes(node) - BytesInBuffers(*node, context);
    }
  }
  return total + std::ranges::max(held) + copied;
}

}  // namespace autochunk
