#include "formats/syntax/source_text.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "formats/support/encoding.h"
#include "formats/syntax/expression_parser.h"
#include "formats/syntax/scanner.h"

namespace autochunk {
namespace {

constexpr std::array<absl::string_view, 12> kPlainConstructors = {
    "complex",      "device",      "float",       "frozenset",
    "range",        "set",         "slice",       "torch.Size",
    "torch.device", "torch.finfo", "torch.iinfo", kUnknownConstant};
constexpr std::array<absl::string_view, 6> kPlainWords = {
    "Ellipsis", "False", "None", "True", "inf", "nan"};

// `in` is just after the name.
bool IsPlainUse(absl::string_view name, Scanner& in) {
  if (in.Peek() == '(') return std::ranges::count(kPlainConstructors, name) > 0;
  return in.Peek() == '=' || std::ranges::count(kPlainWords, name) > 0 ||
         absl::StartsWith(name, "torch.") || absl::StartsWith(name, "math.") ||
         absl::StartsWith(name, "operator.");
}

// One value, of literals, plain constructors, and names from the modules that
// graph text imports.
bool IsPlainConstant(const std::string& source) {
  Scanner in(source);
  while (!in.AtEnd()) {
    bool is_plain = false;
    if (in.AtString()) {
      is_plain = in.String().ok();
    } else if (in.AtNumber()) {
      is_plain = in.Number().ok();
    } else if (const absl::string_view name = in.DottedName(); !name.empty()) {
      is_plain = IsPlainUse(name, in);
    } else {
      is_plain = absl::StrContains("()[]{},:=+-", in.Peek());
      in.Rewind(in.offset() + 1);
    }
    if (!is_plain) return false;
  }
  return ParseConstant(source).has_value();
}

// The same argument with each constant that is not plain in quotes.
Argument WithQuotedConstants(const Argument& argument) {
  if (argument.is_container()) {
    Arguments items;
    items.reserve(argument.items().size());
    for (const Argument& item : argument.items())
      items.push_back(WithQuotedConstants(item));
    return Argument::Container(argument.kind(), std::move(items));
  }
  if (argument.kind() != Argument::Kind::kExpr || argument.dtype() ||
      IsPlainConstant(argument.text()))
    return argument;
  return Argument::Expr(
      absl::StrCat(kUnknownConstant, "(", StringLiteral(argument.text()), ")"));
}

}  // namespace

std::string SourceText(const Argument& argument) {
  if (argument.node() != nullptr) return argument.ToString();
  return EscapeForPlainText(WithQuotedConstants(argument).ToString());
}

std::string StringLiteral(absl::string_view text) {
  return EscapeForPlainText(Argument::String(std::string(text)).ToString());
}

}  // namespace autochunk
