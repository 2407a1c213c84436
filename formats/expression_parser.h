// The right-hand sides of graph text.

#ifndef AUTOCHUNK_FORMATS_EXPRESSION_PARSER_H_
#define AUTOCHUNK_FORMATS_EXPRESSION_PARSER_H_

#include "absl/status/statusor.h"
#include "formats/scanner.h"
#include "graph/graph.h"

namespace autochunk {

class ExpressionParser {
 public:
  // Names refer to the nodes of `graph`.
  ExpressionParser(Scanner& in, const Graph& graph) : in_(in), graph_(graph) {}

  // A literal, a node, or a container of these.
  absl::StatusOr<Argument> Value();

  // What a node computes: a call, an attribute, a subscript or an operator.
  absl::StatusOr<NodeSpec> Operation();

  // A parenthesised argument list, which is added to `call`.
  absl::Status CallArguments(NodeSpec& call);

 private:
  absl::StatusOr<Argument> Container(Argument::Kind kind,
                                     absl::string_view open,
                                     absl::string_view close);
  absl::StatusOr<Argument> Named();
  absl::StatusOr<NodeSpec> Operator();

  Scanner& in_;
  const Graph& graph_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_EXPRESSION_PARSER_H_
