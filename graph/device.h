// A device is "cuda:0" in a type and `device(type='cuda', index=0)` in a call.

#ifndef AUTOCHUNK_GRAPH_DEVICE_H_
#define AUTOCHUNK_GRAPH_DEVICE_H_

#include <string>

#include "graph/argument.h"

namespace autochunk {

// The CPU for an empty name.
Argument DeviceArgument(const std::string& device);

// Empty if the argument names no device.
std::string DeviceName(const Argument& argument);

}  // namespace autochunk

#endif  // AUTOCHUNK_GRAPH_DEVICE_H_
