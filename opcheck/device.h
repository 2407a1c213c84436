// Somewhere to run small graphs: our executor, or PyTorch.

#ifndef AUTOCHUNK_OPCHECK_DEVICE_H_
#define AUTOCHUNK_OPCHECK_DEVICE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/executor.h"

namespace autochunk::opcheck {

inline constexpr std::array<absl::string_view, 3> kDeviceNames = {
    "eigen", "torch-cpu", "torch-cuda"};

struct Job {
  const Graph* graph = nullptr;  // It need not be valid.
  std::vector<Tensor> inputs;
  Sizes sizes;
  // If there are any, the graph is one call, and its results go there.
  std::vector<Destination> destinations;
};

struct Outcome {
  enum class Kind : uint8_t {
    kDone,
    kRefused,
    kCrashed,
    kLacksVariant,  // It has no way to write this op into a buffer.
  };

  Kind kind = Kind::kDone;
  std::string message;
  std::vector<Tensor> results;
  // For each result, the input whose storage it shares.
  std::vector<std::optional<size_t>> aliases;
  std::vector<size_t> mutated;  // Inputs.

  bool done() const { return kind == Kind::kDone; }
};

class Device {
 public:
  virtual ~Device() = default;

  virtual absl::string_view name() const = 0;
  // Whether it knows the loop op, rather than only what that unrolls to.
  virtual bool runs_loops() const = 0;

  // The jobs' tensors stay as they are. Fails only if the device is unusable.
  virtual absl::StatusOr<std::vector<Outcome>> Run(
      const std::vector<Job>& jobs) = 0;
};

// Keeps a reference to `kernels`.
std::unique_ptr<Device> MakeEigenDevice(
    const KernelTable& kernels = KernelTable::BuiltIn());

struct TorchOptions {
  std::string python = "python3";
  std::vector<std::string> imports;  // Modules or files that define ops.
};

// `name` is "torch-cpu" or "torch-cuda". Starts Python.
absl::StatusOr<std::unique_ptr<Device>> MakeTorchDevice(absl::string_view name,
                                                        TorchOptions options);

// All of the storage that the tensor reaches, from its start.
absl::string_view BytesOf(const Tensor& tensor);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_DEVICE_H_
