#include "chunker/report/remarks.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "chunker/cost/fusion.h"
#include "chunker/masks/masks.h"
#include "chunker/prepare/drop_outputs.h"
#include "chunker/report/memory_summary.h"
#include "chunker/report/words.h"
#include "graph/attention.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "graph/traits.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// A value this many times smaller than the largest is not worth a remark.
constexpr int64_t kNegligible = 64;
constexpr size_t kMaxNotes = 3;

constexpr absl::string_view kIsCollective =
    " is a collective, which runs once, on the whole value";
constexpr absl::string_view kCollectiveHelp =
    "keep the head and the loss on one rank's shard, or replicate the head";

constexpr absl::string_view kNoRuleHelp =
    "spell that op in simpler ones, or give it a rule if it is your own";

bool IsCollective(const Node& node) {
  const std::string& target =
      (IsTupleElement(node) ? *node.inputs()[0] : node).target();
  return std::ranges::any_of(
      std::array{"_c10d_functional", "c10d_functional", "c10d.", "_dtensor."},
      [&](const char* prefix) { return absl::StartsWith(target, prefix); });
}

// Such as dropout's random numbers, which a compiler draws where they are used.
bool IsNeverStored(const Node& node, const Context& context) {
  return context.target.fuses && IsFusible(node) &&
         std::ranges::none_of(node.users(), [](const Node* user) {
           return user->op() == Op::kOutput || IsLibraryCall(*user);
         });
}

Remark NotChunked(const Node* node, const Context& context, std::string code,
                  absl::string_view why) {
  return {std::move(code),
          absl::StrCat("was not chunked", why.empty() ? "" : ": ", why),
          DescribeValue(node, context)};
}

Remark Refused(const Node* seed, const std::vector<Refusal>& refusals,
               const Context& context) {
  Remark remark = NotChunked(seed, context, refusals[0].code, "");
  std::set<std::string> said;
  for (const Refusal& refusal : refusals) {
    if (said.size() < kMaxNotes && said.insert(refusal.reason).second)
      remark.notes.push_back({refusal.node->location(), refusal.reason});
  }
  if (remark.code == "mutation")
    remark.help = "write to a copy, or before or after all uses of this value";
  if (remark.code == "needs-whole-axis" || remark.code == "conflicting-cuts")
    remark.help =
        "apply that op before the value grows or after it is reduced, or give "
        "the value a dim that the op treats as a batch";
  return remark;
}

std::string HelpOnReturned(const Analysis& analysis, size_t position,
                           const Options& options) {
  const std::vector<Node*> inputs = analysis.graph.inputs();
  // AOTAutograd names the inputs so only in training.
  if (std::ranges::none_of(inputs, &Node::is_tangent) && !inputs.empty() &&
      absl::StartsWith(inputs[0]->name(), "primals_"))
    return "this is a forward graph, which also returns what it saves for "
           "backward; use the joint graph";
  const auto outputs = std::ranges::count_if(
      analysis.graph.output()->inputs(), [&](const Node* result) {
        return !analysis.is_gradient[result] &&
               result->type().tensor() != nullptr;
      });
  if (outputs == 1) return "";
  return absl::StrCat(
      "if nothing needs it, pass --drop-output ",
      NamesOfOutputs(analysis.graph, options.output_names)[position]);
}

std::string WhyMaskIsWhole(const AttentionCall& call, const Context& context) {
  const char* why =
      "it is not made element by element from small values, or it is small, or "
      "needs a gradient";
  if (call.has_dropout) why = "it has dropout";
  if (!context.target.surveys_masks)
    why =
        "only torch.compile can run it in pieces, and not with CUDA graphs or "
        "cpp_wrapper";
  return absl::StrCat("attention reads its mask whole, since ", why);
}

