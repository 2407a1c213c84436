#include <algorithm>
#include <vector>

#include "base/bytes.h"
#include "chunker/report/describe.h"
#include "graph/loop.h"

namespace autochunk {
namespace {

constexpr int64_t kMaxSamples = 240;
constexpr size_t kMaxValues = 8;

void ListPeak(const MemoryProfile& memory, Timeline& timeline) {
  std::vector<ValueReport>& values = timeline.at_peak;
  double rest = memory.peak;
  for (const MemoryProfile::Allocation& live : memory.LiveAtPeak()) {
    rest -= live.bytes;
    if (values.size() == kMaxValues) {
      timeline.others_at_peak += SaturatedBytes(std::min(
          live.bytes, 0x1p62 - static_cast<double>(timeline.others_at_peak)));
    } else if (live.bytes > 0) {
      values.push_back({live.node->name(), live.node->type().Brief(),
                        SaturatedBytes(live.bytes), live.node->location()});
    }
  }
  const Node* node = memory.peak_node;
  if (rest < 1) return;
  values.push_back(
      {node->name(),
       IsLoop(*node) ? "the values of one chunk" : "the kernel's own memory",
       SaturatedBytes(rest), node->location()});
  std::ranges::stable_sort(values, std::greater<>(), &ValueReport::bytes);
}

}  // namespace

Timeline DescribeMemory(const Graph& graph, const MemoryProfile& memory) {
  std::vector<Node*> nodes = graph.nodes();
  std::erase_if(
      nodes, [](const Node* node) { return node->op() == Op::kPlaceholder; });
  Timeline timeline{.nodes = std::ssize(nodes)};
  timeline.backward =
      std::ranges::find_if(nodes,
                           [](const Node* node) {
                             return node->op() != Op::kOutput &&
                                    std::ranges::any_of(node->inputs(),
                                                        &Node::is_tangent);
                           }) -
      nodes.begin();
  const int64_t count = std::min(timeline.nodes, kMaxSamples);
  for (int64_t i = 0; i < count; ++i) {
    const auto first = nodes.begin() + i * timeline.nodes / count;
    const Node* fullest = *std::ranges::max_element(
        first, nodes.begin() + (i + 1) * timeline.nodes / count, {},
        [&](const Node* node) { return memory.during[node]; });
    timeline.samples.push_back({first - nodes.begin(),
                                SaturatedBytes(memory.during[fullest]),
                                fullest->name(), fullest->location()});
  }
  ListPeak(memory, timeline);
  return timeline;
}

}  // namespace autochunk
