#include "formats/text/missing_types.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "base/macros.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/type_text.h"
#include "graph/builder.h"
#include "graph/composites/kernel_types.h"
#include "graph/device.h"
#include "graph/loop.h"
#include "graph/schema.h"
#include "graph/verifier.h"
#include "graph/views.h"

namespace autochunk {
namespace {

constexpr int64_t kMaxElements = 1 << 16;

// PyTorch annotates the elements of an op's tuple, but not the tuple. Empty
// unless the node is used as one.
std::vector<Type> TakenElements(const Node& node) {
  const bool is_op = node.op() == Op::kCallFunction &&
                     CalleeFor(node.target()) != node.target();
  if (!is_op || node.schema() != nullptr || IsLoop(node)) return {};
  // A text takes most elements, which keeps this in proportion to its length.
  const int64_t limit =
      std::min(kMaxElements, 64 + 2 * std::ssize(node.users()));
  std::vector<Type> elements;
  for (const Node* user : node.users()) {
    if (!IsTupleElement(*user)) return {};
    const int64_t index = user->arg("index").integer();
    if (index < 0 || index >= limit) return {};
    elements.resize(std::max<size_t>(elements.size(), index + 1));
    elements[index] = user->type();
  }
  return elements;
}

Type Guess(const Node& node) {
  std::vector<Type> elements = TakenElements(node);
  if (!std::ranges::all_of(elements, &Type::is_unknown))
    return Type::Tuple(std::move(elements));
  Type type = KernelType(node);
  if (type.tuple() == nullptr) return type;
  // No more of it than is taken, since its length may differ between releases.
  for (size_t i = 0; i < std::min(elements.size(), type.tuple()->size()); ++i)
    elements[i] = (*type.tuple())[i];
  return elements.empty() ? Type() : Type::Tuple(std::move(elements));
}

}  // namespace

void FillInDevices(Graph& graph) {
  std::map<std::string, int64_t> votes;
  absl::flat_hash_set<const Node*> elsewhere;
  const std::vector<Node*> nodes = graph.nodes();
  for (const Node* node : nodes) {
    const TensorType* type = node->type().tensor();
    if (type != nullptr && !type->device.empty()) return;
    for (const auto& [key, value] : node->kwargs()) {
      if (key == "device" && IsDeviceName(DeviceName(value)))
        ++votes[DeviceName(value)];
    }
  }
  const auto winner =
      std::ranges::max_element(votes, {}, &decltype(votes)::value_type::second);
  if (winner == votes.end() || winner->first.empty() || winner->first == "cpu")
    return;
  for (const Node* node : nodes) {
    auto note = [&](const Argument& argument) {
      const std::string device =
          argument.kind() == Argument::Kind::kExpr ? DeviceName(argument) : "";
      if (device.empty()) return;
      if (device != winner->first) elsewhere.insert(node);
      // What is moved to a device may come from any.
      const absl::string_view op = WithoutOverload(node->target());
      if (op == "aten.to" || op == "aten._to_copy" || op == "prims.device_put")
        elsewhere.insert(node->inputs().begin(), node->inputs().end());
    };
    std::ranges::for_each(node->args(), note);
    for (const auto& [key, value] : node->kwargs()) note(value);
  }
  for (Node* node : nodes) {
    if (node->type().tensor() == nullptr || elsewhere.contains(node)) continue;
    TensorType type = node->tensor();
    type.device = winner->first;
    node->set_type(std::move(type));
  }
}

absl::Status FillInType(Node& node) {
  absl::Status status = InferAndCheck(node);
  // Inference takes any size for an integer, which a quotient is not.
  if (!status.ok() && std::ranges::any_of(node.inputs(), [](const Node* input) {
        return input->type().size() != nullptr &&
               !IsComputable(*input->type().size());
      })) {
    node.MakeOpaque();
    status = InferAndCheck(node);
  }
  AC_RETURN_IF_ERROR(status);
  if (!node.type().is_unknown()) return absl::OkStatus();
  node.set_type(Guess(node));
  if (!node.type().is_unknown() && !InferAndCheck(node).ok()) node.set_type({});
  return absl::OkStatus();
}

}  // namespace autochunk
