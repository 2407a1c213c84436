#include "chunker/stages/candidates.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/types/span.h"
#include "chunker/regions/large_values.h"
#include "chunker/stages/needed_rows.h"
#include "chunker/stages/splits.h"
#include "graph/schema.h"
#include "graph/tiles.h"
#include "graph/traits.h"

namespace autochunk {
namespace {

// A way with room for this many chunks ends the search.
constexpr int64_t kRoomWithoutWindows = 64;
constexpr int64_t kRoomWithoutSplits = 8;
constexpr size_t kMostThresholds = 4;

// The sizes up to which a way might keep values, smallest first.
std::vector<int64_t> Thresholds(std::vector<int64_t> bytes) {
  std::erase(bytes, 0);
  std::ranges::sort(bytes);
  bytes.erase(std::unique(bytes.begin(), bytes.end()), bytes.end());
  bytes.resize(std::min(bytes.size(), kMostThresholds));
  return bytes;
}

bool StoresTiles(const Graph& graph) {
  return std::ranges::any_of(
      graph.nodes(), [](const Node* node) { return IsStoredTiles(*node); });
}

// Collects the ways of one region.
class WayFinder {
 public:
  WayFinder(const Analysis& analysis, int region, const Context& context)
      : analysis_(analysis),
        region_(region),
        scope_{analysis.phases[region], analysis.boundaries[region],
               analysis.regions.list[region].floor, context} {
    own_.ways.push_back({Own(analysis.excerpts[region].graph.Clone())});
  }

  Candidates Run(std::vector<Form> forms) && {
    const Graph canonical = forms[0].graph.Clone();
    for (Form& form : forms) AddWays(std::move(form));
    if (Room() == 0 && IsResidualStream(canonical)) return std::move(own_);
    if (Room() == 0) {
      for (Form& form : FormsOf(analysis_, region_, FormRow::When::kLastResort,
                                scope_.context))
        AddWays(std::move(form));
    }
    std::optional<Graph> windowed;
    // Cut by its channels, a convolution reads all of its picture each time.
    if (Room() < kRoomWithoutWindows ||
        ConvolvesFewPictures(*analysis_.regions.list[region_].seed,
                             scope_.context))
      windowed = WindowedForm(analysis_, region_, scope_.context);
    Scope scope = scope_;
    scope.has_windows = windowed.has_value();
    if (windowed) AddWindowedWays(*windowed, scope);
    for (const int64_t wanted : {kRoomWithoutSplits, int64_t{2}}) {
      scope.least_extent = wanted;
      if (Room() < wanted)
        AddSplitWays(windowed ? *windowed : canonical, scope);
    }
    return std::move(own_);
  }

 private:
  const Staging* Own(std::unique_ptr<Staging> staging) {
    return own_.forms.emplace_back(std::move(staging)).get();
  }
  const Staging* Own(Graph graph) {
    return Own(std::make_unique<Staging>(Staging{std::move(graph)}));
  }

  // Cutting one around what it hands on saves nothing. And a region with ways
  // is priced as if it held its inputs to its end, here those of all layers.
  bool IsResidualStream(const Graph& form) const {
    int lead_of_products = 0;
    for (const Node* node : form.nodes()) {
      if (HasKind(*node, OpKind::kMatmul)) ++lead_of_products;
      if (Has(*node, Trait::kConvolves)) --lead_of_products;
    }
    return lead_of_products >= 0 && !own_.refusals.empty() &&
           own_.refusals[0].code == "too-many-stages";
  }

  // The most chunks that all loops of some way can have.
  int64_t Room() const {
    int64_t most = 0;
    for (const Way& way : absl::MakeSpan(own_.ways).subspan(1)) {
      int64_t room = kRoomWithoutWindows;
      for (const Stage& stage : way.stages)
        room =
            std::min(room, stage.extent.Evaluate(scope_.context.sizes).value());
      most = std::max(most, room);
    }
    return most;
  }

