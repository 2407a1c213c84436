#ifndef AUTOCHUNK_FORMATS_ARCHIVE_SAFETENSORS_H_
#define AUTOCHUNK_FORMATS_ARCHIVE_SAFETENSORS_H_

#include <string>

#include "absl/status/statusor.h"
#include "formats/stored_tensor.h"

namespace autochunk {

// Reads only the header. An error begins with the path.
absl::StatusOr<StoredTensors> OpenSafetensors(const std::string& path);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_ARCHIVE_SAFETENSORS_H_
