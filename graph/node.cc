#include "graph/node.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/match.h"
#include "base/macros.h"
#include "graph/schema.h"

namespace autochunk {

Node::Node(Graph* graph, int id, NodeSpec spec)
    : graph_(graph), id_(id), spec_(std::move(spec)) {
  Link();
}

void Node::Link() {
  ForEachSlot([&](const Argument& slot) {
    std::vector<Node*>& users = slot.node()->users_;
    if (!users.empty() && users.back() == this) return;
    users.push_back(this);
    inputs_.push_back(slot.node());
  });
  schema_ = MatchSchema(spec_);
}

void Node::Unlink() {
  for (Node* input : inputs_) {
    std::vector<Node*>& users = input->users_;
    users.erase(
        std::prev(std::find(users.rbegin(), users.rend(), this).base()));
  }
  inputs_.clear();
}

bool Node::Is(absl::string_view name) const {
  return schema_ != nullptr && schema_->name == name;
}

const Argument& Node::arg(size_t position) const {
  AC_CHECK(schema_ != nullptr);
  return *schema_->Find(spec_, position);
}

const Argument& Node::arg(absl::string_view name) const {
  AC_CHECK(schema_ != nullptr);
  return arg(schema_->Position(name).value());
}

const TensorType& Node::tensor() const {
  const TensorType* tensor = type().leading_tensor();
  AC_CHECK(tensor != nullptr);
  return *tensor;
}

bool Node::is_tangent() const {
  // The second is PyTorch 2.0's name.
  return op() == Op::kPlaceholder &&
         (absl::StartsWith(name(), "tangents") ||
          absl::StartsWith(name(), "orig_tangents"));
}

void Node::SetArguments(Arguments args, Keywords kwargs) {
  Unlink();
  spec_.args = std::move(args);
  spec_.kwargs = std::move(kwargs);
  Link();
}

void Node::MakeOpaque() {
  spec_.tags.opaque = true;
  schema_ = nullptr;
}

void Node::ReplaceAllUsesWith(Node* replacement) {
  for (Node* user : std::vector(users_)) {
    if (user == replacement) continue;
    NodeSpec spec = user->MapSlots([&](const Argument& slot) {
      return slot.node() == this ? Argument(replacement) : slot;
    });
    user->SetArguments(std::move(spec.args), std::move(spec.kwargs));
  }
}

}  // namespace autochunk