  void AddWays(Form form) {
    if (form.is_tiled && !StoresTiles(form.graph)) {
      // Nothing is left to cut, nor a loop to compute gradients in.
      if (form.factors_tangent || form.has_idle_rows) return;
      own_.ways.push_back(
          {.staging = Own(std::move(form.graph)), .is_tiled = true});
      return;
    }
    const Staging* staging = Own(Prepare(std::move(form.graph), scope_));
    Found found = FindStages(*staging, scope_);
    // Their refusals would name values that the user has never seen.
    if (found.ways.empty() && own_.refusals.empty() && !form.is_tiled &&
        !form.has_idle_rows)
      own_.refusals = std::move(found.refusals);
    for (std::vector<Stage>& stages : found.ways) {
      if (form.has_idle_rows) {
        stages[0].needed = NeededRows(*staging, stages, scope_.phases);
        if (stages[0].needed == nullptr) continue;
      }
      own_.ways.push_back(
          {staging, std::move(stages), form.factors_tangent, form.is_tiled});
    }
  }

  // Margins add up through the layers, and each stage repeats those before it.
  // So other ways leave the smaller values whole, or keep some on the way.
  void AddWindowedWays(const Graph& form, Scope scope) {
    const int64_t largest =
        scope.context.Numel(analysis_.regions.list[region_].seed);
    size_t last_count = 0;
    for (const int64_t floor : {scope.floor, largest / 9, largest / 3}) {
      if (floor < scope.floor) continue;
      scope.floor = floor;
      const Staging* staging = Own(Prepare(form.Clone(), scope));
      const size_t count = std::ranges::count_if(
          staging->graph.nodes(),
          [&](const Node* node) { return staging->large[node]; });
      if (std::exchange(last_count, count) == count) continue;
      Found found = FindStages(*staging, scope);
      if (found.ways.empty() && !found.refusals.empty())
        own_.refusals = std::move(found.refusals);
      AddThoseWithWindows(staging, std::move(found.ways));
      for (const int64_t bytes : Thresholds(std::move(found.repeated_bytes)))
        AddThoseWithWindows(staging,
                            FindStages(*staging, scope, {}, bytes).ways);
    }
  }

  void AddThoseWithWindows(const Staging* staging,
                           std::vector<std::vector<Stage>> ways) {
    for (std::vector<Stage>& stages : ways) {
      if (std::ranges::any_of(
              stages, [](const Stage& stage) { return HasWindows(stage); }))
        own_.ways.push_back({staging, std::move(stages)});
    }
  }

  void AddSplitWays(const Graph& form, const Scope& scope) {
    for (Splitting& splitting : FindSplits(form, scope)) {
      const Staging* staging = Own(std::move(splitting.staging));
      for (std::vector<Stage>& stages : splitting.ways)
        own_.ways.push_back({.staging = staging,
                             .stages = std::move(stages),
                             .is_split = splitting.keeps_whole});
    }
  }

  const Analysis& analysis_;
  int region_;
  Scope scope_;
  Candidates own_;
};

bool SkipsRows(const Way& way) {
  return way.stages.size() == 1 && way.stages[0].needed != nullptr;
}

// No estimate knows how many rows are idle, so a way that skips them takes the
// place of its like.
void DropOutdoneWays(std::vector<Way>& ways, const Target& target) {
  const std::vector<Way> all = ways;
  auto outdoes = [&](const Way& a, const Way& b) {
    if (target.forces_kernels && a.is_tiled != b.is_tiled) return a.is_tiled;
    return SkipsRows(a) && !SkipsRows(b) && b.stages.size() == 1 &&
           a.is_tiled == b.is_tiled && a.factors_tangent == b.factors_tangent &&
           a.stages[0].phase == b.stages[0].phase &&
           a.stages[0].extent.ExactDiv(b.stages[0].extent);
  };
  ways.erase(std::remove_if(ways.begin() + 1, ways.end(),
                            [&](const Way& way) {
                              return std::ranges::any_of(
                                  all, [&](const Way& other) {
                                    return outdoes(other, way);
                                  });
                            }),
             ways.end());
}

}  // namespace

std::vector<Candidates> FindCandidates(const Analysis& analysis,
                                       std::vector<RegionForms> forms,
                                       const Context& context) {
  std::vector<Candidates> all(forms.size());
  for (int region = 0; region < std::ssize(all); ++region) {
    auto& [list, obstacle] = forms[region];
    if (list.empty()) continue;
    all[region] = WayFinder(analysis, region, context).Run(std::move(list));
    all[region].obstacle_to_kernels = std::move(obstacle);
    DropOutdoneWays(all[region].ways, context.target);
  }
  return all;
}

}  // namespace autochunk
