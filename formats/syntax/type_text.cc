#include "formats/syntax/type_text.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/syntax/scanner.h"

namespace autochunk {
namespace {

constexpr int64_t kMaxExponent = 16;
constexpr size_t kMaxSizeLength = 1 << 12;

absl::StatusOr<SymInt> Sum(Scanner& in);

absl::StatusOr<Shape> SizesWithin(Scanner& in, absl::string_view open,
                                  absl::string_view close) {
  AC_RETURN_IF_ERROR(in.Open(open));
  Shape sizes;
  while (in.Peek() != close[0]) {
    AC_ASSIGN_OR_RETURN(sizes.emplace_back(), Sum(in));
    if (!in.Consume(",")) break;
  }
  AC_RETURN_IF_ERROR(in.Close(close));
  return sizes;
}

absl::StatusOr<SymInt> Primary(Scanner& in) {
  if (in.AtNumber()) {
    AC_ASSIGN_OR_RETURN(const Argument number, in.Number());
    if (number.is_int()) return number.integer();
    if (!number.is_number()) return Invalid("too large");
    // A float, as in TruncToInt(0.5*ToFloat(s0)), is a symbol with no value.
    return SymInt::Symbol(number.ToString());
  }
  const std::string name(in.Identifier());
  if (!name.empty() && in.Peek() != '(') return SymInt::Symbol(name);
  AC_ASSIGN_OR_RETURN(Shape args, SizesWithin(in, "(", ")"));
  if (args.empty() || (name.empty() && args.size() > 1))
    return Invalid("not a size");
  return name.empty() ? args[0] : SymInt::Call(name, std::move(args));
}

absl::StatusOr<SymInt> Factor(Scanner& in) {
  AC_ASSIGN_OR_RETURN(SymInt base, Primary(in));
  if (!in.Consume("**")) return base;
  AC_ASSIGN_OR_RETURN(const SymInt exponent, Primary(in));
  return Power(base, exponent);
}

absl::StatusOr<SymInt> Term(Scanner& in) {
  const size_t start = in.offset();
  const int64_t sign = in.Consume("-") ? -1 : 1;
  AC_ASSIGN_OR_RETURN(SymInt value, Factor(in));
  value = value * sign;
  while (in.Since(start).size() < kMaxSizeLength) {
    const bool divides = in.Consume("//") || in.Consume("/");
    const bool wraps = !divides && in.Consume("%");
    if (!divides && !wraps && !in.Consume("*")) return value;
    AC_ASSIGN_OR_RETURN(const SymInt right, Factor(in));
    value = divides || wraps
                ? SymInt::Call(divides ? "FloorDiv" : "Mod", {value, right})
                : value * right;
  }
  return Invalid("too long");
}

absl::StatusOr<SymInt> Sum(Scanner& in) {
  AC_ASSIGN_OR_RETURN(SymInt value, Term(in));
  while (in.Peek() == '+' || in.Peek() == '-') {
    const int64_t sign = in.Consume("-") ? -1 : 1;
    in.Consume("+");
    AC_ASSIGN_OR_RETURN(const SymInt right, Term(in));
    value = value + right * sign;
  }
  if (value.overflowed()) return Invalid("too large");
  return value;
}

absl::StatusOr<Type> Tensor(Scanner& in, DType dtype) {
  TensorType tensor{dtype};
  AC_ASSIGN_OR_RETURN(tensor.shape, SizesWithin(in, "[", "]"));
  if (in.Peek() == '[') {
    AC_ASSIGN_OR_RETURN(tensor.strides, SizesWithin(in, "[", "]"));
  }
  const size_t start = in.offset();
  if (!in.Identifier().empty() && in.Consume(":")) {
    if (!in.AtNumber() || !in.Number().value_or(Argument()).is_int())
      return Invalid("not a device");
  }
  tensor.device = std::string(absl::StripAsciiWhitespace(in.Since(start)));
  return tensor;
}

absl::StatusOr<Type> AnyType(Scanner& in) {
  if (in.Consume("?")) return Type();
  if (in.ConsumeWord("Sym")) {
    AC_ASSIGN_OR_RETURN(const Shape size, SizesWithin(in, "(", ")"));
    if (size.size() != 1) return Invalid("not a size");
    return size[0];
  }
  if (const std::optional<DType> dtype = DTypeFromShortName(in.Identifier()))
    return Tensor(in, *dtype);
  AC_RETURN_IF_ERROR(in.Open("("));
  std::vector<Type> elements;
  while (in.Peek() != ')') {
    AC_ASSIGN_OR_RETURN(elements.emplace_back(), AnyType(in));
    if (!in.Consume(",")) break;
  }
  AC_RETURN_IF_ERROR(in.Close(")"));
  return Type::Tuple(std::move(elements));
}

// "Sym(...)" also annotates floats and truth values, which are no sizes.
bool IsNoInteger(absl::string_view text) {
  if (!absl::ConsumePrefix(&text, "Sym(")) return false;
  const absl::string_view first = Scanner(text).Identifier();
  if (first == "True" || first == "False" || absl::StartsWith(first, "zf") ||
      absl::StartsWith(first, "zuf"))
    return true;
  return first != "floor" &&
         absl::StrContains(absl::StrReplaceAll(text, {{"//", ""}}), '/');
}

}  // namespace

SymInt Power(const SymInt& base, const SymInt& exponent) {
  if (!exponent.is_constant() || exponent.value() < 0 ||
      exponent.value() > kMaxExponent)
    return SymInt::Call("Pow", {base, exponent});
  return Product(Shape(exponent.value(), base));
}

absl::StatusOr<Type> ParseType(absl::string_view text) {
  Scanner in(text);
  absl::StatusOr<Type> type = AnyType(in);
  if (type.ok() && in.AtEnd() && !IsNoInteger(text)) return type;
  // A size may be any SymPy function, such as Piecewise.
  Scanner whole(text);
  const bool is_tensor = DTypeFromShortName(whole.Identifier()).has_value();
  if (!is_tensor || (absl::StrContains(text, '(') && whole.Consume("[") &&
                     !whole.Balanced("").empty() && whole.Consume("]")))
    return Type::Opaque(std::string(text));
  return Invalid("`", Shortened(text, 200),
                 "` is not a tensor type such as f32[8, 4][4, 1]cpu, with "
                 "sizes that fit in 64 bits");
}

absl::StatusOr<Shape> ParseSizeTuple(absl::string_view text) {
  Scanner in(text);
  absl::StatusOr<Shape> sizes = SizesWithin(in, "(", ")");
  if (sizes.ok() && in.AtEnd()) return sizes;
  return Invalid("`", Shortened(text, 200), "` is not a tuple of sizes");
}

absl::StatusOr<SymInt> ParseSize(absl::string_view text) {
  Scanner in(text);
  absl::StatusOr<SymInt> size = Sum(in);
  if (size.ok() && in.AtEnd()) return size;
  return Invalid("`", Shortened(text, 200), "` is not a size");
}

bool IsDeviceName(absl::string_view text) {
  const size_t colon = text.find(':');
  if (colon == absl::string_view::npos)
    return text.empty() || IsIdentifier(text);
  const absl::string_view index = text.substr(colon + 1);
  int number = 0;
  return IsIdentifier(text.substr(0, colon)) &&
         std::ranges::all_of(index, absl::ascii_isdigit) &&
         absl::SimpleAtoi(index, &number);
}

}  // namespace autochunk
