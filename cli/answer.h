// JSON for the programs that call the binary, put together from parts that are
// JSON already, such as a printed graph.

#ifndef AUTOCHUNK_CLI_ANSWER_H_
#define AUTOCHUNK_CLI_ANSWER_H_

#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "formats/json.h"
#include "graph/sym_int.h"

namespace autochunk {

using internal::JsonString;
using JsonMembers = std::map<std::string, std::string>;

inline std::string JsonBool(bool value) { return value ? "true" : "false"; }

inline std::string JsonArray(const std::vector<std::string>& items) {
  return absl::StrCat("[", absl::StrJoin(items, ", "), "]");
}

inline std::string JsonObject(const JsonMembers& members) {
  auto member = [](std::string* out, const JsonMembers::value_type& each) {
    absl::StrAppend(out, JsonString(each.first), ": ", each.second);
  };
  return absl::StrCat("{", absl::StrJoin(members, ", ", member), "}");
}

inline std::string JsonCounts(const Sizes& counts) {
  JsonMembers members;
  for (const auto& [name, count] : counts) members[name] = absl::StrCat(count);
  return JsonObject(members);
}

}  // namespace autochunk

#endif  // AUTOCHUNK_CLI_ANSWER_H_
