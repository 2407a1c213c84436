#ifndef AUTOCHUNK_FORMATS_STORED_TENSOR_H_
#define AUTOCHUNK_FORMATS_STORED_TENSOR_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "graph/dtype.h"
#include "graph/views.h"

namespace autochunk {

// A tensor in a file, whose elements have not been read yet.
struct StoredTensor {
  DType dtype = DType::kF32;
  Layout layout;
  int64_t storage_bytes = 0;
  // Fills that many bytes.
  std::function<absl::Status(char* storage)> read;

  // Fails unless every element lies within the storage.
  absl::Status Check() const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_STORED_TENSOR_H_
