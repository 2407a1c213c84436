#ifndef AUTOCHUNK_CHUNKER_SUPPORT_CALL_TEXT_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_CALL_TEXT_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "graph/node.h"

namespace autochunk {

// A key that is the same for calls that differ only in inputs of one name.
inline std::string CallText(
    const Node& node, absl::FunctionRef<std::string(const Node*)> name_of) {
  const NodeSpec spec = node.MapSlots([&](const Argument& slot) {
    return Argument::Expr(name_of(slot.node()));
  });
  std::string text = spec.target + Argument::List(spec.args).ToString();
  for (const auto& [key, argument] : spec.kwargs)
    absl::StrAppend(&text, key, "=", argument.ToString(), ",");
  return text;
}

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_CALL_TEXT_H_
