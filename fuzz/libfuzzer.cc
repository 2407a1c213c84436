#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "fuzz/readers.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const bool kIsProgram =
      absl::NullSafeStringView(std::getenv("FUZZ_READER")) == "program";
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  (kIsProgram ? autochunk::FeedProgram : autochunk::FeedFile)(bytes);
  return 0;
}
