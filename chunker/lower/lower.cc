#include "chunker/lower/lower.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/bytes.h"
#include "chunker/cost/fusion.h"
#include "chunker/lower/pad_rows.h"
#include "graph/builder.h"
#include "graph/device.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

const Subsystem kPadding(
    Backend::kCompiledLoops, "padding", Subsystem::Kind::kConfig,
    "rows are not padded, nor products split, for alignment");
const Subsystem kSegments(Backend::kCompiledLoops, "segments",
                          Subsystem::Kind::kCounted,
                          "compiles the ops between two library calls");

// Shorter rows, in units of the alignment, would grow too much by padding.
constexpr int64_t kLeastPaddedRow = 16;

// The same value, in another order in memory.
Node* WithChannelsLast(Builder& builder, Node* x) {
  const int rank = x->tensor().rank();
  if (rank != 4 && rank != 5) return x;
  return builder.Call("aten.clone.default", {x},
                      {{"memory_format",
                        Argument::Expr(rank == 4 ? "torch.channels_last"
                                                 : "torch.channels_last_3d")}});
}

class Lowerer {
 public:
  Lowerer(const Loop& loop, const DeviceProfile& device, const Context& context)
      : loop_(loop),
        body_(*loop.body),
        inputs_(body_.inputs()),
        context_(context),
        row_alignment_(device.row_alignment > 1 && context.Allows(kPadding)
                           ? device.row_alignment
                           : 1),
        plan_(PlanFusion(loop, context)),
        builder_(program_),
        values_(body_) {}

  Graph Lower() && {
    for (const Node* input : inputs_)
      values_[input] = program_.Add(input->spec());
    const Arguments results = body_.results();
    for (size_t i = 0; i < results.size(); ++i) {
      destinations_.push_back(
          plan_.is_written[i]
              ? program_.AddInput("destination", results[i].node()->type())
              : nullptr);
    }
    for (size_t i = 0; i < plan_.buffers.size(); ++i) {
      const TensorType& type = plan_.buffers[i]->tensor();
      buffers_.push_back(
          AddBuffer(type, plan_.is_padded[i] ? Alignment(type) : 1));
    }
    for (int time = 0; time < plan_.end_time; ++time) {
      const std::vector<const Node*>& due = plan_.due[time];
      if (time % 2 == 1) {
        for (const Node* node : due) AddCall(*node);
      } else if (!due.empty()) {
        AddSegment(due, time);
      }
    }
    Arguments returned;
    for (size_t i = 0; i < results.size(); ++i)
      returned.push_back(plan_.is_written[i] ? Argument()
                                             : Value(results[i].node()));
    program_.AddOutput(std::move(returned));
    return std::move(program_);
  }

 private:
  int64_t Alignment(const TensorType& type) const {
    return std::max<int64_t>(row_alignment_ / ItemSize(type.dtype), 1);
  }

  // Rows of a symbolic length are only placed apart, by whoever allocates them.
  Node* AddBuffer(const TensorType& type, int64_t alignment) {
    Shape shape = type.shape;
    if (!shape.empty() && shape.back().is_constant() &&
        shape.back().value() >= kLeastPaddedRow * alignment)
      shape.back() = CeilDiv(shape.back().value(), alignment) * alignment;
    return builder_.Add({.target = "autochunk.buffer",
                         .args = {builder_.SizeList(shape), type.dtype,
                                  DeviceArgument(type.device), alignment},
                         .type = type.With(shape)});
  }

  // A value that is in memory, or a view of one.
  Node* Value(const Node* root) {
    absl::flat_hash_set<const Node*> entered;
    WalkInputs(
        root,
        [&](const Node* node) {
          return values_[node] == nullptr && entered.insert(node).second;
        },
        [&](const Node* node) {
          values_[node] = node->op() == Op::kGetAttr
                              ? CopyAttribute(*node, program_)
                              : program_.Add(node->MapInputs(values_));
        });
    return values_[root];
  }

  void AddCall(const Node& node) {
    if (IsStoredTiles(node)) return;
    NodeSpec call = node.MapSlots(
        [&](const Argument& slot) { return Argument(Value(slot.node())); });
    const std::optional<size_t> result = plan_.direct[&node];
    if (HasKind(node, OpKind::kMatmul)) {
      const auto [bias, left, right] = OperandsOfProduct(node);
      call.target = "autochunk.product";
      call.args = {result ? InResult(node) : InBuffer(node), Value(left),
                   Value(right), Alignment(node.tensor())};
      call.kwargs.clear();
      if (bias != nullptr) {
        auto scalar = [&](const char* name) {
          return node.arg(name).MapSlots([&](const Argument& slot) {
            return Argument(Value(slot.node()));
          });
        };
        call.kwargs = {{"bias", Value(bias)},
                       {"beta", scalar("beta")},
                       {"alpha", scalar("alpha")}};
      } else if (result && loop_.results[*result].merge == Merge::kSum) {
        // With a beta of 0, the first chunk ignores what the accumulator holds.
        const SymInt& offset = *inputs_[0]->type().size();
        call.kwargs = {
            {"bias", call.args[0]},
            {"beta", builder_.Size(SymInt::Call("Min", {offset, 1}))}};
      }
    } else if (IsTiles(node)) {
      AddPlacesOfResults(node, call.kwargs);
    } else if (plan_.buffer[&node]) {
      call.target = "aten.scatter_.src";
    }
    values_[&node] = program_.Add(std::move(call));
  }

