#include "chunker/report/describe.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "chunker/cost/fusion.h"
#include "graph/schema.h"
#include "graph/views.h"

namespace autochunk {
namespace {

// A value this many times smaller than the largest is not worth a remark.
constexpr int64_t kNegligible = 64;
constexpr size_t kMaxNotes = 3;
constexpr int kMaxCurvePoints = 10;

constexpr absl::string_view kIsCollective =
    " is a collective, which runs once, on the whole value";
constexpr absl::string_view kCollectiveHelp =
    "keep the head and the loss on one rank's shard, or replicate the head";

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

ValueReport DescribeValue(const Node* node, const Context& context) {
  return {node->name(), node->type().Brief(), context.Bytes(node),
          node->location()};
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
  return remark;
}

// A large value that something outside the region needs whole.
std::optional<Remark> Pinned(const Analysis& analysis, int index,
                             const Context& context) {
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
    remark.message = absl::StrCat(
        "must exist whole, because it is output ",
        std::ranges::find(results, pinned, &Argument::node) - results.begin());
    remark.help = absl::StrCat("if nothing needs it, pass --drop-output ",
                               pinned->name());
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
  }
  return remark;
}

Remark LeftAlone(const Analysis& analysis, int index,
                 const Candidates& candidates, bool has_budget,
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
  if (candidates.ways.size() == 1) {
    for (const std::unique_ptr<Staging>& form : candidates.forms) {
      if (!form->refusals.empty())
        return Refused(seed, form->refusals, context);
    }
  }
  return NotChunked(seed, context, "not-worth-it",
                    has_budget ? "the budget does not call for it"
                               : "that would not lower the peak enough to pay");
}

RegionReport DescribeRegion(const Analysis& analysis, int region,
                            const Way& way, const Choice& choice,
                            const Context& context) {
  RegionReport report{
      DescribeValue(analysis.regions.list[region].seed, context),
      {},
      way.factors_tangent};
  const std::vector<const Node*>& inputs = analysis.excerpts[region].inputs;
  for (size_t i = 0; i < way.stages.size(); ++i) {
    const Stage& stage = way.stages[i];
    const int64_t extent = stage.extent.Evaluate(context.sizes).value();
    bool backward = false;
    for (size_t input = 0; input < inputs.size(); ++input) {
      backward |= analysis.phases[region].of_input[input] <= stage.phase &&
                  analysis.is_gradient[inputs[input]];
    }
    report.loops.push_back({stage.largest->type().Brief(), stage.cut.dim,
                            extent, choice.chunk_sizes[i],
                            CeilDiv(extent, choice.chunk_sizes[i]), backward});
  }
  return report;
}

// One for each large value that stays whole, the largest first.
std::vector<Remark> RemarksOnWholeValues(
    const Analysis& analysis, const std::vector<Candidates>& candidates,
    const std::vector<Choice>& choices, bool has_budget,
    const Context& context) {
  std::vector<Remark> remarks;
  int64_t largest = 0;
  for (int index = 0; index < std::ssize(candidates); ++index) {
    largest =
        std::max(largest, context.Bytes(analysis.regions.list[index].seed));
    if (std::optional<Remark> pinned = Pinned(analysis, index, context)) {
      remarks.push_back(*std::move(pinned));
    } else if (choices[index].way == 0) {
      remarks.push_back(
          LeftAlone(analysis, index, candidates[index], has_budget, context));
    }
  }
  for (const Node* node : analysis.regions.opaque) {
    if (IsNeverStored(*node, context)) continue;
    const bool is_collective = IsCollective(*node);
    remarks.push_back(NotChunked(
        node, context, is_collective ? "collective" : "no-rule",
        absl::StrCat(node->target(),
                     is_collective ? kIsCollective : " has no rule")));
    if (is_collective) remarks.back().help = std::string(kCollectiveHelp);
  }
  std::erase_if(remarks, [&](const Remark& remark) {
    return remark.value.bytes < largest / kNegligible;
  });
  std::ranges::stable_sort(remarks, std::greater<>(), [](const Remark& remark) {
    return remark.value.bytes;
  });
  return remarks;
}

std::optional<Remark> RemarkOnUnknownSizes(const Graph& graph,
                                           const Context& context) {
  std::set<std::string> symbols;
  const Node* example = nullptr;
  for (const Node* node : graph.nodes()) {
    if (node->type().tensor() == nullptr || node->type().Bytes(context.sizes))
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

// If an op that we know reads a value whose type the graph does not give.
std::optional<Remark> RemarkOnUnknownTypes(const Graph& graph) {
  const Node* first = nullptr;
  int64_t count = 0;
  bool has_aten = false;
  for (const Node* node : graph.nodes()) {
    has_aten |= absl::StartsWith(node->target(), "aten.");
    const bool is_subgraph = node->op() == Op::kGetAttr &&
                             graph.FindSubgraph(node->target()) != nullptr;
    const bool is_untyped =
        node->type().is_unknown() && !is_subgraph &&
        std::ranges::any_of(node->users(), [](const Node* user) {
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
                 absl::StrCat("the first is `", first->name(), "`, ",
                              first->op() == Op::kPlaceholder
                                  ? "an input"
                                  : absl::StrCat("from ", first->target()))}},
      .help = std::string(kHelp)};
}

Remark RemarkOnUnmetBudget(int64_t budget, const MemoryProfile& smallest) {
  Remark remark{"budget-not-met",
                absl::StrCat("the budget of ", FormatBytes(budget),
                             " cannot be met; the least possible is about ",
                             FormatBytes(SaturatedBytes(smallest.peak)))};
  remark.is_warning = true;
  for (const MemoryProfile::Allocation& live : smallest.LiveAtPeak()) {
    if (remark.notes.size() == kMaxNotes) break;
    remark.notes.push_back(
        {live.node->location(),
         absl::StrCat("`", live.node->name(), "` (", live.node->type().Brief(),
                      ") holds ", FormatBytes(SaturatedBytes(live.bytes)),
                      " at the peak")});
  }
  return remark;
}

// Plans that other budgets would give, from the largest peak to the smallest.
std::vector<CurvePoint> Curve(const Costs& costs, int64_t unchunked_peak) {
  const Plan whole = Ledger(costs).ToPlan();
  std::vector<CurvePoint> curve = {{unchunked_peak, 1}};
  for (double peak = whole.peak; std::ssize(curve) < kMaxCurvePoints;) {
    const Plan plan = PlanForBudget(costs, peak * 0.6);
    if (plan.peak >= peak * 0.95) break;
    peak = plan.peak;
    curve.push_back({SaturatedBytes(peak), plan.seconds / whole.seconds});
  }
  return curve;
}

}  // namespace

void DescribeOutcome(const Analysis& analysis,
                     const std::vector<Candidates>& candidates,
                     const Costs& costs, const Goal& goal,
                     const Outcome& outcome, const Context& context,
                     Report& report) {
  report.peak_after = SaturatedBytes(outcome.memory.peak);
  report.after = DescribeMemory(outcome.graph ? *outcome.graph : analysis.graph,
                                outcome.memory);
  report.curve = Curve(costs, SaturatedBytes(goal.unchunked_peak));
  for (int region = 0; region < std::ssize(candidates); ++region) {
    const Choice& choice = outcome.choices[region];
    if (choice.way != 0)
      report.regions.push_back(
          DescribeRegion(analysis, region, candidates[region].ways[choice.way],
                         choice, context));
  }
  std::vector<Remark>& remarks = report.remarks;
  if (goal.budget && report.peak_after > *goal.budget)
    remarks.push_back(RemarkOnUnmetBudget(*goal.budget, outcome.memory));
  for (const std::optional<Remark>& remark :
       {RemarkOnUnknownSizes(analysis.graph, context),
        RemarkOnUnknownTypes(analysis.graph)}) {
    if (remark) remarks.push_back(*remark);
  }
  for (Remark& remark :
       RemarksOnWholeValues(analysis, candidates, outcome.choices,
                            goal.budget.has_value(), context))
    remarks.push_back(std::move(remark));
  if (report.regions.empty() && remarks.empty())
    remarks.push_back(
        {"nothing-large", "no value is larger than those it is computed from"});
}

}  // namespace autochunk
