#include "formats/support/format.h"

#include <algorithm>
#include <utility>

#include "absl/strings/match.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/text/listings.h"

namespace autochunk {
namespace {

// For files that people will try, and that hold nothing to work on.
absl::Status CheckNotMistaken(absl::string_view text) {
  if (text.empty()) return Invalid("the file is empty");
  if (absl::StrContains(text, "= placeholder[target=") ||
      absl::StrContains(text, "\nplaceholder  ") ||
      absl::StrContains(text, " placeholder    ")) {
    return Invalid(
        "this is a graph as print(graph) or print_tabular() lists it, without "
        "types; use print_readable(), or TORCH_LOGS=aot_joint_graph");
  }
  if (absl::StartsWith(text, "version https://git-lfs"))
    return Invalid(
        "this is a Git LFS pointer; `git lfs pull` fetches the file");
  return absl::OkStatus();
}

absl::StatusOr<std::optional<GraphFile>> ReadGraphText(Source& source) {
  AC_ASSIGN_OR_RETURN(std::string* const text, source.Text());
  int64_t graphs = 1;
  if (const std::vector<Listing> listings = FindListings(*text);
      listings.empty()) {
    AC_RETURN_IF_ERROR(Within(source.name(), CheckNotMistaken(*text)));
  } else {
    std::vector<std::string> titles;
    for (const Listing& listing : listings) {
      titles.push_back(absl::StrCat("line ", listing.line, ": ",
                                    Shortened(listing.title, 40), " (",
                                    listing.statements, " statements)"));
    }
    AC_ASSIGN_OR_RETURN(const size_t index, source.Choose(titles));
    if (listings[index].is_cut_off) {
      return Invalid(source.name(), ":", std::ranges::count(*text, '\n') + 1,
                     ":1: the repro script is cut off before `load_args`, "
                     "which gives the types of its inputs");
    }
    Isolate(listings[index], *text);
    graphs = std::ssize(listings);
  }
  absl::StatusOr<Script> script = ParseScript(*text);
  if (!script.ok()) return source.Placed(script.status());
  return GraphFile{std::move(script->graph), std::move(script->hints),
                   std::move(script->attributes), std::nullopt, graphs};
}

absl::Status WriteGraphText(const Graph& graph, const GraphFile& origin,
                            const std::string& path) {
  return WritePrinted(path, [&](Drain drain) {
    return PrintText(graph, origin.attributes, drain);
  });
}

}  // namespace

const Format kGraphTextFormat = {".fx .py", ReadGraphText, WriteGraphText};

}  // namespace autochunk
