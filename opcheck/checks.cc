#include "opcheck/checks.h"

#include <algorithm>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "graph/builder.h"
#include "graph/schema.h"
#include "opcheck/agreement.h"

namespace autochunk::opcheck {
namespace {

// A tuple that the device has run.
struct Case {
  std::string text;
  std::shared_ptr<const Graph> graph;  // Typed.
  std::vector<Tensor> inputs;
  Outcome outcome;
};

std::vector<Tensor> InputsFor(const Trial& trial, std::vector<Tensor> inputs) {
  const std::vector<Node*> declared = trial.expected->inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    Tensor part = inputs[i];
    part.layout.shape = Evaluate(declared[i]->shape(), trial.sizes).value();
    // A kernel may count on what was contiguous staying so.
    if (inputs[i].layout.is_contiguous() && !part.layout.is_contiguous()) {
      inputs[i] = Allocator()
                      .Allocate(part.dtype, Layout::Contiguous(part.shape()))
                      .value();
      CopyInto(inputs[i], part);
    } else {
      inputs[i] = std::move(part);
    }
  }
  return inputs;
}

std::optional<std::string> TypeMismatch(const Graph& graph, const Sizes& sizes,
                                        const Outcome& outcome) {
  if (!outcome.done()) return "it does not run: " + outcome.message;
  std::vector<std::string> inferred;
  for (const Argument& result : graph.results())
    inferred.push_back(
        result.node()->type().Replace({sizes.begin(), sizes.end()}).Brief());
  std::vector<std::string> returned;
  for (const Tensor& result : outcome.results)
    returned.push_back(TypeOf(result));
  if (inferred == returned) return std::nullopt;
  return absl::StrCat("it returns ", absl::StrJoin(returned, ", "), ", but ",
                      absl::StrJoin(inferred, ", "), " is inferred");
}

std::optional<std::string> SchemaBreach(const Case& each) {
  const std::vector<Node*> inputs = each.graph->inputs();
  if (!each.outcome.done()) return "it does not run: " + each.outcome.message;
  if (!each.outcome.mutated.empty())
    return absl::StrCat("it writes to `",
                        inputs[each.outcome.mutated[0]]->name(), "`");
  const Node& call = SubjectOf(*each.graph);
  const bool is_view = HasKind(call, OpKind::kView);
  for (size_t i = 0; i < each.outcome.results.size(); ++i) {
    const std::optional<size_t> alias = each.outcome.aliases[i];
    if (alias && !is_view)
      return absl::StrCat("result ", i, " shares the storage of `",
                          inputs[*alias]->name(), "`");
    // The memory model counts nothing for a view that strides allow.
    if (is_view && !alias && each.outcome.results[i].layout.numel() > 0 &&
        ViewLayout(call, each.inputs[0].layout, {}))
      return absl::StrCat("result ", i, " is a copy, not a view");
  }
  return std::nullopt;
}

// What an op without a schema returns is taken as its type, as a graph from
// PyTorch would declare it.
absl::StatusOr<Graph> TypedAsRun(Graph graph, const Outcome& outcome) {
  Node& call = SubjectOf(graph);
  if (call.schema() == nullptr && outcome.done()) {
    std::vector<Type> types;
    for (const Tensor& result : outcome.results)
      types.emplace_back(
          TensorType{result.dtype,
                     {result.shape().begin(), result.shape().end()},
                     {},
                     "cpu"});
    call.set_type(types.size() == 1 ? types[0] : Type::Tuple(types));
  }
  AC_ASSIGN_OR_RETURN(Graph typed, Typed(graph));
  if (SubjectOf(typed).type().leading_tensor() == nullptr)
    return Invalid(outcome.done() ? "it has no type" : outcome.message);
  return typed;
}

class Checker {
 public:
  Checker(const Spec& spec, const CheckRun& run, Device& device)
      : spec_(spec), run_(run), device_(device) {}

