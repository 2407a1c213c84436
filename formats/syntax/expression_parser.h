// The right-hand sides of graph text.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_EXPRESSION_PARSER_H_
#define AUTOCHUNK_FORMATS_SYNTAX_EXPRESSION_PARSER_H_

#include <optional>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "formats/syntax/scanner.h"
#include "graph/graph.h"

namespace autochunk {

// What names mean.
struct Scope {
  const Graph* graph = nullptr;
  // Other names for nodes, as after `l_x_ = L_x_`.
  absl::flat_hash_map<std::string, Node*> aliases;

  Node* Find(absl::string_view name) const;
};

class ExpressionParser {
 public:
  ExpressionParser(Scanner& in, const Scope& scope) : in_(in), scope_(scope) {}

  // A literal, a node, or a container of these. A named tuple of nodes becomes
  // a plain one.
  absl::StatusOr<Argument> Value();

  // What a node computes: a call, an attribute, a subscript or an operator.
  absl::StatusOr<NodeSpec> Operation();

  // A parenthesised argument list, which is added to `call`.
  absl::Status CallArguments(NodeSpec& call);

  // An index in square brackets.
  absl::StatusOr<Argument> Subscript();

 private:
  absl::StatusOr<Argument> Container(Argument::Kind kind,
                                     absl::string_view open,
                                     absl::string_view close);
  absl::StatusOr<Argument> Number(bool negative);
  absl::StatusOr<Argument> Named();
  absl::StatusOr<Argument> Called(absl::string_view name, size_t start);
  absl::StatusOr<Argument> Index();
  absl::StatusOr<NodeSpec> Operator();
  absl::StatusOr<std::string> AttributePath();

  Scanner& in_;
  const Scope& scope_;
};

// None unless `source` is one value that reads no node.
std::optional<Argument> ParseConstant(absl::string_view source);

// "target(1, key=2)"
std::string CallSource(const NodeSpec& call);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SYNTAX_EXPRESSION_PARSER_H_
