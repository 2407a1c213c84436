#include "opcheck/spec_runner.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "base/macros.h"
#include "opcheck/agreement.h"

namespace autochunk::opcheck {
namespace {

std::string TestName(const Constraint* broken, bool out) {
  if (broken == nullptr) return out ? "out" : "valid";
  return absl::StrCat(out ? "invalid-out:" : "invalid:", broken->name);
}

// Tuples, each as one job or, for a product with a buffer, as two.
class Batch {
 public:
  Batch(const std::vector<Sample>& samples, bool out) {
    for (const Sample& sample : samples) {
      const Invocation& invocation = invocations_.emplace_back(Invoke(sample));
      Job job{&invocation.graph, invocation.inputs};
      if (out) job.destinations = BuffersFor(invocation);
      const bool has_gaps =
          out && !job.destinations[0].tensor.layout.is_contiguous();
      const std::string call =
          sample.ToString() + (has_gaps ? " into a buffer with gaps" : "");
      Add(job, call);
      if (out && (sample.target == "aten.mm.default" ||
                  sample.target == "aten.bmm.default")) {
        job.destinations[0].adds = true;
        Add(job, "+= " + call);
      }
    }
  }

  const std::vector<Job>& jobs() const { return jobs_; }
  std::string About(size_t job, absl::string_view message) const {
    return absl::StrCat(calls_[job], "\n    ", message);
  }

 private:
  void Add(const Job& job, std::string call) {
    jobs_.push_back(job);
    calls_.push_back(std::move(call));
  }

  // They have content, which must not show through, and every other has gaps.
  std::vector<Destination> BuffersFor(const Invocation& invocation) const {
    TensorSample buffer{.strides = invocations_.size() % 2 == 0
                                       ? TensorSample::Strides::kGapped
                                       : TensorSample::Strides::kContiguous,
                        .low = 1,
                        .high = 3};
    const absl::StatusOr<Graph> typed = Typed(invocation.graph);
    std::vector<Destination> buffers;
    for (const Argument& result : typed.ok() ? typed->results() : Arguments()) {
      if (result.tensor() == nullptr) continue;
      buffer.dtype = result.tensor()->dtype;
      buffer.shape = Evaluate(result.tensor()->shape, {}).value();
      buffers.push_back({buffer.Make()});
    }
    if (!buffers.empty()) return buffers;
    // A call that has no type gets an empty buffer, which PyTorch would resize.
    buffer.dtype =
        invocation.inputs.empty() ? DType::kF32 : invocation.inputs[0].dtype;
    buffer.shape = {0};
    return {{buffer.Make()}};
  }

  std::deque<Invocation> invocations_;
  std::vector<Job> jobs_;
  std::vector<std::string> calls_;
};

void JudgeAcceptance(const Batch& batch, const std::vector<Outcome>& outcomes,
                     bool is_valid, Verdict& verdict) {
  for (size_t i = 0; i < outcomes.size(); ++i) {
    const Outcome& outcome = outcomes[i];
    if (outcome.kind == Outcome::Kind::kLacksVariant) continue;
    ++verdict.comparisons;
    if (outcome.kind == Outcome::Kind::kCrashed) {
      verdict.failures.push_back(batch.About(i, "crashed: " + outcome.message));
    } else if (outcome.done() != is_valid) {
      verdict.failures.push_back(
          batch.About(i, is_valid ? "acceptance: refused: " + outcome.message
                                  : "acceptance: accepted"));
    }
  }
}

void JudgeResults(const Batch& batch, const std::vector<Outcome>& expected,
                  const std::vector<Outcome>& actual, Verdict& verdict) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i].done() || !actual[i].done()) continue;
    ++verdict.comparisons;
    const double tolerance = std::max(ToleranceFor(batch.jobs()[i].inputs),
                                      ToleranceFor(expected[i].results));
    if (const auto difference =
            Disagreement(expected[i].results, actual[i].results, tolerance))
      verdict.failures.push_back(batch.About(i, *difference));
  }
}

absl::Status RunTest(const Spec& spec, const Constraint* broken,
                     const SpecRun& run, const std::vector<Device*>& devices,
                     const Failures& known, std::vector<Verdict>& verdicts) {
  const std::string test = TestName(broken, run.out);
  const Batch batch(Enumerate(spec, run.sampling, broken), run.out);
  std::vector<Outcome> reference;
  for (Device* device : devices) {
    Verdict& verdict = verdicts.emplace_back(
        Verdict{spec.target, absl::StrCat(test, "@", device->name())});
    if (known.Skips(verdict.op, verdict.test)) continue;
    if (batch.jobs().empty())
      verdict.failures.emplace_back("the spec allows no such tuple");
    AC_ASSIGN_OR_RETURN(std::vector<Outcome> outcomes,
                        device->Run(batch.jobs()));
    JudgeAcceptance(batch, outcomes, /*is_valid=*/broken == nullptr, verdict);
    if (device == devices[0]) {
      reference = std::move(outcomes);
    } else if (broken == nullptr) {
      JudgeResults(
          batch, reference, outcomes,
          verdicts.emplace_back(Verdict{
              spec.target, absl::StrCat(test, "-agrees@", device->name())}));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Verdict>> RunSpec(
    const Spec& spec, const SpecRun& run, const std::vector<Device*>& devices,
    const Failures& known) {
  std::vector<const Constraint*> broken;
  if (!run.invalid) broken.push_back(nullptr);
  for (const Constraint& constraint : spec.constraints) {
    if (run.invalid && !constraint.name.empty()) broken.push_back(&constraint);
  }
  std::vector<Verdict> verdicts;
  for (const Constraint* each : broken) {
    AC_RETURN_IF_ERROR(RunTest(spec, each, run, devices, known, verdicts));
  }
  return verdicts;
}

std::vector<std::string> SpecTestsOf(const Spec& spec) {
  std::vector<std::string> tests;
  for (const bool out : {false, true}) {
    tests.insert(tests.end(),
                 {TestName(nullptr, out), TestName(nullptr, out) + "-agrees"});
    for (const Constraint& constraint : spec.constraints) {
      if (!constraint.name.empty()) tests.push_back(TestName(&constraint, out));
    }
  }
  return tests;
}

}  // namespace autochunk::opcheck