  absl::Status RunCases() {
    const std::vector<Sample> samples = Enumerate(spec_, run_.sampling);
    std::vector<Invocation> invocations;
    for (const Sample& sample : samples) invocations.push_back(Invoke(sample));
    std::vector<Job> jobs;
    for (const Invocation& invocation : invocations)
      jobs.push_back({&invocation.graph, invocation.inputs});
    AC_ASSIGN_OR_RETURN(std::vector<Outcome> outcomes, device_.Run(jobs));
    for (size_t i = 0; i < samples.size(); ++i) {
      absl::StatusOr<Graph> typed =
          TypedAsRun(std::move(invocations[i].graph), outcomes[i]);
      if (typed.ok()) {
        cases_.push_back({samples[i].ToString(),
                          std::make_shared<Graph>(*std::move(typed)),
                          jobs[i].inputs, std::move(outcomes[i])});
      } else {
        untyped_.push_back(absl::StrCat(samples[i].ToString(), "\n    ",
                                        typed.status().message()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Check(absl::string_view check, Verdict& verdict) {
    verdict.failures = untyped_;
    if (check == "schema" || check == "fake_tensor") {
      for (const Case& each : cases_) {
        Record(each, {.expected = each.graph},
               check == "schema" ? SchemaBreach(each)
                                 : TypeMismatch(*each.graph, {}, each.outcome),
               verdict);
      }
      if (check == "schema") return absl::OkStatus();
    }
    AC_RETURN_IF_ERROR(RunTrials(check, verdict));
    if (verdict.comparisons == 0 && verdict.failures.empty() &&
        HasClaims(check))
      verdict.failures.emplace_back(
          "no tuple put the rule to this test; do its axes and positions fit "
          "the op?");
    return absl::OkStatus();
  }

 private:
  bool HasClaims(absl::string_view check) const {
    return cases_.empty() || std::ranges::any_of(cases_, [&](const Case& each) {
             const Node& call = SubjectOf(*each.graph);
             const Rule* rule = run_.rules->Find(call);
             if (rule == nullptr) return true;
             if (check != "linearity") return call.tensor().rank() > 0;
             // One rule serves all overloads, and some take no tensor where it
             // is linear.
             return !rule->linearity.empty() && call.schema() == nullptr;
           });
  }

  absl::Status RunTrials(absl::string_view check, Verdict& verdict) {
    const bool only_types = check == "fake_tensor";
    struct Pending {
      const Case* of;
      Trial trial;
      size_t expected;  // Among the jobs.
      size_t actual;
    };
    std::vector<Pending> pending;
    std::vector<Job> jobs;
    std::map<std::pair<const Graph*, Sizes>, size_t> started;
    for (const Case& each : cases_) {
      const Claims claims{*each.graph, *run_.rules,
                          device_.runs_loops() && !only_types};
      for (Trial& trial :
           TrialsOf(only_types ? "chunking_dynamic" : check, claims)) {
        auto start = [&](const Graph* graph) {
          const auto [job, is_new] =
              started.emplace(std::pair(graph, trial.sizes), jobs.size());
          if (is_new)
            jobs.push_back({graph, InputsFor(trial, each.inputs), trial.sizes});
          return job->second;
        };
        const size_t expected = start(trial.expected.get());
        const size_t actual = only_types ? expected : start(trial.actual.get());
        pending.push_back({&each, std::move(trial), expected, actual});
      }
    }
    AC_ASSIGN_OR_RETURN(const std::vector<Outcome> outcomes, device_.Run(jobs));
    for (const auto& [each, trial, expected, actual] : pending) {
      const Outcome& want = outcomes[expected];
      const Outcome& got = outcomes[actual];
      if (trial.is_narrowed && want.kind == Outcome::Kind::kRefused) continue;
      std::optional<std::string> failure;
      if (only_types) {
        failure = TypeMismatch(*trial.expected, trial.sizes, want);
      } else if (!want.done() || !got.done()) {
        failure = "it does not run: " + (want.done() ? got : want).message;
      } else {
        failure =
            Disagreement(want.results, got.results,
                         ToleranceFor(*trial.expected), check == "linearity");
      }
      Record(*each, trial, failure, verdict);
    }
    return absl::OkStatus();
  }

  void Record(const Case& each, const Trial& trial,
              const std::optional<std::string>& failure,
              Verdict& verdict) const {
    ++verdict.comparisons;
    if (!failure) return;
    verdict.failures.push_back(absl::StrCat(each.text, "\n    ", trial.claim,
                                            trial.claim.empty() ? "" : ": ",
                                            *failure));
    if (run_.on_failure && verdict.failures.size() == 1)
      run_.on_failure(verdict, trial, InputsFor(trial, each.inputs));
  }

  const Spec& spec_;
  const CheckRun& run_;
  Device& device_;
  std::vector<Case> cases_;
  std::vector<std::string> untyped_;  // Each fails every check.
};

}  // namespace

std::vector<Trial> TrialsOf(absl::string_view check, const Claims& claims) {
  if (check == "linearity") return claims.Linearity();
  return check == "chunking_static" ? claims.Chunking()
                                    : claims.DynamicChunking();
}

absl::StatusOr<std::vector<Verdict>> CheckOp(const Spec& spec,
                                             const CheckRun& run,
                                             Device& device,
                                             const Failures& known) {
  Checker checker(spec, run, device);
  AC_RETURN_IF_ERROR(checker.RunCases());
  std::vector<Verdict> verdicts;
  for (const std::string& check : run.checks) {
    Verdict& verdict = verdicts.emplace_back(
        Verdict{spec.target, absl::StrCat(check, "@", device.name())});
    if (known.Skips(verdict.op, verdict.test)) continue;
    AC_RETURN_IF_ERROR(checker.Check(check, verdict));
  }
  return verdicts;
}

Graph WithInputsInlined(const Graph& graph, const Sizes& sizes,
                        const std::vector<Tensor>& inputs) {
  Graph inlined = graph.Clone(sizes);
  Builder builder(inlined);
  const std::vector<Node*> placeholders = inlined.inputs();
  builder.set_before(inlined.nodes()[placeholders.size()]);
  for (size_t i = 0; i < placeholders.size(); ++i) {
    Node* input = placeholders[i];
    Node* value = nullptr;
    if (i < inputs.size()) {
      Arguments elements = {builder.Full(input->tensor().With(Shape{0}), 0)};
      for (const double element : inputs[i].ToVector())
        elements.emplace_back(
            builder.Full(input->tensor().With(Shape{1}), element));
      value =
          builder.Reshape(builder.Call("aten.cat.default",
                                       {Argument::List(std::move(elements))}),
                          input->shape());
    } else {
      value = builder.Call("operator.add", {input->type().size()->value(), 0});
    }
    input->ReplaceAllUsesWith(value);
    inlined.Erase(input);
  }
  return inlined;
}

}  // namespace autochunk::opcheck