// A large value that something outside the region needs whole.
std::optional<Remark> Pinned(const Analysis& analysis, int index,
                             const Options& options, const Context& context) {
  auto outside_user = [&](const Node* result) -> const Node* {
    if (std::ranges::count(result->users(), Op::kOutput, &Node::op) > 0)
      return analysis.graph.output();
    return *std::ranges::find_if(result->users(), [&](const Node* node) {
      return analysis.regions.owner[node] != index;
    });
  };
  const Node* pinned = nullptr;
  const Region& region = analysis.regions.list[index];
  for (const Node* result : analysis.excerpts[index].results) {
    // A gradient that is returned, or is a weight's, exists whatever its size.
    const bool is_due = analysis.is_gradient[result] &&
                        (outside_user(result)->op() == Op::kOutput ||
                         HasKind(*result, OpKind::kMatmul));
    if (!is_due &&
        context.Numel(result) >
            (pinned == nullptr ? region.floor : context.Numel(pinned)))
      pinned = result;
  }
  if (pinned == nullptr) return std::nullopt;
  const Node* user = outside_user(pinned);
  Remark remark{"needed-whole", "must exist whole",
                DescribeValue(pinned, context)};
  if (user->op() == Op::kOutput) {
    const Arguments results = analysis.graph.results();
    remark.code = "returned";
    const size_t position =
        std::ranges::find(results, pinned, &Argument::node) - results.begin();
    remark.message =
        absl::StrCat("must exist whole, because it is output ", position);
    if (!context.target.is_onnx_runtime)
      remark.help = HelpOnReturned(analysis, position, options);
  } else if (const std::optional<AttentionCall> call = AsAttention(*user);
             call && call->mask == pinned) {
    remark.code = "no-rule";
    remark.notes.push_back({user->location(), WhyMaskIsWhole(*call, context)});
  } else if (context.HasRule(user)) {
    remark.notes.push_back(
        {user->location(),
         absl::StrCat("`", user->name(), "` reads it in another region")});
  } else if (IsCollective(*user)) {
    remark.code = "collective";
    remark.notes.push_back(
        {user->location(), absl::StrCat(user->target(), kIsCollective)});
    remark.help = std::string(kCollectiveHelp);
  } else {
    remark.code = "no-rule";
    remark.notes.push_back(
        {user->location(),
         absl::StrCat(user->target(), " reads it, and has no rule")});
    remark.help = std::string(kNoRuleHelp);
  }
  return remark;
}

Remark LeftAlone(const Analysis& analysis, int index,
                 const Candidates& candidates, absl::string_view why_not,
                 const Context& context) {
  const Node* seed = analysis.regions.list[index].seed;
  if (const std::optional<Refusal>& refusal = analysis.excerpts[index].refusal)
    return Refused(seed, {*refusal}, context);
  if (const Node* writer = analysis.ordering.disturbed_by[index]) {
    return Refused(
        seed,
        {{"mutation", writer,
          absl::StrCat(
              writer->target(),
              IsBarrier(*writer)
                  ? " stands in its midst, and nothing may move across that"
                  : " may write to memory that it is computed from, or "
                    "shares")}},
        context);
  }
  if (!candidates.refusals.empty() &&
      std::ranges::count(candidates.ways, false, &Way::is_split) == 1)
    return Refused(seed, candidates.refusals, context);
  return NotChunked(seed, context, "not-worth-it", why_not);
}

// Queries, and keys that are repeated for each head, are a layer's ordinary
// activations.
bool FeedsAttention(const Analysis& analysis, int index) {
  const Region& region = analysis.regions.list[index];
  return std::ranges::any_of(
      analysis.excerpts[index].results, [&](const Node* result) {
        return result->type().tensor() != nullptr &&
               result->tensor().numel() == region.seed->tensor().numel() &&
               std::ranges::any_of(result->users(), [&](const Node* user) {
                 const std::optional<AttentionCall> call = AsAttention(*user);
                 return call && call->mask != result;
               });
      });
}

bool IsSurvey(const Node& node) {
  return (IsTupleElement(node) ? *node.inputs()[0] : node).target() ==
         kSurveyTarget;
}

// What a mask is made from is small, whatever it is made from in turn.
bool FeedsSurvey(const Analysis& analysis, int index) {
  return std::ranges::any_of(
      analysis.excerpts[index].results, [](const Node* result) {
        return std::ranges::any_of(
            result->users(), [](const Node* user) { return IsSurvey(*user); });
      });
}

// Their words differ in the names of nodes. Without a line to go by, they must
// not.
bool SayTheSame(const Remark& a, const Remark& b) {
  return a.code == b.code && AreAlike(a.value, b.value) &&
         (a.value.location != nullptr || a.message == b.message) &&
         std::ranges::equal(a.notes, b.notes, [](const Note& x, const Note& y) {
           return AreAlike(x.location, y.location);
         });
}

// One of each kind, the largest first, but none that is negligible beside the
// largest region.
std::vector<Remark> KindsOfRemarks(std::vector<Remark> remarks,
                                   const Analysis& analysis,
                                   const Context& context) {
  int64_t largest = 0;
  for (const Region& region : analysis.regions.list)
    largest = std::max(largest, context.Bytes(region.seed));
  std::erase_if(remarks, [&](const Remark& remark) {
    return remark.value.bytes < largest / kNegligible;
  });
  std::ranges::stable_sort(remarks, std::greater<>(), [](const Remark& remark) {
    return remark.value.bytes;
  });
  std::vector<Remark> kinds;
  for (auto& [remark, count] : Tally(remarks, SayTheSame)) {
    remark.count = count;
    kinds.push_back(std::move(remark));
  }
  return kinds;
}

