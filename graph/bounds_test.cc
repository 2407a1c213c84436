#include "graph/bounds.h"

#include <algorithm>

#include "formats/syntax/type_text.h"
#include "graph/shapes.h"
#include "tests/support.h"

namespace autochunk {
namespace {

TEST(BoundsTest, ProveOnlyWhatHoldsForEveryValue) {
  const Bounds bounds({{"n", 8}}, {SymInt::Symbol("s")});
  auto holds = [&](const char* size, int64_t bound) {
    return bounds.IsAtLeast(ParseSize(size).value(), bound);
  };
  EXPECT_TRUE(holds("2*n - 1", 15));
  EXPECT_FALSE(holds("2*n - 1", 16));
  EXPECT_TRUE(holds("n*s + n//4", 2));
  EXPECT_TRUE(holds("Max(k, 1)", 1));
  EXPECT_FALSE(holds("Min(k, 1)", 0));
  EXPECT_FALSE(holds("k", 0));
  EXPECT_FALSE(holds("n - s", 0));
}

TEST(BoundsTest, RowsOfABatchWithoutTheirLast) {
  const Bounds bounds({{"b", 2}, {"t", 3}});
  EXPECT_TRUE(bounds.IsAtLeast(ParseSize("b*t - b").value(), 4));
  EXPECT_FALSE(bounds.IsAtLeast(ParseSize("b*t - b").value(), 5));
  EXPECT_FALSE(bounds.IsAtLeast(ParseSize("b*t - 4*b").value(), -100));
}

TEST(BoundsTest, ASliceIsPythonsAtEverySize) {
  const Graph graph = Parse(R"py(
def forward(self, x: "f32[n]", a: "Sym(a)", b: "Sym(b)"):
    y = aten.slice.Tensor(x, 0, a, b)
    return (y,))py");
  const SliceRange range = RangeOf(*graph.Find("y"), SymInt::Symbol("n"));
  for (const int64_t n : {0, 1, 4}) {
    auto place = [&](int64_t i) {
      return std::clamp<int64_t>(i < 0 ? i + n : i, 0, n);
    };
    for (int64_t a = -6; a <= 6; ++a) {
      for (int64_t b = -6; b <= 6; ++b) {
        const Sizes sizes = {{"n", n}, {"a", a}, {"b", b}};
        const int64_t length = std::max<int64_t>(place(b) - place(a), 0);
        EXPECT_EQ(range.length.Evaluate(sizes), length);
        EXPECT_TRUE(length == 0 || range.start.Evaluate(sizes) == place(a));
      }
    }
  }
}

}  // namespace
}  // namespace autochunk
