// Gives a reader any bytes. It may refuse them, but what it accepts must
// verify, and read back the same from each format that it can be written in.
// Otherwise the process aborts.

#ifndef AUTOCHUNK_FUZZ_READERS_H_
#define AUTOCHUNK_FUZZ_READERS_H_

#include <optional>

#include "absl/strings/string_view.h"
#include "graph/graph.h"

namespace autochunk {

// As a file: graph text, a log, JSON, an archive or safetensors.
std::optional<Graph> FeedFile(absl::string_view bytes);

// As the JSON within an archive, where a checksum would stop any mutation.
std::optional<Graph> FeedProgram(absl::string_view bytes);

}  // namespace autochunk

#endif  // AUTOCHUNK_FUZZ_READERS_H_
