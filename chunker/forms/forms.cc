#include "chunker/forms/forms.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "chunker/forms/idle_rows.h"
#include "chunker/support/call_text.h"
#include "graph/schema.h"
#include "graph/views.h"
#include "propagate/engine.h"

namespace autochunk {
namespace {

using When = FormRow::When;

// For a node, the first row that applies is taken.
constexpr auto kForms = std::to_array<FormRow>({
    {"clone(x) = x", "nothing is copied", When::kLargeInnerResult, DropClone},
    {"view(view(x)) = view(x)", "cuts pass through fewer ops", When::kAnyNode,
     SimplifyView},
    {"put(x, part, v)[part] = v", "a write to a slice does not keep `x` whole",
     When::kLargeInnerResult, SimplifyOverwrite},
    {"addmm(b, x, w) = mm(x, w) + b", "Inductor adds the bias where it is read",
     When::kLargeResult, UnfuseBias},
    {"conv_backward(g, x, w)[0] = conv_transpose(g, w)",
     "each of the three gradients has a window of its own", When::kWindowed,
     SplitConvolutionBackward},
    {"scatter_add(zeros, 1, pool_indices, g) = max_pool_backward(g)",
     "Inductor's form of it has no rows", When::kWindowed,
     RecomposePoolGradient},
    {"upsample(x) = x[table]",
     "so too padding by reflection or replication; a table near a straight "
     "line is a window",
     When::kWindowed, SpellOutResampling},
    {"var(x) = mean(x * x) - mean(x)^2, in float64",
     "a norm's statistics take one loop", When::kWindowed, TakeMomentsAtOnce},
    {"group_norm(x) = (x - mean(x)) * rsqrt(var(x) + eps)",
     "a picture's rows can be cut", When::kWindowed, SpellOutGroupNorm},
    {"logsumexp(x) = m + log(sum(exp(x - m))), m = amax(x)",
     "so too `softmax`, `var`, `max.dim` and layer norm: sums and maxima merge "
     "across chunks",
     When::kLargeOperand, DecomposeReduction},
    {"cumsum(x) = cumsum(x.float()).to(x.dtype)",
     "a running total is not rounded to half precision", When::kLargeOperand,
     WidenScan},
    {"topk(x, k) = topk(topk(x.view(groups, -1), k).flatten(), k)",
     "the groups can be cut; a length that is prime or dynamic has none",
     When::kLargeOperand, RankByGroups},
    {"x[arange(n), y] = gather(x, 1, y[:, None])[:, 0]", "rows can be cut",
     When::kLargeOperand, SimplifyRowLookup},
    {"scatter(zeros, 1, y, v) = where(iota == y, v, 0)",
     "columns can be cut, it fuses, and its row sum is `v`",
     When::kLargeOperand, SimplifyOneHot},
    {"sum(x[rows]) = sum(sum(x, -1)[rows])",
     "rows can be cut; so too for its gradient", When::kLargeOperand,
     SimplifySelectedRows},
    {"f(m.view(B, T, V)) = f(m).view(B, T, -1)", "rows can be cut anywhere",
     When::kAnyNode, FlattenRows},
    {"(h @ w)[:-1] = h[:-1] @ w",
     "chunks line up again; so too for the zero padding that is its gradient",
     When::kAlternative, MoveSlices},
    {"softmax(x) = softmax(x)",
     "left as one op, it is faster without a compiler", When::kAlternative,
     KeepSoftmax},
    {"x + x.T = x + again(x).T", "each of the two has one cut",
     When::kLastResort, SeparateTransposes},
    {"gradients(t) = t * gradients(1)",
     "forward and backward can share one loop", When::kFromEach,
     FactorOutTangent},
});

const Subsystem kCandidates(Backend::kChunking, "candidates",
                            Subsystem::Kind::kCounted,
                            "looks for ways to cut one region");
const Subsystem kWindows(Backend::kChunking, "windows",
                         Subsystem::Kind::kSwitch,
                         "cuts into chunks that overlap");
const Subsystem kRewrites(Backend::kCanonicalize, "rewrites",
                          Subsystem::Kind::kCounted,
                          "replaces one node by a form that is easier to cut");
const Subsystem kCse(Backend::kCanonicalize, "cse", Subsystem::Kind::kSwitch,
                     "merges common subexpressions");

// Later rounds clean up after earlier ones; two or three reach a fixed point.
constexpr int kMaxRounds = 6;

bool MergeCommonSubexpressions(Graph& graph) {
  absl::flat_hash_map<std::string, Node*> first;
  bool changed = false;
  for (Node* node : graph.nodes()) {
    if (node->op() != Op::kCallFunction) continue;
    std::string key =
        CallText(*node, [](const Node* input) { return input->name(); });
    const auto [found, is_new] = first.emplace(std::move(key), node);
    if (is_new) continue;
    node->ReplaceAllUsesWith(found->second);
    graph.Erase(node);
    changed = true;
  }
  return changed;
}

bool IsInScope(const Node& node, When when, const Site& site) {
  auto is_large = [&](const Node* value) {
    return site.context.Numel(value) > site.floor;
  };
  switch (when) {
    case When::kLargeResult:
      return is_large(&node);
    case When::kLargeInnerResult:
      return is_large(&node) &&
             std::ranges::count(node.users(), Op::kOutput, &Node::op) == 0;
    case When::kLargeOperand:
      return std::ranges::any_of(
          (IsTupleElement(node) ? *node.inputs()[0] : node).inputs(), is_large);
    case When::kWindowed:
      return site.has_windows &&
             (is_large(&node) || IsInScope(node, When::kLargeOperand, site));
    default:
      return when == When::kAnyNode;
  }
}

Node* Simplify(Builder& builder, Node& node, const Site& site) {
  for (const FormRow& row : kForms) {
    if (!IsInScope(node, row.when, site)) continue;
    if (Node* simpler =
            std::get<NodeRewrite*>(row.rewrite)(builder, node, site.context))
      return simpler;
  }
  return nullptr;
}

std::vector<Graph> Rewritten(const Graph& graph, When when, const Site& site) {
  std::vector<Graph> graphs;
  for (const FormRow& row : kForms) {
    if (row.when != when) continue;
    if (std::optional<Graph> other =
            std::get<RegionRewrite*>(row.rewrite)(graph, site))
      graphs.push_back(*std::move(other));
  }
  return graphs;
}

Site SiteOf(const Analysis& analysis, int region, const Context& context) {
  return {analysis.excerpts[region].graph, analysis.regions.list[region].floor,
          analysis.phases[region], analysis.boundaries[region], context};
}

}  // namespace

std::span<const FormRow> FormTable() { return kForms; }

void Canonicalize(Graph& graph, const Site& site) {
  const Context& context = site.context;
  Builder builder(graph);
  bool changed = true;
  for (int round = 0; changed && round < kMaxRounds; ++round) {
    changed = false;
    for (Node* node : graph.nodes()) {
      if (!IsUnderstood(*node) || node->users().empty()) continue;
      builder.set_before(node);
      builder.set_location(node->location());
      Node* replacement = Simplify(builder, *node, site);
      if (replacement == nullptr || !context.Allows(kRewrites, node)) continue;
      node->ReplaceAllUsesWith(replacement);
      changed = true;
    }
    graph.EliminateDeadCode();
    if ((changed || round == 0) && context.Allows(kCse))
      changed |= MergeCommonSubexpressions(graph);
  }
}

std::vector<Form> FormsOf(const Analysis& analysis, int region, When when,
                          const Context& context) {
  const Site site = SiteOf(analysis, region, context);
  Graph canonical = site.original.Clone();
  Canonicalize(canonical, site);
  std::vector<Graph> graphs = Rewritten(canonical, when, site);
  if (when == When::kAlternative)
    graphs.insert(graphs.begin(), std::move(canonical));
  std::vector<Form> forms;
  for (Graph& graph : graphs) {
    std::vector<Graph> derived = Rewritten(graph, When::kFromEach, site);
    forms.push_back({std::move(graph)});
    for (Graph& each : derived)
      forms.push_back({std::move(each), /*factors_tangent=*/true});
  }
  for (size_t i = 0, count = forms.size(); i < count; ++i) {
    // Only a loop that does forward and backward has the rows to itself.
    if (!forms[i].factors_tangent) continue;
    if (std::optional<Graph> marked =
            WithIdleRows(forms[i].graph, analysis, region, context))
      forms.push_back({*std::move(marked), true, /*has_idle_rows=*/true});
  }
  return forms;
}

std::optional<Graph> WindowedForm(const Analysis& analysis, int region,
                                  const Context& context) {
  Site site = SiteOf(analysis, region, context);
  site.has_windows = true;
  if (!context.Allows(kWindows)) return std::nullopt;
  Graph graph = site.original.Clone();
  Canonicalize(graph, site);
  const bool has_any =
      std::ranges::any_of(graph.nodes(), [&](const Node* node) {
        return context.HasRule(node) &&
               IsInScope(*node, When::kWindowed, site) &&
               HasWindows(context.rules.SignatureWithWindows(*node));
      });
  return has_any ? std::optional(std::move(graph)) : std::nullopt;
}

std::vector<RegionForms> FindForms(const Analysis& analysis,
                                   const Context& context) {
  std::vector<RegionForms> forms(analysis.excerpts.size());
  for (int region = 0; region < std::ssize(forms); ++region) {
    if (analysis.IsMovable(region) &&
        context.Allows(kCandidates, analysis.regions.list[region].seed))
      forms[region].list =
          FormsOf(analysis, region, When::kAlternative, context);
  }
  return forms;
}

Graph FullyRewritten(const Analysis& analysis, int region,
                     const Context& context) {
  const Site site = SiteOf(analysis, region, context);
  Graph graph = site.original.Clone();
  Canonicalize(graph, site);
  return MoveSlices(graph, site).value_or(std::move(graph));
}

}  // namespace autochunk
