// Graph JSON in; out, one object with the report, the new graph if there is
// one, and for each of its loops the program that runs a chunk, and for
// each of its tile kernels the two graphs.

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/macros.h"
#include "chunker/lower/lower.h"
#include "chunker/pass.h"
#include "chunker/plan/call_budget.h"
#include "chunker/plan/deferral.h"
#include "chunker/regions/equal_sizes.h"
#include "chunker/regions/large_values.h"
#include "cli/commands.h"
#include "cli/torch_remarks.h"
#include "diagnose/bisect_log.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/json/tree.h"
#include "graph/loop.h"
#include "graph/tiles.h"
#include "graph/verifier.h"

namespace autochunk {
namespace {

// The names of the graph's loops, by their bodies, which copies of a loop
// share.
std::vector<std::pair<const Graph*, std::string>> LoopsOf(const Graph& graph) {
  std::vector<std::pair<const Graph*, std::string>> loops;
  for (const Node* node : graph.nodes()) {
    if (Iterates(*node))
      loops.emplace_back(graph.FindSubgraph(node->inputs()[0]->target()),
                         node->name());
  }
  return loops;
}

// Each region before and after, by its first loop, with the names that its
// loops have in `graph`.
OrderedJson Checks(const Graph& graph, const std::vector<RegionPair>& regions) {
  const auto all = LoopsOf(graph);
  std::map<const Graph*, std::string> by_body(all.begin(), all.end());
  OrderedJson checks = OrderedJson::object();
  for (const RegionPair& region : regions) {
    const auto loops = LoopsOf(region.after);
    if (loops.empty()) continue;
    OrderedJson& check = checks[by_body[loops[0].first]] = {
        {"name", region.name},
        {"before", GraphToJson(region.before)},
        {"after", GraphToJson(region.after)}};
    for (const auto& [body, name] : loops) check["loops"][name] = by_body[body];
  }
  return checks;
}

// Dynamo compiles anew for an input with a size of 0 or 1.
Sizes LeastSizes(const Graph& graph) {
  Sizes least;
  for (const Node* input : graph.inputs()) {
    if (input->type().tensor() == nullptr) continue;
    for (const SymInt& size : input->shape()) {
      if (const std::string* symbol = size.AsSymbol()) least[*symbol] = 2;
    }
  }
  return least;
}

// A reserve that no plan can leave would hide the graph's own peak from the
// planner. So a trial finds what the graph has to hold at least.
absl::StatusOr<int64_t> AffordableReserve(const Graph& graph, Options options,
                                          const Target& target) {
  if (options.reserve == 0) return 0;
  options.switchboard = nullptr;
  Graph trial = graph.Clone();
  AC_RETURN_IF_ERROR(RunPass(trial, options, target).status());
  return ReserveBeside(trial, options, target);
}

absl::StatusOr<Exit> TorchPass(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(Options options, flags.PlanningOptions());
  const std::optional<std::string> device = flags.Value("--as-device");
  Target target =
      Target::Inductor(device ? &options.devices->For(*device) : nullptr);
  target.surveys_masks = !flags.Has("--no-surveys");
  target.recomputes = !flags.Has("--deferred");
  Switchboard* switchboard = options.switchboard.get();
  if (switchboard != nullptr) {
    AC_ASSIGN_OR_RETURN(switchboard->counts(), flags.NamedCounts("--used"));
  }
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(Graph graph, internal::ParseTrustedJson(text));
  AC_RETURN_IF_ERROR(Verify(graph));
  options.least_sizes = LeastSizes(graph);
  options.is_keen = flags.Has("--keen");
  std::optional<EagerCost> eager;
  if (flags.Has("--deferred")) {
    eager = CostOfEager(graph, Context::For(options, target));
    options = WithRoomForResults(std::move(options), *eager);
  }
  AC_ASSIGN_OR_RETURN(const Surroundings surroundings,
                      SurroundingsOf(flags, graph));
  const std::optional<int64_t> budget =
      eager ? std::nullopt : BytesOfBudget(options);
  if (budget) {
    options = ForPartOfCall(std::move(options), surroundings.call);
    AC_ASSIGN_OR_RETURN(options.reserve,
                        AffordableReserve(graph, options, target));
  }
  std::vector<RegionPair> regions;
  AC_ASSIGN_OR_RETURN(Report report,
                      RunPass(graph, options, target,
                              flags.Has("--verify") ? &regions : nullptr));
  RewordForTorch(report, surroundings);
  const bool may_differ = !report.regions.empty() || !report.masks.empty() ||
                          !report.recomputed.empty() || switchboard != nullptr;
  OrderedJson answer = {
      {"report", OrderedJson::parse(report.ToJson())},
      {"text", report.ToText()},
      {"text_with_curve", report.ToText(/*with_details=*/true)},
      {"html", report.ToHtmlElement(/*title=*/"")},
      {"graph", may_differ ? GraphToJson(graph) : nullptr},
      {"programs", OrderedJson::object()},
      {"checks", Checks(graph, regions)}};
  for (const Program& program :
       LowerLoops(graph, Context::For(options, target)))
    answer["programs"][program.loop->name()] = GraphToJson(program.graph);
  for (const Node* node : graph.nodes()) {
    if (!IsTiles(*node)) continue;
    const Tiles tiles = Tiles::Of(*node).value();
    answer["programs"][node->name()] = {GraphToJson(*tiles.body),
                                        GraphToJson(*tiles.combine)};
  }
  if (eager) {
    answer["pays"] =
        may_differ || PaysToCompile(*eager, report.peak_after, options);
    answer["stores_whole"] = StoresWhole(*eager, report);
  }
  if (budget) {
    const Bill bill = BillFor(graph, options, target);
    answer["bill"] = {{"is_met", !report.has_warning()},
                      {"trains", surroundings.call.trains},
                      {"peak", bill.peak.ToString()},
                      {"held", bill.held.ToString()},
                      {"limits", bill.limits}};
  }
  answer["used"] =
      switchboard == nullptr ? Switchboard::Counts() : switchboard->counts();
  std::cout << Dump(answer) << "\n";
  return Exit::kDone;
}

// For a graph that has only shapes: the names of the values that are large
// around its largest amplifier. None if that is itself a small value.
absl::StatusOr<Exit> PrintLargeValues(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Graph graph, internal::ParseTrustedJson(text));
  const Options options;
  const Context context = Context::For(options);
  const Amplification facts(graph, context);
  const std::vector<const Node*> seeds = facts.Seeds();
  const bool leads = !seeds.empty() &&
                     std::ranges::none_of(graph.nodes(), [&](const Node* node) {
                       return facts.IsLarge(node, facts[seeds[0]].stored);
                     });
  std::vector<std::string> names;
  for (const Node* node : graph.nodes()) {
    if (leads && facts.IsLarge(node, facts[seeds[0]].floor))
      names.push_back(node->name());
  }
  std::cout << Dump(names) << "\n";
  return Exit::kDone;
}

// The expressions that symbols should be taken for, and the graph with them.
// Null if there are none.
absl::StatusOr<Exit> PrintEqualSizes(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.PlanningOptions());
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Graph graph, internal::ParseTrustedJson(text));
  AC_RETURN_IF_ERROR(Verify(graph));
  const Bindings equal = EqualSizes(graph, Context::For(options));
  OrderedJson answer;
  for (const auto& [symbol, value] : equal)
    answer["sizes"][symbol] = value.ToString();
  if (!equal.empty()) answer["graph"] = GraphToJson(graph.CloneWith(equal));
  std::cout << Dump(answer) << "\n";
  return Exit::kDone;
}

