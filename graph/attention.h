// The calls that compute scaled dot-product attention as one kernel.

#ifndef AUTOCHUNK_GRAPH_ATTENTION_H_
#define AUTOCHUNK_GRAPH_ATTENTION_H_

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

// These take a survey of a mask in the mask's place; see chunker/masks/.
inline constexpr absl::string_view kAttentionTarget =
    "autochunk.attention.default";
inline constexpr absl::string_view kAttentionBackwardTarget =
    "autochunk.attention_backward.default";

struct AttentionCall {
  // Such as "efficient_attention". Empty where it is chosen at run time.
  std::string kernel;
  Node* query = nullptr;
  Node* key = nullptr;
  Node* value = nullptr;
  Node* mask = nullptr;
  bool is_causal = false;
  bool has_dropout = false;
  Argument scale;
  // Null but in a backward call: the gradient of the result, the result, and
  // the log-sum-exp of the scores.
  Node* gradient = nullptr;
  Node* result = nullptr;
  Node* log_sum_exp = nullptr;
};

// Absent for any other call, and where an operand's type is unknown.
std::optional<AttentionCall> AsAttention(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_ATTENTION_H_
