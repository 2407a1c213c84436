#include "formats/syntax/names.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>

#include "base/macros.h"
#include "base/text.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"
#include "formats/syntax/type_text.h"

namespace autochunk {
namespace {

constexpr std::array<absl::string_view, 4> kRunsText = {"__import__", "compile",
                                                        "eval", "exec"};
// As in "Sym(inf)", these are values.
constexpr std::array<absl::string_view, 4> kSymbolicValues = {"False", "True",
                                                              "inf", "nan"};

absl::Status CheckDevices(const Type& type) {
  if (type.tuple() != nullptr) {
    for (const Type& element : *type.tuple()) {
      AC_RETURN_IF_ERROR(CheckDevices(element));
    }
  }
  if (type.tensor() == nullptr || IsDeviceName(type.tensor()->device))
    return absl::OkStatus();
  return Invalid("`", Shortened(type.tensor()->device, 60),
                 "` is not a device");
}

absl::Status CheckSymbols(const Type& type) {
  auto refused = [](const std::string& symbol) {
    return Invalid("`", symbol, "` is not a valid name for a size");
  };
  std::set<std::string> symbols;
  type.CollectSymbols(symbols);
  for (const std::string& symbol : symbols) {
    if (IsReservedName(symbol) &&
        std::ranges::count(kSymbolicValues, symbol) == 0)
      return refused(symbol);
  }
  if (type.tensor() == nullptr) return absl::OkStatus();
  for (const SymInt& size : type.tensor()->shape) {
    const std::string* symbol = size.AsSymbol();
    if (symbol != nullptr &&
        (!IsIdentifier(*symbol) || IsReservedName(*symbol)))
      return refused(*symbol);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckNames(const Node& node) {
  if (node.op() == Op::kCallFunction &&
      std::ranges::count(kRunsText, node.target()) > 0)
    return Invalid("`", node.target(), "` runs text as code, and is no op");
  AC_RETURN_IF_ERROR(CheckDevices(node.type()));
  return node.op() == Op::kPlaceholder ? CheckSymbols(node.type())
                                       : absl::OkStatus();
}

}  // namespace autochunk