// What autochunk.defer puts off, on the CPU and on any other device.
absl::StatusOr<Exit> PrintDeferralPolicy(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  OrderedJson answer;
  for (const char* device : {"cpu", "other"}) {
    const DeferralPolicy policy =
        PolicyFor(options, options.devices->For(device));
    answer[device] = {
        {"least_bytes", policy.least_bytes},
        {"amplification", policy.amplification},
        {"most_weight", policy.most_weight},
        {"narrowest", policy.narrowest},
        {"amplification_of_activations", policy.amplification_of_activations},
        {"most_rounds", policy.most_rounds},
        {"most_repeats", policy.most_repeats},
        {"repeats_per_slicing", policy.repeats_per_slicing},
        {"shrinkage", policy.shrinkage}};
  }
  std::cout << Dump(answer) << "\n";
  return Exit::kDone;
}

// Prints the backend of the bisector's step, and then the step; else nothing.
absl::StatusOr<Exit> TorchStep(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const std::shared_ptr<Switchboard> switchboard,
                      AmbientSwitchboard(flags.Has("--dynamo")));
  if (switchboard != nullptr)
    std::cout << NameOf(switchboard->step().backend) << "\n"
              << switchboard->step().ToString() << "\n";
  return Exit::kDone;
}

// Also prints the budget, if it is a number of bytes.
absl::StatusOr<Exit> CheckFlags(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  if (const std::optional<int64_t> bytes = BytesOfBudget(options))
    std::cout << *bytes << "\n";
  return Exit::kDone;
}

}  // namespace

std::vector<Command> TorchCommands() {
  return {{"_torch_pass",
           TorchPass,
           {.flags = "--verify --deferred --keen --used= --as-device= "
                     "--no-surveys --taken= --frugal --graph-break=",
            .plans = true}},
          {"_torch_large", PrintLargeValues, {}},
          {"_torch_equal_sizes", PrintEqualSizes, {.plans = true}},
          {"_torch_deferral", PrintDeferralPolicy, {.files = 0, .plans = true}},
          {"_torch_step", TorchStep, {.flags = "--dynamo", .files = 0}},
          {"_check_flags", CheckFlags, {.files = 0, .plans = true}}};
}

}  // namespace autochunk
