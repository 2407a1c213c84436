// Kernels are compared with PyTorch's in python/tests/test_executor.py.

#include <cmath>
#include <string>
#include <vector>

#include "diagnose/compare.h"
#include "diagnose/measure.h"
#include "runtime/executor.h"
#include "runtime/inputs.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::HasSubstr;
using ::testing::Lt;

// `n` is 0, 1, ... 5 and `x` is the same as a [2, 3] matrix of floats.
absl::StatusOr<std::vector<Tensor>> Outputs(const std::string& lines) {
  Allocator allocator;
  return Execute(Parse("def forward(self):\n  n = prims.iota(6); f = "
                       "prims.convert_element_type(n, torch.float32); "
                       "x = aten.view.default(f, [2, 3])\n  " +
                       lines + "\n  return r"),
                 {}, {}, allocator);
}

std::vector<double> Values(const std::string& lines) {
  return Outputs(lines).value()[0].ToVector();
}

TEST(ExecutorTest, SelectsAmongNansAsPyTorchDoes) {
  // Two NaNs, and then four numbers that rise.
  auto index = [](const std::string& call) {
    return Values("s = aten.sub(f, 2); l = aten.log(s); p = " + call +
                  "; r = operator.getitem(p, 1)");
  };
  EXPECT_THAT(index("aten.median.dim(l, 0)"), ElementsAre(0));
  EXPECT_THAT(index("aten.nanmedian.dim(l, 0)"), ElementsAre(3));
  EXPECT_THAT(index("aten.kthvalue(l, 4)"), ElementsAre(5));
  EXPECT_THAT(index("aten.kthvalue(l, 5)"), ElementsAre(0));
}

TEST(ExecutorTest, Computes) {
  EXPECT_THAT(Values("t = aten.t(x); r = aten.mm(x, t)"),
              ElementsAre(5, 14, 14, 50));
  EXPECT_THAT(Values("t = aten.t(x); r = aten.reshape(t, [6])"),
              ElementsAre(0, 3, 1, 4, 2, 5));
  EXPECT_THAT(Values("s = aten.sub(n, 3); r = aten.remainder(s, 2)"),
              ElementsAre(1, 0, 1, 0, 1, 0));
  EXPECT_THAT(Values("l = aten.log(x); r = aten.exp(l)")[0], 0);
}

TEST(ExecutorTest, RoundsAndWrapsAsTheDTypeDoes) {
  EXPECT_THAT(Values("s = aten.add(n, 255); r = prims.convert_element_type(s, "
                     "torch.bfloat16)"),
              ElementsAre(255, 256, 256, 258, 260, 260));
  EXPECT_THAT(Values("s = aten.add(n, 254); r = prims.convert_element_type(s, "
                     "torch.uint8)"),
              ElementsAre(254, 255, 0, 1, 2, 3));
  EXPECT_TRUE(
      std::isinf(Values("s = aten.mul(f, 70000); r = "
                        "prims.convert_element_type(s, torch.float16)")[1]));
}

TEST(ExecutorTest, NamesWhatItCannotDo) {
  EXPECT_THAT(ErrorOf(Outputs("r = aten.index_select(x, 0, n)")),
              HasSubstr("index 2 is out of range for size 2"));
  EXPECT_THAT(ErrorOf(Outputs("r = mylib.f(x)")),
              HasSubstr("cannot run this call of mylib.f"));
}

TEST(ExecutorTest, ViewsAreFreeAndValuesGoAtTheirLastUse) {
  const Graph graph = Parse(R"(
def forward(self, x: "f32[100, 10]"):
    a = aten.exp(x)
    t = aten.t(a)
    b = aten.exp(t)
    c = aten.exp(b)
    e = aten.expand(c, [7, 10, 100])
    return e)");
  EXPECT_EQ(Measure(graph, {}, /*seed=*/0).value().peak_bytes, 2 * 4000);
}

TEST(ExecutorTest, RefusesARunThatCannotFit) {
  const Graph graph = Parse(
      "def forward(self):\n  r = aten.full([1048576, 1073741824], 0.0)\n  "
      "return r");
  EXPECT_THAT(ErrorOf(Measure(graph, {}, /*seed=*/0)),
              HasSubstr("needs 4.0 PiB of memory"));
  EXPECT_THAT(
      ErrorOf(Allocator(100).Allocate(DType::kF64, Layout::Contiguous({13}))),
      HasSubstr("cannot allocate 104 B"));
}

TEST(InputsTest, LabelsAreInRangeOrIgnored) {
  const Graph graph = Parse(R"(
def forward(self, x: "f32[200, 3]", y: "i64[200]"):
    valid = aten.ne(y, -100)
    safe = aten.where(valid, y, 0)
    column = aten.unsqueeze(safe, 1)
    r = aten.gather(x, 1, column)
    return r)");
  Allocator allocator;
  EXPECT_THAT(RandomInputs(graph, {}, {}, allocator).value()[1].ToVector(),
              AllOf(Each(AnyOf(-100, AllOf(Ge(0), Lt(3)))), Contains(-100),
                    Contains(2)));
}

TEST(CompareTest, NoticesSmallErrorsAndProvesNothingFromNans) {
  auto graph = [](const std::string& call) {
    return Parse("def forward(self, x: \"f32[9, 9]\"):\n  r = " + call +
                 "\n  return r");
  };
  EXPECT_TRUE(
      CompareGraphs(graph("aten.mul(x, 2)"), graph("aten.add(x, x)"), {})
          .value()
          .agree);
  EXPECT_FALSE(
      CompareGraphs(graph("aten.mul(x, 2)"), graph("aten.mul(x, 2.001)"), {})
          .value()
          .agree);
  EXPECT_FALSE(CompareGraphs(graph("aten.abs(x)"), graph("aten.sqrt(x)"), {})
                   .value()
                   .agree);
  EXPECT_THAT(CompareGraphs(graph("aten.abs(x)"), graph("aten.sum(x)"), {})
                  .value()
                  .summary,
              HasSubstr("output 0 is f32[9, 9] in one"));
  EXPECT_THAT(ErrorOf(CompareGraphs(graph("aten.mul(x, nan)"),
                                    graph("aten.mul(x, nan)"), {})),
              HasSubstr("prove nothing"));
}

}  // namespace

}  // namespace autochunk
