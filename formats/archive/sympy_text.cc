#include "formats/archive/sympy_text.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/syntax/scanner.h"
#include "formats/syntax/source_text.h"
#include "formats/syntax/type_text.h"

namespace autochunk {
namespace {

// The rest of "Symbol('s0', positive=True)".
absl::StatusOr<SymInt> Symbol(Scanner& in, size_t start,
                              SymbolSpellings& spellings) {
  if (!in.AtString()) return Invalid("no name");
  AC_ASSIGN_OR_RETURN(const std::string name, in.String());
  while (in.Consume(",")) {
    if (in.Identifier().empty() || !in.Consume("=") || in.Identifier().empty())
      return Invalid("no assumption");
  }
  AC_RETURN_IF_ERROR(in.Close(")"));
  if (!IsIdentifier(name)) return Invalid("no name");
  spellings.emplace(name, in.Since(start));
  return SymInt::Symbol(name);
}

absl::StatusOr<SymInt> Expression(Scanner& in, SymbolSpellings& spellings) {
  const size_t start = in.offset();
  const bool is_negative = in.Consume("-");
  if (in.AtNumber()) {
    AC_ASSIGN_OR_RETURN(const Argument number, in.Number(is_negative));
    if (number.is_int()) return number.integer();
    return Invalid("no integer");
  }
  const std::string function(in.Identifier());
  if (is_negative || function.empty() || function == "Rational")
    return Invalid("no integer");
  AC_RETURN_IF_ERROR(in.Open("("));
  if (function == "Symbol") return Symbol(in, start, spellings);
  Shape args;
  do {
    AC_ASSIGN_OR_RETURN(args.emplace_back(), Expression(in, spellings));
  } while (in.Consume(","));
  AC_RETURN_IF_ERROR(in.Close(")"));
  if (function == "Mul") return Product(args);
  if (function == "Pow" && args.size() == 2) return Power(args[0], args[1]);
  if (function != "Add" && function != "Integer")
    return SymInt::Call(function == "CleanDiv" ? "FloorDiv" : function,
                        std::move(args));
  SymInt sum = 0;
  for (const SymInt& term : args) sum = sum + term;
  return sum;
}

std::string Applied(absl::string_view function,
                    const std::vector<std::string>& args) {
  return absl::StrCat(function, "(", absl::StrJoin(args, ", "), ")");
}

// SymPy's and PyTorch's other functions are classes, with capitals.
constexpr std::array<absl::string_view, 6> kLowerCaseFunctions = {
    "ceiling", "exp", "floor", "log", "sign", "sqrt"};

// Reads a name. Most functions would evaluate a string, so one may follow only
// where it names a symbol or spells a number.
bool ConsumeSympyName(Scanner& in) {
  const absl::string_view name = in.Identifier();
  if (!in.Consume("(")) return !absl::StartsWith(name, "__");
  if (!in.AtString()) {
    return absl::ascii_isupper(name[0]) ||
           std::ranges::count(kLowerCaseFunctions, name) > 0;
  }
  const std::string text = in.String().value_or("");
  if (double number = 0; name == "Float")
    return absl::SimpleAtod(text, &number);
  return (name == "Symbol" || name == "Dummy") && IsIdentifier(text);
}

}  // namespace

absl::Status CheckSympy(absl::string_view text) {
  Scanner in(text);
  while (!in.AtEnd()) {
    const char first = in.Peek();
    bool is_plain = false;
    if (in.AtNumber()) {
      is_plain = in.Number().ok();
    } else if (absl::ascii_isalpha(first) || first == '_') {
      is_plain = ConsumeSympyName(in);
    } else {
      in.Rewind(in.offset() + 1);
      // What is in brackets could be any function, so it may not be called.
      is_plain = absl::StrContains("(),=+-*/%<>!&|~", first) &&
                 !(first == ')' && in.Peek() == '(');
    }
    if (!is_plain)
      return Invalid("`", Shortened(text, 200), "` is not a SymPy expression");
  }
  return absl::OkStatus();
}

std::optional<SymInt> ParseSympy(absl::string_view text,
                                 SymbolSpellings& spellings) {
  Scanner in(text);
  absl::StatusOr<SymInt> size = Expression(in, spellings);
  if (!size.ok() || !in.AtEnd() || size->overflowed()) return std::nullopt;
  return *std::move(size);
}

std::string PrintSympy(const SymInt& size, const SymbolSpellings& spellings) {
  std::vector<std::string> terms;
  for (const SymInt::Term& term : size.terms()) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 || term.atoms.empty())
      factors.push_back(absl::StrCat("Integer(", term.coefficient, ")"));
    for (const auto& atom : term.atoms) {
      std::vector<std::string> args;
      for (const SymInt& arg : atom->args)
        args.push_back(PrintSympy(arg, spellings));
      const auto spelling = spellings.find(atom->name);
      if (!args.empty()) {
        factors.push_back(Applied(atom->name, args));
      } else if (spelling != spellings.end()) {
        factors.push_back(spelling->second);
      } else {
        factors.push_back(
            Applied("Symbol", {StringLiteral(atom->name), "integer=True"}));
      }
    }
    terms.push_back(factors.size() == 1 ? factors[0] : Applied("Mul", factors));
  }
  return terms.size() == 1 ? terms[0] : Applied("Add", terms);
}

}  // namespace autochunk
