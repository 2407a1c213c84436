// A .pt2 archive, as torch.export.save writes it: a zip with the program as
// JSON, and a file for each weight.

#ifndef AUTOCHUNK_FORMATS_ARCHIVE_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_H_

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "formats/io.h"
#include "formats/stored_tensor.h"
#include "graph/graph.h"

namespace autochunk {

class Zip;
struct ExportedProgram;
struct ZipEntry;

class Archive {
 public:
  // Reads only the directory.
  static absl::StatusOr<Archive> Open(InputFile file);

  // There is at least one.
  std::vector<std::string> ProgramNames() const;

  // The methods after this one are about the program that it has read.
  absl::StatusOr<Graph> Read(size_t index);

  // The sizes that the program was exported with.
  const Sizes& hints() const;
  // The least values that the program accepts for its symbols.
  Sizes LeastSizes() const;
  // For each result, its key in the dict or dataclass that the model returns.
  // Empty where it has none to itself.
  std::vector<std::string> OutputNames() const;
  // Empty, unless the schema is a later one than we know.
  const std::string& warning() const { return warning_; }

  // Its parameters, buffers and constants, by the name of their input.
  absl::StatusOr<StoredTensors> Weights() const;

  // Writes the archive with `graph` for the program. It must have no loops.
  absl::Status Write(const Graph& graph, const std::string& path) const;

 private:
  absl::StatusOr<std::string> ReadJson(const ZipEntry& entry) const;
  absl::Status AddWeights(const std::string& folder,
                          StoredTensors& weights) const;

  std::shared_ptr<const Zip> zip_;
  std::string root_;  // The folder that all entries are in, with its slash.
  std::vector<const ZipEntry*> programs_;
  size_t index_ = 0;
  std::shared_ptr<ExportedProgram> program_;
  std::string printed_;  // The graph as it was read.
  std::string warning_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_H_
