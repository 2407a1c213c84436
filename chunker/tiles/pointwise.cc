#include "chunker/tiles/pointwise.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <string>

#include "absl/strings/str_split.h"
#include "graph/schema.h"
#include "graph/shapes.h"

namespace autochunk::tiling {
namespace {

// One call. Its operands are in the type that it computes in.
struct Site {
  Node* operator[](size_t position) const { return operands[position]; }
  Node* operator()(absl::string_view op, const std::vector<Node*>& of) const {
    return algebra.Apply(op, of);
  }
  Node* Number(const Argument& value) const {
    return algebra.Constant(value, dtype);
  }
  // The second operand, times `alpha`.
  Node* Scaled(Node* x) const {
    const std::optional<Argument> alpha = FillOf(operands[2]);
    return alpha && alpha->number() == 1 ? x : algebra.Times(x, operands[2]);
  }
  Node* Truth(size_t position) const {
    return algebra.Convert(operands[position], DType::kBool);
  }

  Algebra& algebra;
  DType dtype;
  std::vector<Node*> operands;  // By the schema's parameters; null for None.
};

Node* Power(const Site& x) {
  const double exponent = FillOf(x[1]).value_or(NAN).number();
  if (exponent == 1) return x[0];
  if (exponent == 2) return x("mul", {x[0], x[0]});
  if (exponent == 3) return x("mul", {x("mul", {x[0], x[0]}), x[0]});
  if (!IsFloat(x.dtype)) return nullptr;
  if (exponent == 0.5) return x("sqrt", {x[0]});
  if (exponent == -0.5) return x("rsqrt", {x[0]});
  if (exponent == -1) return x("div", {x.Number(1), x[0]});
  if (exponent == -2) return x("div", {x.Number(1), x("mul", {x[0], x[0]})});
  if (std::abs(exponent) != 1.5) return x("pow", {x[0], x[1]});
  // Unlike a root, a power takes no notice of the sign of 0 or of infinity.
  Node* base = x("where", {x("eq", {x[0], x("add", {x[0], x[0]})}),
                           x("abs", {x[0]}), x[0]});
  Node* root = x(exponent > 0 ? "sqrt" : "rsqrt", {base});
  return x("mul", {x("mul", {root, root}), root});
}

Node* Clamp(const Site& x) {
  Node* raised = x[1] == nullptr ? x[0] : x("maximum", {x[0], x[1]});
  return x[2] == nullptr ? raised : x("minimum", {raised, x[2]});
}

struct Spelling {
  DTypes dtypes;
  std::function<Node*(const Site&)> spell;
};

absl::flat_hash_map<std::string, Spelling> MakeSpellings() {
  using enum DTypes;
  using X = const Site&;
  absl::flat_hash_map<std::string, Spelling> table;
  auto add = [&](DTypes dtypes, absl::string_view names, auto spell) {
    for (const absl::string_view name : absl::StrSplit(names, ' '))
      table[name] = {dtypes, spell};
  };
  auto as_they_are = [&](DTypes dtypes, absl::string_view names) {
    for (const absl::string_view name : absl::StrSplit(names, ' '))
      add(dtypes, name, [name](X x) { return x(name, x.operands); });
  };
  as_they_are(kFloats,
              "acos acosh asin asinh atan atan2 atanh ceil cos cosh div erf "
              "erfc exp exp2 expm1 floor hypot log log1p log2 round rsqrt sin "
              "sinh sqrt tan tanh");
  as_they_are(kNumbers, "abs le lt maximum minimum mul neg");
  as_they_are(kAll, "eq ne");
  add(kAll, "_to_copy clone convert_element_type positive",
      [](X x) { return x[0]; });
  add(kAll, "where", [](X x) { return x("where", {x.Truth(0), x[1], x[2]}); });
  add(kAll, "masked_fill",
      [](X x) { return x("where", {x.Truth(1), x[2], x[0]}); });
  add(kAll, "logical_and",
      [](X x) { return x("logical_and", {x.Truth(0), x.Truth(1)}); });
  add(kAll, "logical_or",
      [](X x) { return x("logical_or", {x.Truth(0), x.Truth(1)}); });
  add(kAll, "logical_xor",
      [](X x) { return x("ne", {x.Truth(0), x.Truth(1)}); });
  add(kAll, "logical_not", [](X x) { return x("logical_not", {x.Truth(0)}); });
  add(kNumbers, "add", [](X x) { return x("add", {x[0], x.Scaled(x[1])}); });
  add(kNumbers, "sub", [](X x) { return x("sub", {x[0], x.Scaled(x[1])}); });
  add(kNumbers, "rsub", [](X x) { return x("sub", {x[1], x.Scaled(x[0])}); });
  add(kNumbers, "fma",
      [](X x) { return x("add", {x("mul", {x[0], x[1]}), x[2]}); });
  add(kNumbers, "gt", [](X x) { return x("lt", {x[1], x[0]}); });
  add(kNumbers, "ge", [](X x) { return x("le", {x[1], x[0]}); });
  add(kNumbers, "square", [](X x) { return x("mul", {x[0], x[0]}); });
  add(kNumbers, "pow", Power);
  add(kNumbers, "clamp clip", Clamp);
  add(kNumbers, "clamp_min max.other",
      [](X x) { return x("maximum", x.operands); });
  add(kNumbers, "clamp_max min.other",
      [](X x) { return x("minimum", x.operands); });
  add(kNumbers, "relu", [](X x) { return x("maximum", {x[0], x.Number(0)}); });
  add(kNumbers, "sgn sign", [](X x) {
    auto less = [&](Node* a, Node* b) {
      return x.algebra.Convert(x("lt", {a, b}), x.dtype);
    };
    return x("sub", {less(x.Number(0), x[0]), less(x[0], x.Number(0))});
  });
  add(kFloats, "true_divide", [](X x) { return x("div", x.operands); });
  add(kFloats, "reciprocal", [](X x) { return x("div", {x.Number(1), x[0]}); });
  add(kFloats, "sigmoid", [](X x) {
    return x("div", {x.Number(1),
                     x("add", {x.Number(1), x("exp", {x("neg", {x[0]})})})});
  });
  add(kFloats, "log10", [](X x) {
    return x("mul", {x("log", {x[0]}), x.Number(std::numbers::log10e)});
  });
  add(kFloats, "trunc", [](X x) {
    return x("where", {x("lt", {x[0], x.Number(0)}), x("ceil", {x[0]}),
                       x("floor", {x[0]})});
  });
  // As in a dilated mask. A kernel could not raise for a divisor of 0.
  add(kNumbers, "remainder", [](X x) {
    const bool is_plain =
        !IsFloat(x.dtype) && FillOf(x[1]).value_or(0).number() > 0;
    return is_plain ? x("remainder", x.operands) : nullptr;
  });
  add(kFloats, "isnan", [](X x) { return x("ne", {x[0], x[0]}); });
  add(kFloats, "isinf",
      [](X x) { return x("eq", {x("abs", {x[0]}), x.Number(HUGE_VAL)}); });
  return table;
}

// Without its namespace. On booleans, some ops are logical ones.
std::string PlainName(const Node& node, DType dtype) {
  static const auto* const kLogical =
      new absl::flat_hash_map<std::string, std::string>{
          {"__and__", "logical_and"},    {"bitwise_and", "logical_and"},
          {"mul", "logical_and"},        {"__or__", "logical_or"},
          {"bitwise_or", "logical_or"},  {"bitwise_xor", "logical_xor"},
          {"bitwise_not", "logical_not"}};
  const std::string& full = node.schema()->name;
  const std::string name = full.substr(full.find('.') + 1);
  const auto logical = kLogical->find(name);
  return dtype == DType::kBool && logical != kLogical->end() ? logical->second
                                                             : name;
}

// A kernel reads these, but does not wrap around as they would.
bool IsNarrowInteger(DType dtype) {
  return dtype != DType::kBool && !IsFloat(dtype) && ItemSize(dtype) < 4;
}

}  // namespace

std::optional<DType> HeldAs(DType dtype) {
  if (dtype == DType::kF16 || dtype == DType::kBF16) return DType::kF32;
  if (IsNarrowInteger(dtype)) return DType::kI64;
  const bool is_held = dtype == DType::kBool || dtype == DType::kI32 ||
                       dtype == DType::kI64 || dtype == DType::kF32;
  return is_held ? std::optional(dtype) : std::nullopt;
}

Node* SpellOut(const Node& node, Algebra& algebra,
               absl::FunctionRef<Node*(Node*)> operand) {
  static const auto* const kSpellings = new auto(MakeSpellings());
  if (!HasKind(node, OpKind::kPointwise) || node.type().tensor() == nullptr)
    return nullptr;
  const std::optional<DType> dtype = HeldAs(
      node.schema()->result_type == ResultType::kBool ? PromotedType(node)
                                                      : node.tensor().dtype);
  if (!dtype || IsNarrowInteger(node.tensor().dtype)) return nullptr;
  const auto found = kSpellings->find(PlainName(node, *dtype));
  if (found == kSpellings->end() || !Contains(found->second.dtypes, *dtype))
    return nullptr;
  Site site{algebra, *dtype};
  for (size_t i = 0; i < node.schema()->parameters.size(); ++i) {
    const Argument& given = node.arg(i);
    Node*& own = site.operands.emplace_back();
    if (given.is_number()) {
      if (IsNarrowInteger(PromotedType(node)) &&
          (given.number() < 0 || given.number() > INT8_MAX))
        return nullptr;
      own = site.Number(given);
    }
    if (given.node() == nullptr) continue;
    own = operand(given.node());
    if (own == nullptr) return nullptr;
    const std::string& name = node.schema()->parameters[i].name;
    if (name != "condition" && name != "mask")
      own = algebra.Convert(own, *dtype);
  }
  return found->second.spell(site);
}

}  // namespace autochunk::tiling
