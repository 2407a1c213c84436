#ifndef AUTOCHUNK_GRAPH_ARGUMENT_H_
#define AUTOCHUNK_GRAPH_ARGUMENT_H_

#include <concepts>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "graph/dtype.h"
#include "graph/type.h"

namespace autochunk {

class Node;

// One argument of a call: a Python literal, a node, or a container of these.
class Argument {
 public:
  enum class Kind : uint8_t {
    kNone,
    kBool,
    kInt,
    kFloat,
    kNode,
    kString,
    kExpr,  // A constant kept as Python source: `torch.float32`, `device(...)`.
    kList,
    kTuple,
    kDict,   // Its items alternate between key and value.
    kSlice,  // `slice(start, stop, step)`.
  };

  Argument() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  template <std::integral T>
  Argument(T value)
      : kind_(std::same_as<T, bool> ? Kind::kBool : Kind::kInt),
        value_(static_cast<int64_t>(value)) {}
  Argument(double value) : kind_(Kind::kFloat), value_(value) {}
  Argument(Node* node) : kind_(Kind::kNode), value_(node) {}
  Argument(DType dtype) : Argument(Expr(std::string(TorchName(dtype)))) {}
  // NOLINTEND(google-explicit-constructor)
  static Argument String(std::string text) {
    return {Kind::kString, std::move(text)};
  }
  static Argument Expr(std::string source) {
    return {Kind::kExpr, std::move(source)};
  }
  static Argument Container(Kind kind, std::vector<Argument> items) {
    return {kind, std::move(items)};
  }
  static Argument List(std::vector<Argument> items) {
    return {Kind::kList, std::move(items)};
  }
  template <typename Range>
  static Argument ListOf(const Range& items) {
    return List(std::vector<Argument>(items.begin(), items.end()));
  }

  Kind kind() const { return kind_; }
  bool is_none() const { return kind_ == Kind::kNone; }
  bool is_int() const { return kind_ == Kind::kInt; }
  bool is_number() const {
    return kind_ >= Kind::kBool && kind_ <= Kind::kFloat;
  }
  bool is_sequence() const {
    return kind_ == Kind::kList || kind_ == Kind::kTuple;
  }
  bool is_container() const { return kind_ >= Kind::kList; }

  // Each requires an argument of a matching kind.
  int64_t integer() const { return std::get<int64_t>(value_); }
  bool boolean() const { return integer() != 0; }
  double number() const;
  const std::string& text() const { return std::get<std::string>(value_); }
  const std::vector<Argument>& items() const { return std::get<Items>(value_); }

  // Each is empty for an argument of another kind.
  Node* node() const {
    return kind_ == Kind::kNode ? std::get<Node*>(value_) : nullptr;
  }
  const TensorType* tensor() const;
  std::optional<SymInt> size() const;  // An integer, or a node that is a size.
  std::optional<DType> dtype() const;

  // A list of integers; None counts as empty and one integer as a list of one.
  std::vector<int64_t> integers() const;
  // Requires a list of sizes.
  Shape shape() const;

  // Calls `visit(slot)` for each argument within this one that is a node.
  template <typename Visit>
  void ForEachSlot(const Visit& visit) const {
    if (kind_ == Kind::kNode) visit(*this);
    if (!is_container()) return;
    for (const Argument& item : items()) item.ForEachSlot(visit);
  }

  // A copy with `replace(slot)` in the place of each node.
  template <typename Replace>
  Argument MapSlots(const Replace& replace) const {
    if (kind_ == Kind::kNode) return replace(*this);
    if (!is_container()) return *this;
    Items mapped;
    mapped.reserve(items().size());
    for (const Argument& item : items())
      mapped.push_back(item.MapSlots(replace));
    return {kind_, std::move(mapped)};
  }

  // As Python source.
  std::string ToString() const;

 private:
  using Items = std::vector<Argument>;
  using Value = std::variant<int64_t, double, Node*, std::string, Items>;
  Argument(Kind kind, Value value) : kind_(kind), value_(std::move(value)) {}

  Kind kind_ = Kind::kNone;
  Value value_;
};

using Arguments = std::vector<Argument>;
using Keywords = std::vector<std::pair<std::string, Argument>>;

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_ARGUMENT_H_