std::vector<Remark> RemarksOnWholeValues(
    const Analysis& analysis, const std::vector<Candidates>& candidates,
    const std::vector<Choice>& choices, absl::string_view why_not,
    const Options& options, const Context& context) {
  std::vector<Remark> remarks;
  for (int index = 0; index < std::ssize(candidates); ++index) {
    if (FeedsAttention(analysis, index) || FeedsSurvey(analysis, index))
      continue;
    std::optional<Remark> pinned = Pinned(analysis, index, options, context);
    // One that is far smaller is not why the region stays whole.
    if (pinned && (choices[index].way != 0 ||
                   pinned->value.bytes * 8 >=
                       context.Bytes(analysis.regions.list[index].seed))) {
      if (choices[index].way != 0)
        pinned->message = "is computed in chunks, but then " + pinned->message;
      remarks.push_back(*std::move(pinned));
    } else if (choices[index].way == 0) {
      remarks.push_back(
          LeftAlone(analysis, index, candidates[index], why_not, context));
    }
  }
  for (const Node* node : analysis.regions.opaque) {
    if (IsNeverStored(*node, context) || IsSurvey(*node)) continue;
    const bool is_collective = IsCollective(*node);
    remarks.push_back(NotChunked(
        node, context, is_collective ? "collective" : "no-rule",
        absl::StrCat(node->target(),
                     is_collective ? kIsCollective : " has no rule")));
    remarks.back().help =
        std::string(is_collective ? kCollectiveHelp : kNoRuleHelp);
  }
  return KindsOfRemarks(std::move(remarks), analysis, context);
}

// Such as the labels or the losses of the rows that a mask has selected.
bool IsNarrow(const Node& node, const std::map<std::string, Node*>& sources,
              const Context& context) {
  constexpr int64_t kMostInRow = 8;
  const Shape& shape = node.shape();
  return shape[0].AsSymbol() != nullptr &&
         !sources.contains(*shape[0].AsSymbol()) &&
         Product(absl::MakeSpan(shape).subspan(1))
                 .Evaluate(context.sizes)
                 .value_or(kMostInRow + 1) <= kMostInRow;
}

std::optional<Remark> RemarkOnUnknownSizes(const Graph& graph,
                                           const Context& context) {
  const std::map<std::string, Node*> sources = SymbolSources(graph);
  std::set<std::string> symbols;
  const Node* example = nullptr;
  for (const Node* node : graph.nodes()) {
    if (node->type().tensor() == nullptr || node->type().Bytes(context.sizes) ||
        IsNarrow(*node, sources, context))
      continue;
    node->type().CollectSymbols(symbols);
    if (example == nullptr || (HasKind(*node, OpKind::kMatmul) &&
                               !HasKind(*example, OpKind::kMatmul)))
      example = node;
  }
  std::erase_if(symbols, [&](const std::string& symbol) {
    return context.sizes.contains(symbol);
  });
  if (symbols.empty()) return std::nullopt;
  Remark remark{"unknown-size",
                absl::StrCat("values whose size depends on ",
                             absl::StrJoin(symbols, ", "),
                             " were neither counted nor chunked")};
  remark.notes.push_back(
      {example->location(),
       absl::StrCat("`", example->name(), "` is ", example->type().Brief())});
  remark.help = absl::StrCat("give typical sizes: --size ",
                             absl::StrJoin(symbols, "=N --size "), "=N");
  return remark;
}

