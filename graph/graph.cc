#include "graph/graph.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/macros.h"
#include "graph/effects.h"

namespace autochunk {
namespace {

void CollectLeaves(const Argument& argument, Arguments& leaves) {
  if (!argument.is_container()) {
    leaves.push_back(argument);
    return;
  }
  for (const Argument& item : argument.items()) CollectLeaves(item, leaves);
}

// "aten.mm.default" gives "mm".
std::string NameFor(const NodeSpec& spec) {
  const std::vector<absl::string_view> parts = absl::StrSplit(spec.target, '.');
  return std::string(parts[parts.size() > 1 ? 1 : 0]);
}

}  // namespace

Graph& Graph::operator=(Graph&& other) noexcept {
  nodes_ = std::move(other.nodes_);
  first_ = std::exchange(other.first_, nullptr);
  last_ = std::exchange(other.last_, nullptr);
  by_name_ = std::move(other.by_name_);
  last_suffix_ = std::move(other.last_suffix_);
  reserved_ = std::move(other.reserved_);
  name_prefix_ = std::move(other.name_prefix_);
  subgraphs_ = std::move(other.subgraphs_);
  for (Node* node = first_; node != nullptr; node = node->next_)
    node->graph_ = this;
  return *this;
}

Graph Graph::Clone(const Sizes& sizes) const {
  return CloneWith({sizes.begin(), sizes.end()});
}

Graph Graph::CloneWith(const Bindings& bindings) const {
  Graph clone;
  clone.subgraphs_ = subgraphs_;
  NodeMap<Node*> copies(*this);
  for (const Node* node : nodes()) {
    NodeSpec spec = node->MapInputs(copies);
    spec.type = spec.type.Replace(bindings);
    copies[node] = clone.Add(std::move(spec));
  }
  return clone;
}

std::string Graph::UniqueName(const NodeSpec& spec) {
  const bool is_wish = !spec.name.empty();
  std::string stem = is_wish ? spec.name : name_prefix_ + NameFor(spec);
  if (is_wish ? !by_name_.contains(stem) : !IsUsedOrReserved(stem)) return stem;
  int& suffix = last_suffix_[stem];
  while (true) {
    std::string name = absl::StrCat(stem, "_", ++suffix);
    if (!IsUsedOrReserved(name)) return name;
  }
}

void Graph::ReserveNamesOf(const Graph& other) {
  if (&other != this)
    reserved_.insert(other.reserved_.begin(), other.reserved_.end());
  reserved_.reserve(other.size());
  for (const auto& [name, node] : other.by_name_) reserved_.emplace(name);
}

void Graph::Rename(Node* node, std::string name) {
  by_name_.erase(node->name());
  node->spec_.name = std::move(name);
  node->spec_.name = UniqueName(node->spec_);
  by_name_.emplace(node->name(), node);
}

Node* Graph::Add(NodeSpec spec, Node* before) {
  spec.name = UniqueName(spec);
  if (spec.op == Op::kPlaceholder) spec.target = spec.name;
  const int id = static_cast<int>(nodes_.size());
  Node* node = nodes_.emplace_back(new Node(this, id, std::move(spec))).get();
  by_name_.emplace(node->name(), node);
  node->next_ = before;
  node->previous_ =
      std::exchange(before == nullptr ? last_ : before->previous_, node);
  (node->previous_ == nullptr ? first_ : node->previous_->next_) = node;
  return node;
}

Node* Graph::AddInput(std::string name, Type type) {
  return Add({.op = Op::kPlaceholder,
              .type = std::move(type),
              .name = std::move(name)});
}

Node* Graph::AddOutput(Arguments results) {
  return Add(
      {Op::kOutput,
       "output",
       {Argument::Container(Argument::Kind::kTuple, std::move(results))}});
}

void Graph::Erase(Node* node) {
  AC_CHECK(node->graph_ == this && node->users().empty());
  node->Unlink();
  (node->previous_ == nullptr ? first_ : node->previous_->next_) = node->next_;
  (node->next_ == nullptr ? last_ : node->next_->previous_) = node->previous_;
  by_name_.erase(node->name());
  nodes_[node->id()].reset();
}

bool Graph::EliminateDeadCode() {
  const size_t before = size();
  for (Node* node = last_; node != nullptr;) {
    Node* visited = std::exchange(node, node->previous_);
    if (visited->users().empty() && IsRemovable(*visited)) Erase(visited);
  }
  return size() != before;
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> all;
  all.reserve(size());
  for (Node* node = first_; node != nullptr; node = node->next_)
    all.push_back(node);
  return all;
}

std::vector<Node*> Graph::inputs() const {
  std::vector<Node*> found = nodes();
  std::erase_if(
      found, [](const Node* node) { return node->op() != Op::kPlaceholder; });
  return found;
}

std::vector<Node*> Graph::NodesSince(size_t id) const {
  std::vector<Node*> found;
  for (; id < nodes_.size(); ++id) {
    if (nodes_[id] != nullptr) found.push_back(nodes_[id].get());
  }
  return found;
}

Node* Graph::output() const {
  return last_ != nullptr && last_->op() == Op::kOutput ? last_ : nullptr;
}

Arguments Graph::results() const {
  Arguments leaves;
  for (const Argument& argument : output()->args())
    CollectLeaves(argument, leaves);
  return leaves;
}

Node* Graph::Find(absl::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

const Graph* Graph::FindSubgraph(absl::string_view name) const {
  const auto found = subgraphs_.find(name);
  return found == subgraphs_.end() ? nullptr : found->second.get();
}

std::string Graph::AddSubgraph(const std::string& name,
                               std::shared_ptr<const Graph> subgraph) {
  std::string unique = name;
  while (subgraphs_.contains(unique))
    unique = absl::StrCat(name, "_", ++last_suffix_[name]);
  subgraphs_.emplace(unique, std::move(subgraph));
  return unique;
}

}  // namespace autochunk
