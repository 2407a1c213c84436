// Tables that people edit: a row on each line, with "|" between its cells.

#ifndef AUTOCHUNK_RULES_TABLE_TEXT_H_
#define AUTOCHUNK_RULES_TABLE_TEXT_H_

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace autochunk {

std::vector<std::string> CellsOf(absl::string_view line);

// Skips blank lines and those that begin with "#", but refuses the comment
// "# autochunk `kind`, version N" unless N is 1. An error begins "line: ".
absl::Status ForEachRow(
    absl::string_view text, absl::string_view kind,
    absl::FunctionRef<absl::Status(const std::vector<std::string>& cells)>
        visit);

}  // namespace autochunk

#endif  // AUTOCHUNK_RULES_TABLE_TEXT_H_