// If an op that we know reads a value whose type the graph does not give. An
// ONNX op that reads one is not known either, so there any reader counts.
std::optional<Remark> RemarkOnUnknownTypes(const Graph& graph,
                                           const Target& target) {
  const Node* first = nullptr;
  int64_t count = 0;
  bool has_aten = false;
  for (const Node* node : graph.nodes()) {
    has_aten |= absl::StartsWith(node->target(), "aten.");
    const bool is_subgraph = node->op() == Op::kGetAttr &&
                             graph.FindSubgraph(node->target()) != nullptr;
    const bool is_untyped =
        node->type().is_unknown() && !is_subgraph &&
        std::ranges::any_of(node->users(), [&](const Node* user) {
          if (target.is_onnx_runtime) return node->op() == Op::kCallFunction;
          return user->schema() != nullptr && !IsTupleElement(*user) &&
                 !HasKind(*user, OpKind::kScalar);
        });
    if (is_untyped && count++ == 0) first = node;
  }
  constexpr absl::string_view kHelp =
      "use a graph of ATen ops with annotations, such as "
      "TORCH_LOGS=aot_joint_graph or aot_graphs prints, or a .pt2 archive";
  const bool has_calls =
      std::ranges::any_of(graph.nodes(), [](const Node* node) {
        return node->op() == Op::kCallMethod || node->op() == Op::kCallModule ||
               (node->op() == Op::kCallFunction &&
                absl::StartsWith(node->target(), "torch.") &&
                node->schema() == nullptr);
      });
  if (!has_aten && has_calls) {
    return Remark{.code = "not-aten",
                  .message =
                      "the graph calls PyTorch's Python functions, as "
                      "Dynamo's graphs do, and only ATen ops have rules",
                  .help = std::string(kHelp)};
  }
  if (first == nullptr) return std::nullopt;
  return Remark{
      .code = "unknown-type",
      .message = absl::StrCat(count,
                              " values have no type, and were neither "
                              "counted nor chunked"),
      .notes = {{first->location(),
                 absl::StrCat(
                     "the first is `", first->name(), "`, ",
                     first->op() == Op::kPlaceholder
                         ? "an input"
                         : absl::StrCat("from ", (IsTupleElement(*first)
                                                      ? first->inputs()[0]
                                                      : first)
                                                     ->target()))}},
      .help = target.is_onnx_runtime ? "onnx.shape_inference.infer_shapes adds "
                                       "the shapes that do not depend on data"
                                     : std::string(kHelp)};
}

Remark RemarkOnUnmetBudget(int64_t budget, const MemoryProfile& smallest) {
  Remark remark{"budget-not-met",
                absl::StrCat("the budget of ", FormatBytes(budget),
                             " cannot be met; the least possible is about ",
                             FormatBytes(SaturatedBytes(smallest.peak)))};
  remark.is_warning = true;
  const std::vector<CountedValue> kinds = KindsOfValues(ValuesAtPeak(smallest));
  for (size_t i = 0; i < std::min(kinds.size(), kMaxNotes); ++i) {
    const auto& [value, count] = kinds[i];
    remark.notes.push_back(
        {value.location, absl::StrCat("`", value.name, "` (", value.type,
                                      ") holds ", FormatBytes(value.bytes),
                                      " at the peak", TimesText(count))});
  }
  return remark;
}

// On the regions that have loops for want of kernels.
std::vector<Remark> RemarksOnKernels(const Analysis& analysis,
                                     const std::vector<Candidates>& candidates,
                                     const Outcome& outcome,
                                     const Context& context) {
  std::vector<Remark> remarks;
  for (size_t region = 0; region < candidates.size(); ++region) {
    const std::optional<Note>& obstacle =
        candidates[region].obstacle_to_kernels;
    if (!obstacle || outcome.choices[region].way == 0) continue;
    remarks.push_back(
        {"no-kernel",
         "is computed in a loop, without tile kernels",
         DescribeValue(analysis.regions.list[region].seed, context),
         {*obstacle}});
  }
  return KindsOfRemarks(std::move(remarks), analysis, context);
}

}  // namespace

std::vector<Remark> RemarksOn(const Analysis& analysis,
                              const std::vector<Candidates>& candidates,
                              const Outcome& outcome,
                              std::optional<int64_t> budget,
                              PeakIfFixed peak_if_fixed, const Options& options,
                              const Context& context) {
  std::vector<Remark> remarks;
  absl::string_view why_not = "that would not lower the peak enough to pay";
  if (budget && SaturatedBytes(outcome.memory.peak) > *budget) {
    remarks.push_back(RemarkOnUnmetBudget(*budget, outcome.memory));
    why_not = "that would not lower the peak";
  } else if (budget) {
    why_not = "the budget does not call for it";
  }
  for (const std::optional<Remark>& remark :
       {RemarkOnUnknownSizes(analysis.graph, context),
        RemarkOnDynamicSizes(analysis.graph, outcome.memory.peak, budget,
                             peak_if_fixed, context),
        RemarkOnUnknownTypes(analysis.graph, context.target)}) {
    if (remark) remarks.push_back(*remark);
  }
  for (Remark& remark : RemarksOnWholeValues(
           analysis, candidates, outcome.choices, why_not, options, context))
    remarks.push_back(std::move(remark));
  for (Remark& remark :
       RemarksOnKernels(analysis, candidates, outcome, context))
    remarks.push_back(std::move(remark));
  return remarks;
}

}  // namespace autochunk
