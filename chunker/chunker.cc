#include "chunker/chunker.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "chunker/memory.h"
#include "chunker/pass.h"
#include "chunker/prepare.h"
#include "chunker/remarks.h"
#include "chunker/timeline.h"
#include "chunker/unroll.h"
#include "chunker/working_copy.h"
#include "graph/loop.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

// Whoever drops an output does so to have it chunked. Where the knee finds that
// too slow, the fastest plan within this share of the peak is taken.
constexpr double kShareAfterDrop = 0.75;

absl::Status CheckOptions(const Graph& graph, const Options& options) {
  if (options.memory_budget && options.num_chunks)
    return Invalid("give a memory budget or a number of chunks, not both");
  if (options.num_chunks.value_or(1) < 1)
    return Invalid("the number of chunks must be at least 1");
  if (options.rules == nullptr) return Invalid("there are no rules");
  if (options.sizes.empty()) return absl::OkStatus();
  std::set<std::string> symbols;
  for (const Node* node : graph.nodes()) node->type().CollectSymbols(symbols);
  for (const auto& [name, size] : options.sizes) {
    if (!symbols.contains(name))
      return Invalid("the graph has no size `", name, "`; it has ",
                     symbols.empty() ? "none" : absl::StrJoin(symbols, ", "));
    if (size < 1) return Invalid("the size `", name, "` must be at least 1");
  }
  for (const Node* node : graph.nodes()) {
    const TensorType* type = node->type().tensor();
    if (type != nullptr &&
        (type->numel().Substitute(options.sizes) * ItemSize(type->dtype))
            .overflowed())
      return Invalid("at these sizes, `", node->name(), "` (",
                     node->type().Brief(),
                     ") has more bytes than 64 bits can count");
  }
  return absl::OkStatus();
}

void FillReport(const Pass& pass, const Outcome& outcome,
                std::optional<int64_t> budget, const Context& context,
                Report& report) {
  report.peak_after = SaturatedBytes(outcome.memory.peak);
  report.after = DescribeMemory(
      outcome.graph ? *outcome.graph : pass.survey().graph, outcome.memory);
  for (int region = 0; region < std::ssize(pass.candidates()); ++region) {
    const Choice& choice = outcome.plan.choices[region];
    if (choice.way != 0)
      report.regions.push_back(DescribeRegion(
          pass.survey(), region, pass.candidates()[region].ways[choice.way],
          choice, context));
  }
  if (budget && report.peak_after > *budget)
    report.remarks.push_back(RemarkOnUnmetBudget(*budget, outcome.memory));
  if (std::optional<Remark> remark =
          RemarkOnUnknownSizes(pass.survey().graph, context))
    report.remarks.push_back(*std::move(remark));
  if (std::optional<Remark> remark = RemarkOnUnknownTypes(pass.survey().graph))
    report.remarks.push_back(*std::move(remark));
  for (Remark& remark :
       RemarksOnWholeValues(pass.survey(), pass.candidates(), outcome.plan,
                            budget.has_value(), context)) {
    report.remarks.push_back(std::move(remark));
  }
  if (report.regions.empty() && report.remarks.empty()) {
    report.remarks.push_back(
        {"nothing-large", "no value is larger than those it is computed from"});
  }
  report.curve = pass.Curve();
}

absl::StatusOr<Report> Run(Graph& graph, const Options& options,
                           bool decomposes,
                           std::vector<internal::RegionPair>* pairs) {
  AC_RETURN_IF_ERROR(CheckOptions(graph, options));
  Context context = Context::For(options);
  context.is_differentiable =
      options.unroll && std::ranges::none_of(graph.inputs(), &Node::is_tangent);
  const bool has_loops = std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return IsLoop(*node); });
  WorkingCopy copy(graph, context, decomposes);
  MemoryProfile memory = ProfileMemory(copy.graph(), context);
  Report report{.peak_before = SaturatedBytes(memory.peak),
                .before = DescribeMemory(copy.graph(), memory)};
  std::optional<int64_t> budget;
  if (options.memory_budget)
    budget = options.memory_budget->Resolve(report.peak_before);

  const bool drops = !options.drop_outputs.empty();
  if (drops) {
    AC_RETURN_IF_ERROR(DropOutputs(copy.Editable(), options.drop_outputs));
    memory = ProfileMemory(copy.graph(), context);
  }

  std::optional<Graph> result;
  {
    const Pass pass(copy.graph(), options, context, std::move(memory));
    AC_ASSIGN_OR_RETURN(Outcome outcome, pass.Decide(budget));
    if (drops && !budget && !options.num_chunks && !outcome.graph) {
      const double wanted = kShareAfterDrop * outcome.memory.peak;
      AC_ASSIGN_OR_RETURN(Outcome thrifty, pass.Decide(SaturatedBytes(wanted)));
      if (thrifty.memory.peak <= wanted) outcome = std::move(thrifty);
    }
    FillReport(pass, outcome, budget, context, report);
    if (pairs != nullptr) {
      AC_RETURN_IF_ERROR(pass.AddPairs(outcome, copy, *pairs));
    }
    result = std::move(outcome.graph);
  }
  copy.UseOriginalNames(report);
  if (result || drops) {
    Graph edited = result ? *std::move(result) : std::move(copy.Editable());
    graph = std::move(copy).Restore(std::move(edited));
  }
  if (options.unroll && has_loops) {
    AC_ASSIGN_OR_RETURN(graph, Unroll(graph, context));
  }
  return report;
}

}  // namespace

absl::StatusOr<Report> internal::ChunkVerifiedGraph(
    Graph& graph, const Options& options, std::vector<RegionPair>* pairs) {
  return Run(graph, options, /*decomposes=*/true, pairs);
}

absl::StatusOr<Report> internal::ChunkGraph(Graph& graph,
                                            const Options& options,
                                            std::vector<RegionPair>* pairs) {
  AC_RETURN_IF_ERROR(Verify(graph));
  // Inductor has decomposed its graph as far as it wants it.
  return Run(graph, options,
             /*decomposes=*/options.memory_model != MemoryModel::kFused, pairs);
}

absl::StatusOr<Report> ChunkGraph(Graph& graph, const Options& options) {
  return internal::ChunkGraph(graph, options, nullptr);
}

}  // namespace autochunk
