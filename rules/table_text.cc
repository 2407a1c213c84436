#include "rules/table_text.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/macros.h"

namespace autochunk {

std::vector<std::string> CellsOf(absl::string_view line) {
  std::vector<std::string> cells = absl::StrSplit(line, '|');
  for (std::string& cell : cells) absl::StripAsciiWhitespace(&cell);
  return cells;
}

absl::Status ForEachRow(
    absl::string_view text, absl::string_view kind,
    absl::FunctionRef<absl::Status(const std::vector<std::string>& cells)>
        visit) {
  const std::string version_comment =
      absl::StrCat("# autochunk ", kind, ", version ");
  int number = 0;
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::string place = absl::StrCat(++number);
    line = absl::StripAsciiWhitespace(line);
    if (absl::ConsumePrefix(&line, version_comment)) {
      if (line != "1")
        return Invalid(place, ": this release reads version 1, not version ",
                       line);
    } else if (!line.empty() && line[0] != '#') {
      AC_RETURN_IF_ERROR(Within(place, visit(CellsOf(line))));
    }
  }
  return absl::OkStatus();
}

}  // namespace autochunk