  void AddPlacesOfResults(const Node& node, Keywords& keywords) {
    const Tiles tiles = Tiles::Of(node).value();
    Arguments into(tiles.identities.size());
    for (const Node* user : node.users()) {
      if (IsStoredTiles(*user)) {
        keywords.emplace_back("out", values_[user] = InBuffer(*user));
      } else if (plan_.direct[user]) {
        into[user->arg("index").integer() - (tiles.stores ? 1 : 0)] =
            InResult(*user);
      }
    }
    keywords.emplace_back("into", Argument::List(std::move(into)));
  }

  Node* InResult(const Node& node) {
    return builder_.Reshape(destinations_[plan_.direct[&node].value()],
                            node.shape());
  }
  Node* BufferOf(const Node& node) {
    return buffers_[plan_.buffer[&node].value()];
  }
  Node* InBuffer(const Node& node) {
    Node* buffer = BufferOf(node);
    if (const int rank = buffer->tensor().rank(); rank > 0)
      buffer = builder_.Narrow(buffer, rank - 1, 0, node.shape().back());
    return builder_.Reshape(buffer, node.shape());
  }

  void AddSegment(std::vector<const Node*> due, int time) {
    std::ranges::stable_partition(
        due, [&](const Node* node) { return plan_.buffer[node].has_value(); });
    std::vector<const Node*> computed;
    NodeMap<bool> seen(body_);
    for (const Node* root : due)
      WalkSegment(plan_, root, time, seen,
                  [&](const Node* node) { computed.push_back(node); });

    // A buffer is passed once, whatever it is read and written as.
    Graph segment;
    Arguments passed;
    absl::flat_hash_map<const Node*, Node*> parameters;
    auto pass = [&](Node* value) {
      Node*& parameter = parameters[value];
      if (parameter == nullptr) {
        parameter = segment.AddInput(value->name(), value->type());
        passed.emplace_back(value);
      }
      return parameter;
    };
    for (const Node* input : inputs_) {
      if (input->type().size() != nullptr &&
          input->type().size()->AsSymbol() != nullptr)
        pass(values_[input]);
    }
    std::vector<std::pair<const Node*, Node*>> read;
    for (const Node* node : computed) {
      for (const Node* input : node->inputs()) {
        if (IsSegmentInput(plan_, input, time))
          read.emplace_back(input, pass(plan_.buffer[input] ? BufferOf(*input)
                                                            : Value(input)));
      }
    }
    Arguments writes;
    for (const Node* node : due) {
      if (plan_.buffer[node]) writes.emplace_back(pass(BufferOf(*node))->id());
    }

    ComputeSegment(segment, read, computed, due);
    std::vector<Type> types;
    for (const Node* node : due) {
      if (!plan_.buffer[node]) types.push_back(node->type());
    }

    Node* attribute = program_.Add(
        {Op::kGetAttr,
         program_.AddSubgraph("segment",
                              std::make_shared<Graph>(std::move(segment)))});
    Node* call = program_.Add(
        {.target = "autochunk.fused",
         .args = {attribute, Argument::List(std::move(passed))},
         .kwargs = {{"writes", Argument::List(std::move(writes))},
                    {"compiled", context_.Allows(kSegments, due[0])}},
         .type = Type::Tuple(std::move(types))});
    size_t next = 0;
    for (const Node* node : due)
      values_[node] =
          plan_.buffer[node] ? InBuffer(*node) : builder_.Element(call, next++);
  }

  // Adds the nodes to a segment that has its inputs.
  void ComputeSegment(Graph& segment,
                      const std::vector<std::pair<const Node*, Node*>>& read,
                      const std::vector<const Node*>& computed,
                      const std::vector<const Node*>& due) {
    Builder builder(segment);
    RowPadder padder(segment, context_.rules);
    NodeMap<Node*> copies(body_);
    for (auto [node, parameter] : read) {
      if (copies[node] != nullptr) continue;
      if (plan_.buffer[node] && node->tensor().rank() > 0)
        parameter = builder.Reshape(
            padder.Unpadded(parameter, node->shape().back()), node->shape());
      copies[node] = parameter;
    }
    for (const Node* node : computed)
      copies[node] = segment.Add(node->MapInputs(copies));
    Arguments results;
    for (const Node* node : due) {
      Node* result = copies[node];
      if (plan_.buffer[node] && node->tensor().rank() > 0) {
        const Shape& shape = BufferOf(*node)->shape();
        result = builder.Reshape(padder.Padded(result, shape.back()), shape);
      }
      results.emplace_back(
          IsConvolved(*node) ? WithChannelsLast(builder, result) : result);
    }
    segment.AddOutput(std::move(results));
    padder.PadReductions();
    segment.EliminateDeadCode();
  }

  const Loop& loop_;
  const Graph& body_;
  std::vector<Node*> inputs_;
  const Context& context_;
  int64_t row_alignment_;
  FusionPlan plan_;
  Graph program_;
  Builder builder_;
  NodeMap<Node*> values_;
  std::vector<Node*> destinations_;  // By result.
  std::vector<Node*> buffers_;
};

}  // namespace

std::vector<Program> LowerLoops(const Graph& graph, const Context& context) {
  std::vector<Program> programs;
  for (const Node* node : graph.nodes()) {
    if (!IsLoop(*node)) continue;
    const Loop loop = Loop::Of(*node).value();
    const Sizes whole = loop.SizesOfChunk(
        context.sizes, 0, loop.extent.Evaluate(context.sizes).value());
    Context inner = context.At(whole);
    inner.switchboard = context.switchboard;
    programs.push_back(
        {node, Lowerer(loop, context.target.ProfileOf(node->tensor()), inner)
                   .Lower()});
  }
  return programs;
}

}  // namespace autochunk
