// Each check passes for what is built in, and fails for what is planted. The
// Python tests run every op at full count, and PyTorch beside the executor.

#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "diagnose/compare.h"
#include "formats/files.h"
#include "formats/text.h"
#include "graph/schema.h"
#include "graph/shapes.h"
#include "opcheck/checks.h"
#include "opcheck/fuzz.h"
#include "opcheck/spec_runner.h"
#include "opcheck/specs/table.h"
#include "tests/support.h"

namespace autochunk::opcheck {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

const Spec& SpecOf(Name op) {
  return *SpecTable::BuiltIn().Find(op).value()[0];
}

std::vector<std::string> Failed(const std::vector<Verdict>& verdicts) {
  std::vector<std::string> tests;
  for (const Verdict& verdict : verdicts) {
    if (!verdict.failures.empty())
      tests.push_back(verdict.test.substr(0, verdict.test.find('@')));
  }
  return tests;
}

CheckRun AllChecks(int count) {
  return {{.count = count}, {kCheckNames.begin(), kCheckNames.end()}};
}

std::vector<std::string> FailedChecks(Name op, const RuleRegistry& rules,
                                      Device& device) {
  CheckRun run = AllChecks(9);
  run.rules = &rules;
  return Failed(CheckOp(SpecOf(op), run, device, {}).value());
}

std::vector<std::string> FailedWithRule(Name op, Rule rule) {
  RuleRegistry rules = RuleRegistry::BuiltIn();
  rules.Add(FindSchema(SpecOf(op).target)->name, std::move(rule));
  return FailedChecks(op, rules, *MakeEigenDevice());
}

KernelTable WithKernel(Name op, const Kernel& kernel) {
  KernelTable kernels = KernelTable::BuiltIn();
  kernels.Add(op, kernel);
  return kernels;
}

TEST(SpecsTest, EveryOpWithARuleHasASpec) {
  EXPECT_THAT(SpecTable::BuiltIn().Missing(RuleRegistry::BuiltIn()), IsEmpty());
  RuleRegistry rules = RuleRegistry::BuiltIn();
  rules.Add("aten.roll", {Pointwise()});
  EXPECT_THAT(SpecTable::BuiltIn().Missing(rules), ElementsAre("aten.roll"));
}

TEST(SpecsTest, TuplesTakeInTheEdges) {
  std::vector<std::string> calls;
  for (const Name op : {"add.Tensor", "transpose"}) {
    for (const Sample& sample : Enumerate(SpecOf(op), {.count = 27}))
      calls.push_back(sample.ToString());
  }
  for (const char* edge : {"\\[\\]", "[[ ]0[],]", "[[ ]1[],]", ", -[1-4]\\)",
                           "transposed", "gapped", "expanded", "non-finite",
                           "\\([bfi]+[0-9]+\\[.*, u8\\[|\\(i.*, f|\\(f.*, i"})
    EXPECT_THAT(calls, Contains(::testing::ContainsRegex(edge)));
}

TEST(SpecsTest, AnInvalidTupleBreaksOneConstraint) {
  const Spec& spec = SpecOf("scatter_add");
  for (const Constraint& broken : spec.constraints) {
    const std::vector<Sample> samples = Enumerate(spec, {.count = 3}, &broken);
    EXPECT_FALSE(samples.empty()) << broken.name;
    for (const Sample& sample : samples) {
      for (const Constraint& constraint : spec.constraints) {
        const Args args(sample.arguments);
        EXPECT_EQ(constraint.holds(args) || args.is_moot(),
                  &constraint != &broken)
            << sample.ToString();
      }
    }
  }
}

// Few, but under the sanitizers too.
TEST(SpecRunnerTest, TheExecutorAcceptsWhatIsValidAndRefusesTheRest) {
  const std::unique_ptr<Device> eigen = MakeEigenDevice();
  for (const Spec& spec : SpecTable::BuiltIn().all()) {
    const bool is_pointwise =
        FindSchema(spec.target)->kind == OpKind::kPointwise;
    EXPECT_THAT(Failed(RunSpec(spec, {{.count = is_pointwise ? 2 : 9}},
                               {eigen.get()}, {})
                           .value()),
                IsEmpty())
        << spec.target;
    if (is_pointwise) continue;
    EXPECT_THAT(Failed(RunSpec(spec, {{.count = 1}, /*invalid=*/true},
                               {eigen.get()}, {})
                           .value()),
                IsEmpty())
        << spec.target;
  }
}

std::string FirstFailure(Name op, const Kernel& kernel, const SpecRun& run) {
  const KernelTable kernels = WithKernel(op, kernel);
  const std::unique_ptr<Device> sound = MakeEigenDevice();
  const std::unique_ptr<Device> planted = MakeEigenDevice(kernels);
  const std::vector<Verdict> verdicts =
      RunSpec(SpecOf(op), run, {sound.get(), planted.get()}, {}).value();
  const auto failed = std::ranges::find_if(
      verdicts, [](const Verdict& each) { return !each.failures.empty(); });
  return failed == verdicts.end() ? ""
                                  : failed->test + " " + failed->failures[0];
}

absl::Status Zeros(const Call& call) {
  CopyInto(call.result(), call.operand(Argument(0)));
  return absl::OkStatus();
}

TEST(SpecRunnerTest, ReportsWrongValuesLaxKernelsAndCrashes) {
  EXPECT_THAT(FirstFailure("exp", Zeros, {{.count = 2}}),
              HasSubstr("value: in result 0"));
  EXPECT_THAT(FirstFailure("exp", Zeros, {{.count = 2}, false, /*out=*/true}),
              HasSubstr("out-agrees"));
  EXPECT_THAT(FirstFailure("gather", Zeros, {{.count = 2}, /*invalid=*/true}),
              HasSubstr("invalid:index.range"));
  EXPECT_THAT(
      FirstFailure("exp", [](const Call&) -> absl::Status { std::abort(); },
                   {{.count = 2}}),
      HasSubstr("crashed"));
}

TEST(ChecksTest, RulesOfEachKindPass) {
  for (const Name op : {"addmm", "argmax", "convolution_backward", "expand",
                        "gather", "index_put", "iota", "max.dim", "mean.dim",
                        "native_group_norm_backward", "reshape", "where.self"})
    EXPECT_THAT(FailedChecks(op, RuleRegistry::BuiltIn(), *MakeEigenDevice()),
                IsEmpty())
        << op;
}

TEST(ChecksTest, ChunkingCatchesAWrongAxis) {
  const auto chunking = ElementsAre("chunking_static", "chunking_dynamic");
  EXPECT_THAT(FailedWithRule("cumsum", {Pointwise()}), chunking);
  EXPECT_THAT(FailedWithRule("mm", {Axes("mk,kn->mn, k: max")}), chunking);
  // The bias would be added to each partial sum.
  const Rule& addmm = *RuleRegistry::BuiltIn().All().at("aten.addmm");
  EXPECT_THAT(FailedWithRule("addmm", {addmm.signature}), chunking);
}

TEST(ChecksTest, DynamicChunkingCatchesASizeThatIsTakenAsFixed) {
  Rule mean = *RuleRegistry::BuiltIn().All().at("aten.mean");
  mean.emit = [right = mean.emit](Builder& builder, Chunk chunk) {
    const bool is_static = Self(chunk.whole).numel().is_constant();
    return is_static ? right(builder, std::move(chunk))
                     : builder.Add(std::move(chunk.call));
  };
  EXPECT_THAT(FailedWithRule("mean.dim", mean),
              ElementsAre("chunking_dynamic"));
}

TEST(ChecksTest, LinearityCatchesAFalseClaim) {
  // The first holds for positive factors, and the second if `other` is zero.
  EXPECT_THAT(FailedWithRule("relu", {Pointwise(), {{0}}}),
              ElementsAre("linearity"));
  EXPECT_THAT(FailedWithRule("add.Tensor", {Pointwise(), {{0}}}),
              ElementsAre("linearity"));
}

TEST(ChecksTest, SchemaCatchesAKernelThatWritesToItsOperand) {
  const KernelTable kernels = WithKernel("clone", [](const Call& call) {
    CopyInto(call.result(), call.operand("self"));
    CopyInto(call.operand("self"), call.operand(Argument(1)));
    return absl::OkStatus();
  });
  EXPECT_THAT(
      FailedChecks("clone", RuleRegistry::BuiltIn(), *MakeEigenDevice(kernels)),
      Contains("schema"));
}

// Its results have a dim too many.
class Unsqueezing : public Device {
 public:
  absl::string_view name() const override { return "eigen"; }
  bool runs_loops() const override { return true; }
  absl::StatusOr<std::vector<Outcome>> Run(
      const std::vector<Job>& jobs) override {
    std::vector<Outcome> outcomes = MakeEigenDevice()->Run(jobs).value();
    for (Outcome& outcome : outcomes) {
      Layout& layout = outcome.results[0].layout;
      layout.shape.push_back(1);
      layout.strides.push_back(1);
    }
    return outcomes;
  }
};

TEST(ChecksTest, FakeTensorCatchesAWrongShape) {
  Unsqueezing device;
  EXPECT_THAT(FailedChecks("exp", RuleRegistry::BuiltIn(), device),
              ElementsAre("fake_tensor"));
}

TEST(ChecksTest, AReproNeedsNothingElseToShowTheFailure) {
  RuleRegistry rules = RuleRegistry::BuiltIn();
  rules.Add("aten.cumsum", {Pointwise()});
  CheckRun run = AllChecks(1);
  run.rules = &rules;
  int repros = 0;
  run.on_failure = [&](const Verdict&, const Trial& trial,
                       const std::vector<Tensor>& inputs) {
    const Graph expected = Parse(
        PrintText(WithInputsInlined(*trial.expected, trial.sizes, inputs)));
    const Graph actual =
        Parse(PrintText(WithInputsInlined(*trial.actual, trial.sizes, inputs)));
    EXPECT_THAT(expected.inputs(), IsEmpty());
    EXPECT_FALSE(CompareGraphs(expected, actual, {}).value().agree);
    ++repros;
  };
  ASSERT_TRUE(CheckOp(SpecOf("cumsum"), run, *MakeEigenDevice(), {}).ok());
  EXPECT_EQ(repros, 2);
}

absl::StatusOr<Failures> ParseFailures(absl::string_view text) {
  return Failures::Parse(
      text, [](const Failures::Entry&) { return absl::OkStatus(); });
}

TEST(FailuresTest, JudgesVerdictsByVersion1) {
  const Failures known =
      ParseFailures(ReadFile("tests/frozen/failures_v1.txt").value()).value();
  auto judge = [&](const char* op, const char* test,
                   std::vector<std::string> failures) {
    return known.Judge({op, test, 1, std::move(failures)});
  };
  EXPECT_EQ(judge("aten.exp.default", "schema@eigen", {"x"}),
            Standing::kExpectedFailure);
  EXPECT_EQ(judge("aten.exp.default", "schema@eigen", {}),
            Standing::kUnexpectedSuccess);
  EXPECT_EQ(judge("aten.exp.default", "linearity@eigen", {"x"}),
            Standing::kFailed);
  EXPECT_EQ(judge("aten.exp.default", "valid@torch-cuda", {}),
            Standing::kSkipped);
  EXPECT_EQ(judge("aten.mm.default", "valid@eigen", {"mm(f16[2])"}),
            Standing::kExpectedFailure);
  EXPECT_EQ(
      judge("aten.mm.default", "valid@eigen", {"mm(f16[2])", "mm(f32[2])"}),
      Standing::kFailed);
}

TEST(FailuresTest, RefusesAnUntidyFile) {
  EXPECT_THAT(ErrorOf(ParseFailures("b | t | skip | r\n\na | t | skip | r")),
              HasSubstr("3: the file must be sorted"));
  EXPECT_THAT(ErrorOf(ParseFailures("a | t | skip | r\na | t | xfail | r")),
              HasSubstr("listed already"));
  EXPECT_THAT(ErrorOf(ParseFailures("a | t | skip |")), HasSubstr("reason"));
  EXPECT_THAT(ErrorOf(ParseFailures("a | t | fails | r")),
              HasSubstr("xfail or skip"));
  EXPECT_THAT(ErrorOf(ParseFailures("# autochunk failures, version 2")),
              HasSubstr("version 2"));
}

// In parts, which the test's shards share out.
class RandomGraphsTest : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(FuzzTest, RandomGraphsTest, testing::Range(0, 4));

TEST_P(RandomGraphsTest, AreChunkedWithoutFault) {
  constexpr int kCount = 75;
  int chunked = 0;
  for (int i = 0; i < kCount; ++i) {
    const int seed = GetParam() * kCount + i;
    const FuzzCase fuzz_case = MakeFuzzCase(seed);
    const FuzzResult result = RunFuzzCase(fuzz_case.graph, fuzz_case).value();
    EXPECT_FALSE(result.fault)
        << "seed " << seed << ": " << result.fault.value().ToString();
    chunked += result.finding == FuzzResult::Finding::kAgrees ? 1 : 0;
  }
  EXPECT_GT(chunked, kCount * 2 / 3);
}

// In each, two computations of one element would meet in a comparison.
TEST(FuzzTest, ValuesThatOverlapsAndSplitsComputeTwice) {
  for (const int seed : {10048, 15409, 46832, 48941}) {
    const FuzzCase fuzz_case = MakeFuzzCase(seed);
    const FuzzResult result = RunFuzzCase(fuzz_case.graph, fuzz_case).value();
    EXPECT_FALSE(result.fault.has_value()) << "seed " << seed;
  }
}

TEST(FuzzTest, RandomGraphsGetKernelsWithoutFault) {
  constexpr int kCount = 150;
  int tiled = 0;
  for (int seed = 0; seed < kCount; ++seed) {
    const FuzzCase fuzz_case = MakeKernelFuzzCase(seed);
    const FuzzResult result = RunFuzzCase(fuzz_case.graph, fuzz_case).value();
    EXPECT_FALSE(result.fault)
        << "seed " << seed << ": " << result.fault.value().ToString();
    tiled += result.finding == FuzzResult::Finding::kAgrees ? 1 : 0;
  }
  EXPECT_GT(tiled, kCount / 5);
}

TEST(FuzzTest, ATieBetweenEqualRowsIsNoFault) {
  for (const int seed : {21441, 41333}) {
    const FuzzCase fuzz_case = MakeFuzzCase(seed);
    EXPECT_FALSE(RunFuzzCase(fuzz_case.graph, fuzz_case).value().fault) << seed;
  }
}

// A root of a region's input; a slice of a scatter to a higher rank, in a fused
// loop; and the peak of a copy that nothing reads.
TEST(FuzzTest, RareGraphsAreChunkedAndAgree) {
  for (const int seed : {11437, 33562, 31522, 40040, 42903}) {
    const FuzzCase fuzz_case = MakeFuzzCase(seed);
    EXPECT_EQ(RunFuzzCase(fuzz_case.graph, fuzz_case).value().finding,
              FuzzResult::Finding::kAgrees)
        << seed;
  }
}

TEST(FuzzTest, FindsAndMinifiesAWrongRule) {
  RuleRegistry rules = RuleRegistry::BuiltIn();
  rules.Add("aten.flip", {Pointwise()});
  for (int seed = 0; seed < 300; ++seed) {
    const FuzzCase fuzz_case = MakeFuzzCase(seed, rules);
    if (!std::ranges::any_of(fuzz_case.graph.nodes(), [](const Node* node) {
          return node->Is("aten.flip");
        }))
      continue;
    const std::optional<Fault> fault =
        RunFuzzCase(fuzz_case.graph, fuzz_case).value().fault;
    if (!fault) continue;
    const Graph least = MinifyFuzzCase(fuzz_case, *fault);
    EXPECT_LT(least.size(), fuzz_case.graph.size());
    EXPECT_THAT(PrintText(least), HasSubstr("aten.flip"));
    return;
  }
  FAIL() << "no graph showed the fault";
}

}  // namespace
}  // namespace autochunk::opcheck
