#include "formats/files.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/encoding.h"
#include "formats/json.h"
#include "formats/listings.h"

namespace autochunk {
namespace {

// The index of the chosen one. With a single graph there is no choice to make.
absl::StatusOr<size_t> Choose(const std::vector<std::string>& graphs,
                              std::optional<int64_t> choice) {
  if (graphs.size() == 1) return 0;
  if (choice && *choice >= 1 && *choice <= std::ssize(graphs))
    return *choice - 1;
  std::string message = absl::StrCat("the file holds ", graphs.size(),
                                     " graphs; pick one with --graph N");
  for (size_t i = 0; i < graphs.size(); ++i)
    absl::StrAppendFormat(&message, "\n%5d  %s", i + 1,
                          Shortened(graphs[i], 73));
  return Invalid(message);
}

absl::StatusOr<GraphFile> FromArchive(InputFile input,
                                      std::optional<int64_t> choice) {
  GraphFile file;
  AC_ASSIGN_OR_RETURN(file.archive, Archive::Open(std::move(input)));
  const std::vector<std::string> names = file.archive->ProgramNames();
  AC_ASSIGN_OR_RETURN(const size_t index, Choose(names, choice));
  AC_ASSIGN_OR_RETURN(file.graph, file.archive->Read(index));
  file.hints = file.archive->hints();
  file.graphs = std::ssize(names);
  return file;
}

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

absl::StatusOr<GraphFile> FromText(std::string text, const std::string& name,
                                   std::optional<int64_t> choice) {
  const int64_t breaks = std::ranges::count(text, '\n');
  const bool ends_in_a_line = breaks > 0 && text.back() != '\n';
  auto placed = [&](const absl::Status& status) {
    const bool is_at_end =
        ends_in_a_line &&
        absl::StartsWith(status.message(), absl::StrCat(breaks + 1, ":"));
    return Invalid(name, ":", status.message(),
                   is_at_end
                       ? "; the file ends within this line, and may be cut off"
                       : "");
  };
  GraphFile file;
  std::vector<Listing> listings;
  // The lines of graph JSON may quote a `def forward`, and are never a listing.
  const bool is_json =
      absl::StartsWith(absl::StripLeadingAsciiWhitespace(text), "{");
  if (is_json) {
    absl::StatusOr<Graph> graph = ParseJson(text);
    if (graph.ok()) return GraphFile{*std::move(graph)};
    listings = FindListings(text);
    if (listings.empty()) return placed(graph.status());
  } else {
    listings = FindListings(text);
  }
  if (listings.empty()) {
    AC_RETURN_IF_ERROR(Within(name, CheckNotMistaken(text)));
  } else {
    std::vector<std::string> titles;
    for (const Listing& listing : listings) {
      titles.push_back(absl::StrCat("line ", listing.line, ": ",
                                    Shortened(listing.title, 40), " (",
                                    listing.statements, " statements)"));
    }
    const absl::StatusOr<size_t> index = Choose(titles, choice);
    AC_RETURN_IF_ERROR(Within(name, index.status()));
    if (listings[*index].is_cut_off) {
      return Invalid(name, ":", breaks + 1,
                     ":1: the repro script is cut off before `load_args`, "
                     "which gives the types of its inputs");
    }
    Isolate(listings[*index], text);
    file.graphs = std::ssize(listings);
    listings = {};
  }
  absl::StatusOr<Script> script = ParseScript(text);
  if (!script.ok()) return placed(script.status());
  file.graph = std::move(script->graph);
  file.hints = std::move(script->hints);
  file.attributes = std::move(script->attributes);
  return file;
}

// Text has no zero byte, or in UTF-16 no two in a row.
bool IsBinary(const std::string& head) {
  return absl::StrContains(head, absl::string_view("\0\0\0", 3));
}

absl::StatusOr<GraphFile> Open(const std::string& path,
                               std::optional<int64_t> choice) {
  AC_ASSIGN_OR_RETURN(InputFile input, InputFile::Open(path));
  const std::string name = input.name();
  if (Zip::HasSignature(input.head())) {
    absl::StatusOr<GraphFile> file = FromArchive(std::move(input), choice);
    AC_RETURN_IF_ERROR(Within(name, file.status()));
    return file;
  }
  if (IsBinary(input.head()))
    return Invalid(name, ": this is neither text nor a .pt2 archive");
  AC_ASSIGN_OR_RETURN(std::string content, input.ReadAll());
  return FromText(PlainText(std::move(content)), name, choice);
}

absl::Status WriteAsText(const Graph& graph, const Attributes& attributes,
                         const std::string& path) {
  return StreamFileAtomically(path, [&](std::FILE* out) {
    auto drain = [&](std::string& printed) {
      std::fwrite(printed.data(), 1, printed.size(), out);
      printed.clear();
    };
    std::string rest = absl::EndsWithIgnoreCase(path, ".json")
                           ? PrintJson(graph, drain)
                           : PrintText(graph, attributes, drain);
    drain(rest);
    return absl::OkStatus();
  });
}

}  // namespace

absl::StatusOr<GraphFile> OpenGraph(const std::string& path,
                                    std::optional<int64_t> choice) {
  AC_ASSIGN_OR_RETURN(GraphFile file, Open(path, choice));
  if (file.hints.empty()) return file;
  std::set<std::string> symbols;
  for (const Node* node : file.graph.nodes())
    node->type().CollectSymbols(symbols);
  std::erase_if(file.hints, [&](const auto& hint) {
    return !symbols.contains(hint.first) || hint.second < 1;
  });
  return file;
}

absl::StatusOr<Graph> ReadGraph(const std::string& path) {
  AC_ASSIGN_OR_RETURN(GraphFile file, OpenGraph(path));
  return std::move(file.graph);
}

bool IsArchiveName(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".pt2");
}

absl::Status CheckGraphExtension(const std::string& path,
                                 bool is_from_archive) {
  if (IsArchiveName(path)) {
    if (is_from_archive) return absl::OkStatus();
    return Invalid(path,
                   ": only a graph from a .pt2 archive has the weights and the "
                   "signature to be written as one");
  }
  for (const char* extension : {".fx", ".py", ".json"}) {
    if (path == "-" || absl::EndsWithIgnoreCase(path, extension))
      return absl::OkStatus();
  }
  return Invalid(path,
                 ": the name must end in .fx, .py, .json or .pt2, to say which "
                 "format to write");
}

absl::Status SaveGraph(const GraphFile& file, const std::string& path) {
  AC_RETURN_IF_ERROR(CheckGraphExtension(path, file.archive.has_value()));
  return IsArchiveName(path) ? file.archive->Write(file.graph, path)
                             : WriteAsText(file.graph, file.attributes, path);
}

absl::Status WriteGraph(const Graph& graph, const std::string& path) {
  AC_RETURN_IF_ERROR(CheckGraphExtension(path));
  return WriteAsText(graph, {}, path);
}

}  // namespace autochunk
