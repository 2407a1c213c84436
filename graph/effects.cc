#include "graph/effects.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "graph/loop.h"
#include "graph/schema.h"

namespace autochunk {
namespace {

bool IsInPlace(absl::string_view name) {
  constexpr std::array<absl::string_view, 13> kPythonForms = {
      "setitem", "iadd", "isub", "imul", "itruediv", "ifloordiv", "imod",
      "ipow",    "iand", "ior",  "ixor", "ilshift",  "irshift"};
  const absl::string_view last = name.substr(name.rfind('.') + 1);
  if (absl::EndsWith(last, "__")) return absl::StartsWith(last, "__i");
  return absl::EndsWith(last, "_") ||
         std::ranges::count(kPythonForms, last) > 0;
}

}  // namespace

bool MayHaveEffects(const Node& node) {
  if (node.op() == Op::kCallMethod || node.op() == Op::kCallModule) return true;
  return node.op() == Op::kCallFunction && node.schema() == nullptr &&
         !node.tags().pointwise && !IsLoop(node);
}

bool IsRemovable(const Node& node) {
  return node.op() != Op::kPlaceholder && node.op() != Op::kOutput &&
         !MayHaveEffects(node);
}

std::vector<const Node*> WrittenInputs(const Node& node) {
  std::vector<const Node*> written;
  if (!MayHaveEffects(node)) return written;
  auto add = [&](const Argument& slot) { written.push_back(slot.node()); };
  const bool is_aten = absl::StartsWith(node.target(), "aten.");
  const bool is_in_place =
      IsInPlace(WithoutOverload(node.target())) && !node.args().empty();
  if (is_in_place && (is_aten || !node.tags().mutates)) {
    node.args()[0].ForEachSlot(add);
  } else if (node.tags().mutates || (node.users().empty() && !is_aten)) {
    node.ForEachSlot(add);
  }
  for (const auto& [key, value] : node.kwargs()) {
    if (key == "out") value.ForEachSlot(add);
  }
  std::erase_if(written, [](const Node* input) {
    return input->type().size() != nullptr;
  });
  return written;
}

}  // namespace autochunk
