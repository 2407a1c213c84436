#include "graph/attention.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

struct AttentionOp {
  std::string kernel;
  std::vector<std::string> parameters;  // "_" for one that does not matter.
};

absl::flat_hash_map<std::string, AttentionOp> MakeAttentionTable() {
  absl::flat_hash_map<std::string, AttentionOp> table;
  auto add = [&](const char* kernel, const char* forward,
                 const char* backward) {
    const std::string op = absl::StrCat("aten._scaled_dot_product_", kernel);
    table[op] = {
        kernel, absl::StrSplit(absl::StrCat("query key value ", forward), ' ')};
    table[op + "_backward"] = {
        kernel, absl::StrSplit(
                    absl::StrCat("grad_out query key value ", backward), ' ')};
  };
  add("flash_attention_for_cpu", "dropout_p is_causal",
      "out logsumexp dropout_p is_causal");
  add("flash_attention", "dropout_p is_causal",
      "out logsumexp _ _ _ _ dropout_p is_causal");
  add("efficient_attention", "attn_mask _ dropout_p is_causal",
      "attn_mask out logsumexp _ _ dropout_p _ is_causal");
  add("cudnn_attention", "attn_mask _ dropout_p is_causal",
      "out logsumexp _ _ attn_mask _ _ _ _ dropout_p is_causal");
  table["aten.scaled_dot_product_attention"] = {
      "", {"query", "key", "value", "attn_mask", "dropout_p", "is_causal"}};
  return table;
}

AttentionCall WithSurvey(const Node& node) {
  const Arguments& operands = node.args()[3].items();
  AttentionCall call{.query = operands[0].node(),
                     .key = operands[1].node(),
                     .value = operands[2].node()};
  if (node.target() == kAttentionBackwardTarget)
    call.gradient = node.args().back().items()[0].node();
  return call;
}

}  // namespace

std::optional<AttentionCall> AsAttention(const Node& node) {
  if (node.op() != Op::kCallFunction || node.schema() != nullptr ||
      node.tags().opaque)
    return std::nullopt;
  // Only the pass gives facts, so these are its own calls.
  if (node.spec().facts != nullptr &&
      (node.target() == kAttentionTarget ||
       node.target() == kAttentionBackwardTarget))
    return WithSurvey(node);
  static const auto* const kTable = new auto(MakeAttentionTable());
  const auto found = kTable->find(WithoutOverload(node.target()));
  if (found == kTable->end()) return std::nullopt;
  const std::vector<std::string>& names = found->second.parameters;
  auto given = [&](absl::string_view name) {
    const size_t position = std::ranges::find(names, name) - names.begin();
    if (position < std::min(names.size(), node.args().size()))
      return node.args()[position];
    for (const auto& [key, argument] : node.kwargs()) {
      if (key == name || (key == "attn_bias" && name == "attn_mask"))
        return argument;
    }
    return Argument();
  };
  auto is_set = [&](absl::string_view name) {
    const Argument argument = given(name);
    return argument.is_number() ? argument.number() != 0 : !argument.is_none();
  };
  AttentionCall call{found->second.kernel,      given("query").node(),
                     given("key").node(),       given("value").node(),
                     given("attn_mask").node(), is_set("is_causal"),
                     is_set("dropout_p"),       given("scale"),
                     given("grad_out").node(),  given("out").node(),
                     given("logsumexp").node()};
  auto is_matrix = [](const Node* operand) {
    return operand != nullptr && operand->type().tensor() != nullptr &&
           operand->tensor().rank() >= 2;
  };
  if (!is_matrix(call.query) || !is_matrix(call.key) ||
      !is_matrix(call.value) ||
      (call.mask != nullptr && call.mask->type().tensor() == nullptr))
    return std::nullopt;
  return call;
}

}  // namespace autochunk
