#include "formats/syntax/python_syntax.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "formats/syntax/scanner.h"

namespace autochunk {
namespace {

constexpr absl::string_view kOps = "torch.ops.";
constexpr absl::string_view kBackward = "Backward of forward node: ";
constexpr absl::string_view kNowhere =
    "No stacktrace found for following nodes";

constexpr std::array<std::pair<absl::string_view, bool Tags::*>, 9> kTags = {
    {{"pointwise", &Tags::pointwise},
     {"mutates", &Tags::mutates},
     {"opaque", &Tags::opaque},
     {"functional", &Tags::functional},
     {"barrier", &Tags::barrier},
     {"snapshot", &Tags::snapshot},
     {"repeatable", &Tags::repeatable},
     {"saved", &Tags::saved},
     {"recomputed", &Tags::recomputed}}};

}  // namespace

std::string CalleeFor(absl::string_view target) {
  const absl::string_view root = target.substr(0, target.find('.'));
  const bool is_python =
      root == target || root == "torch" || root == "operator" || root == "math";
  return absl::StrCat(is_python ? "" : kOps, target);
}

std::string TargetFor(absl::string_view callee) {
  absl::ConsumePrefix(&callee, kOps);
  if (absl::StartsWith(callee, "_operator.")) callee.remove_prefix(1);
  // FX joins the path of a function outside torch with `_`.
  if (const absl::string_view name = absl::StripPrefix(callee, "_operator_");
      name != callee && IsIdentifier(name))
    return absl::StrCat("operator.", name);
  if (callee == "math_ceil" || callee == "math_floor" ||
      callee == "math_sqrt" || callee == "math_trunc")
    return absl::StrCat("math", ".", callee.substr(5));
  return std::string(callee);
}

bool IsReservedName(absl::string_view name) {
  static const auto* const kNames = new absl::flat_hash_set<absl::string_view>(
      absl::StrSplit("False None True and as assert async await break class "
                     "continue def del elif else except "
                     "finally for from global if import in is lambda nonlocal "
                     "not or pass raise return try while "
                     "with yield self torch inf nan",
                     ' '));
  return kNames->contains(name);
}

std::string LocationComment(const Location& location) {
  if (location == nullptr) return absl::StrCat("# ", kNowhere);
  std::string text = absl::StrCat(
      "# ", location->backward ? kBackward : "", "File: ", location->file, ":",
      location->line, " in ", location->function, ", code: ", location->code);
  // A line break in the user's text would end the comment and start code.
  std::ranges::replace_if(
      text,
      [](char c) { return c != '\t' && static_cast<unsigned char>(c) < ' '; },
      ' ');
  return text;
}

void ReadLocationComment(absl::string_view comment, Location& location) {
  // An annotation or a recompute tag may come first.
  const size_t file = comment.find("File: ");
  const absl::string_view front = comment.substr(0, file);
  if (absl::StrContains(front, "No stacktrace")) location = nullptr;
  if (file == absl::string_view::npos) return;
  SourceLocation read;
  read.backward = absl::EndsWith(front, kBackward);
  comment.remove_prefix(file + 6);
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(comment, absl::MaxSplits(", code:", 1));
  read.code = std::string(absl::StripPrefix(parts.second, " "));
  absl::string_view place = parts.first;
  if (const size_t in = place.rfind(" in "); in != absl::string_view::npos) {
    read.function = std::string(place.substr(in + 4));
    place = place.substr(0, in);
  }
  const size_t colon = place.rfind(':');
  if (colon == absl::string_view::npos ||
      !absl::SimpleAtoi(place.substr(colon + 1), &read.line))
    return;
  read.file = std::string(place.substr(0, colon));
  location = std::make_shared<SourceLocation>(std::move(read));
}

Location InnermostFrame(absl::string_view traceback) {
  const std::vector<absl::string_view> lines = absl::StrSplit(traceback, '\n');
  Location in_torch;
  for (size_t i = lines.size(); i-- > 0;) {
    // File "model.py", line 12, in forward
    absl::string_view frame = absl::StripAsciiWhitespace(lines[i]);
    if (!absl::ConsumePrefix(&frame, "File \"")) continue;
    const std::vector<absl::string_view> parts =
        absl::StrSplit(frame, "\", line ");
    const std::pair<absl::string_view, absl::string_view> rest =
        absl::StrSplit(parts.back(), ", in ");
    SourceLocation location{std::string(parts[0]), 0, std::string(rest.second)};
    if (parts.size() != 2 || !absl::SimpleAtoi(rest.first, &location.line))
      continue;
    if (i + 1 < lines.size())
      location.code = std::string(absl::StripAsciiWhitespace(lines[i + 1]));
    Location found = std::make_shared<SourceLocation>(std::move(location));
    if (!absl::StrContains(found->file, "/torch/nn/")) return found;
    if (in_torch == nullptr) in_torch = std::move(found);
  }
  return in_torch;
}

std::string TagsText(const Tags& tags) {
  std::vector<absl::string_view> words;
  for (const auto& [word, member] : kTags) {
    if (tags.*member) words.push_back(word);
  }
  return absl::StrJoin(words, ", ");
}

Tags TagsFromText(absl::string_view text) {
  Tags tags;
  for (const auto& [word, member] : kTags)
    tags.*member = absl::StrContains(text, word);
  return tags;
}

}  // namespace autochunk
