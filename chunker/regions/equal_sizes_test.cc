#include "chunker/regions/equal_sizes.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// Rows are `a*b` in the logits, and `labels` in what is looked up in them.
std::string Found(const std::string& labels, const Sizes& sizes) {
  const Graph graph = Parse(absl::StrCat(
      R"(def forward(self, x: "f64[a*b, 2]", w: "f64[2, 170]", y: "i64[)",
      labels, R"(, 1]"):
    z = aten.mm(x, w); picked = aten.gather(z, 1, y)
    return picked)"));
  const Options options{.sizes = sizes};
  std::string found;
  for (const auto& [symbol, value] : EqualSizes(graph, Context::For(options)))
    absl::StrAppend(&found, symbol, "=", value.ToString(), ";");
  return found;
}

TEST(EqualSizesTest, SolvesForOneSymbolAtATime) {
  EXPECT_EQ(Found("c*d", {{"a", 4}, {"b", 9}, {"c", 9}, {"d", 4}}), "a=d;b=c;");
  EXPECT_EQ(Found("c", {{"a", 4}, {"b", 9}, {"c", 36}}), "c=a*b;");
  EXPECT_EQ(Found("c*d + c", {{"a", 4}, {"b", 9}, {"c", 4}, {"d", 8}}),
            "a=c;b=d + 1;");
}

TEST(EqualSizesTest, KeepsTheSymbolsOfOneShapeApart) {
  EXPECT_EQ(Found("c*d", {{"a", 6}, {"b", 6}, {"c", 6}, {"d", 6}}), "a=c;b=d;");
}

TEST(EqualSizesTest, LeavesWhatDiffersOrHasNoPolynomial) {
  EXPECT_EQ(Found("c", {{"a", 4}, {"b", 9}, {"c", 35}}), "");
  EXPECT_EQ(Found("c*d", {{"a", 4}, {"b", 9}, {"c", 3}, {"d", 12}}), "");
}

}  // namespace
}  // namespace autochunk
