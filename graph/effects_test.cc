#include "graph/effects.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "graph/storages.h"
#include "tests/support.h"

namespace autochunk {
namespace {

// The names of what a call on `a` to `e` writes to, and of what it aliases.
std::string EffectsOf(const std::string& call) {
  const Graph graph =
      Parse(absl::StrCat("def forward(self, a: f32[4], b: f32[4], c: f32[4], "
                         "d: f32[4], e: f32[4]):\n    r = ",
                         call, "\n    return (r,)"));
  std::string names;
  for (const Node* input : WrittenInputs(*graph.Find("r")))
    names += input->name();
  names += "/";
  for (const Node* input : AliasedInputs(*graph.Find("r")))
    names += input->name();
  return names;
}

TEST(EffectsTest, ComeFromSchemas) {
  EXPECT_EQ(EffectsOf("aten.add.Tensor(a, b)"), "/");
  EXPECT_EQ(EffectsOf("aten.median.default(a)"), "/");
  EXPECT_EQ(EffectsOf("aten.add_.Tensor(a, b)"), "a/a");
  EXPECT_EQ(EffectsOf("aten.add.out(a, b, out=c)"), "c/c");
  EXPECT_EQ(EffectsOf("aten.sort.values(a, values=b, indices=c)"), "bc/bc");
  EXPECT_EQ(EffectsOf("aten._foreach_mul_.List([a, b], [c, d])"), "ab/ab");
  EXPECT_EQ(
      EffectsOf(
          "aten.native_batch_norm.default(a, b, c, d, e, True, 0.1, 0.1)"),
      "de/");
  EXPECT_EQ(EffectsOf("aten.broadcast_tensors.default([a, b])"), "/ab");
  EXPECT_EQ(EffectsOf("aten.unfold.default(a, 0, 2, 1)"), "/a");
}

TEST(EffectsTest, AnUnknownOpMayDoAnythingUnlessItIsTagged) {
  EXPECT_EQ(EffectsOf("mylib.op.default(a, b)"), "ab/ab");
  EXPECT_EQ(EffectsOf("aten.not_invented_yet.default(a, b)"), "ab/ab");
  EXPECT_EQ(EffectsOf("mylib.op.default(a, b)  # tags: functional"), "/");
}

TEST(StoragesTest, FollowViewsButNotCopies) {
  const Graph graph = Parse(R"(
def forward(self, x: f32[4], y: f32[4]):
    made = aten.exp(x); view = aten.slice(made, 0, 1); copy = aten.clone(made)
    pair = aten.sort(y); values = pair[0]; indices = pair[1]
    first = aten.add_.Tensor(view, 1); second = aten.mul_.Tensor(values, 2)
    return (copy, indices, first, second))");
  const Storages storages(
      graph, [](const Node* node) { return MayHaveEffects(*node); });
  auto at = [&](const char* name) { return graph.Find(name); };
  EXPECT_EQ(storages.WriterAfter(at("made"), at("made")), at("first"));
  EXPECT_EQ(storages.WriterBefore(at("made"), at("second")), at("first"));
  EXPECT_EQ(storages.WriterBetween(at("values"), at("pair"), at("first")),
            nullptr);
  for (const char* unwritten : {"x", "copy", "indices"})
    EXPECT_TRUE(storages.WritersOf(at(unwritten)).empty()) << unwritten;
  EXPECT_EQ(storages.ClassOf(at("x")), storages.ClassOf(at("y")));
}

}  // namespace
}  // namespace autochunk
