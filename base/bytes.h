#ifndef AUTOCHUNK_BASE_BYTES_H_
#define AUTOCHUNK_BASE_BYTES_H_

#include <cstdint>
#include <string>

namespace autochunk {

// "125.0 MiB", "12 B".
std::string FormatBytes(int64_t bytes);

// Converts an estimate to a byte count, clamped to what int64_t can hold.
int64_t SaturatedBytes(double bytes);

inline int64_t CeilDiv(int64_t a, int64_t b) {
  return a / b + (a % b > 0 ? 1 : 0);
}

}  // namespace autochunk

#endif  // AUTOCHUNK_BASE_BYTES_H_
