// Graphs in files. The path "-" is standard input or output.

#ifndef AUTOCHUNK_FORMATS_FILES_H_
#define AUTOCHUNK_FORMATS_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/graph.h"

namespace autochunk {

// Recognises the format by content. An error begins "path:line:column: ".
absl::StatusOr<Graph> ReadGraph(const std::string& path);

// Chooses the format by extension: .fx or .py for text, or .json.
absl::Status WriteGraph(const Graph& graph, const std::string& path);

// Fails unless WriteGraph knows the extension.
absl::Status CheckGraphExtension(const std::string& path);

absl::StatusOr<std::string> ReadFile(const std::string& path);

// Whatever happens, the file has either its old content or all of the new.
absl::Status WriteFileAtomically(const std::string& path,
                                 absl::string_view content);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_FILES_H_
