#include "diagnose/repro.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace autochunk {

std::string CommandLine(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    const bool is_plain =
        !word.empty() && std::ranges::all_of(word, [](char c) {
          return absl::ascii_isalnum(c) || absl::StrContains("-_=./,", c);
        });
    absl::StrAppend(
        &text, text.empty() ? "" : " ",
        is_plain
            ? word
            : absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}),
                           "'"));
  }
  return text;
}

std::string ReproOfCheck(absl::string_view fault,
                         const std::vector<std::string>& arguments,
                         absl::string_view graph) {
  std::string comment(fault);
  std::ranges::replace_if(comment, absl::ascii_iscntrl, ' ');
  std::string end = "GRAPH";
  while (absl::StrContains(graph, end)) end += "_";
  return absl::StrCat(
      "#!/bin/sh\n# ", comment, "\nexec \"${AUTOCHUNK_BINARY:-autochunk}\" ",
      CommandLine(arguments), " <<'", end, "'\n", graph, end, "\n");
}

std::string ReproOfProgram(const std::string& directory,
                           const std::vector<std::string>& program) {
  return absl::StrCat("#!/bin/sh\n# Exits with 0 while the fault shows.\ncd ",
                      CommandLine({directory}), " && exec ",
                      CommandLine(program), "\n");
}

}  // namespace autochunk
