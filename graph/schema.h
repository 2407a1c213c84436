// What each known op takes, what it returns and what kind of work it is.

#ifndef AUTOCHUNK_GRAPH_SCHEMA_H_
#define AUTOCHUNK_GRAPH_SCHEMA_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

enum class OpKind : uint8_t {
  kScalar,     // Arithmetic on sizes.
  kView,       // Shares the storage of its first argument where it can.
  kPointwise,  // Each element from the matching elements of its operands.
  kIndexing,   // Each element from a place that is cheap to find: gather, cat,
               // iota.
  kReduction,
  kMatmul,
  kKernel,  // Anything else: it reads stored operands and stores its result.
};

struct Parameter {
  // A scalar or a size never affects the result's dtype; an operand, which is a
  // tensor or a scalar, does.
  enum class Kind : uint8_t {
    kTensor,
    kOperand,
    kScalar,
    kInt,
    kSize,
    kBool,
    kDType,
    kAny
  };

  std::string name;
  Kind kind = Kind::kAny;
  bool is_list = false;
  bool is_optional =
      false;  // It may be None; so may the items of a tensor list.
  std::optional<Argument> default_value;
};

// How a pointwise op's dtype follows from that of its promoted operands.
enum class ResultType : uint8_t {
  kSame,
  kFloat,
  kBool,
  kOfSelf,
  kOfDTypeArgument
};

// The dtypes in which an op is defined.
enum class DTypes : uint8_t {
  kAll,
  kNumbers,  // All but bool.
  kFloats,
  kIntegers,
  kBits,  // Integers and bool.
};

bool Contains(DTypes set, DType dtype);

struct OpSchema {
  // "aten.max.dim" for one overload; "aten.add" for all that have no schema of
  // their own.
  std::string name;
  OpKind kind = OpKind::kKernel;
  std::vector<Parameter> parameters;
  // Called only once the arguments are known to be of the right kinds.
  absl::StatusOr<Type> (*infer)(const Node&) = nullptr;
  ResultType result_type = ResultType::kSame;
  // For the promoted operands of a pointwise op, and else for the first tensor.
  DTypes dtypes = DTypes::kAll;

  std::optional<size_t> Position(absl::string_view parameter) const;
  // The argument in `call` for a parameter, or null if it has none.
  const Argument* Find(const NodeSpec& call, size_t position) const;
};

// The schema for a target, or null.
const OpSchema* FindSchema(absl::string_view target);

// Like FindSchema, but null unless the call's arguments bind to the parameters.
const OpSchema* MatchSchema(const NodeSpec& call);

// Every schema, sorted by name.
std::vector<const OpSchema*> AllSchemas();

// "aten.add.Tensor" gives "aten.add".
absl::string_view WithoutOverload(absl::string_view target);

inline bool HasKind(const Node& node, OpKind kind) {
  return node.schema() != nullptr && node.schema()->kind == kind;
}

// Whether the op is known and so are the types of all that it reads.
bool IsUnderstood(const Node& node);

// The type that `node` must have. Unknown unless IsUnderstood(node), and an
// error if PyTorch would refuse the call.
absl::StatusOr<Type> InferType(const Node& node);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_SCHEMA_H_
