#include "graph/device.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace autochunk {

Argument DeviceArgument(const std::string& device) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(device.empty() ? "cpu" : device, ':');
  return Argument::Expr(
      absl::StrCat("device(type='", parts.first, "'",
                   parts.second.empty() ? "" : ", index=", parts.second, ")"));
}

std::string DeviceName(const Argument& argument) {
  if (argument.kind() == Argument::Kind::kString) return argument.text();
  if (argument.kind() != Argument::Kind::kExpr) return "";
  const std::vector<std::string> words = absl::StrSplit(
      argument.text(), absl::ByAnyChar("()=,' "), absl::SkipEmpty());
  if (words.size() < 3 || words[0] != "device" || words[1] != "type") return "";
  return words.size() == 5 ? absl::StrCat(words[2], ":", words[4]) : words[2];
}

}  // namespace autochunk
