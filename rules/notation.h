// The parts of a notation such as "mk,kn->mn"; see ParseAxes in rules/rule.h.

#ifndef AUTOCHUNK_RULES_NOTATION_H_
#define AUTOCHUNK_RULES_NOTATION_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/loop.h"

namespace autochunk {

struct Notation {
  // The dims of one tensor.
  struct Group {
    bool has_leading = false;  // It begins with "...".
    std::string letters;
  };

  std::vector<Group> operands;
  std::vector<Group> results;
  std::map<char, Merge> merges;  // Those that are spelled out.
};

absl::StatusOr<std::vector<Notation>> ParseNotations(absl::string_view text);

}  // namespace autochunk

#endif  // AUTOCHUNK_RULES_NOTATION_H_
