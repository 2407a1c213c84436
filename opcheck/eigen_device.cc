#include <algorithm>
#include <cstring>
#include <utility>

#include "base/macros.h"
#include "diagnose/process.h"
#include "opcheck/device.h"
#include "opcheck/sample.h"

namespace autochunk::opcheck {
namespace {

constexpr Seconds kTimeLimit{300};

// With the same strides.
Tensor Duplicate(const Tensor& tensor) {
  const absl::string_view bytes = BytesOf(tensor);
  const Layout storage =
      Layout::Contiguous({std::ssize(bytes) / ItemSize(tensor.dtype)});
  const Tensor copy = Allocator().Allocate(tensor.dtype, storage).value();
  std::memcpy(copy.storage.get(), bytes.data(), bytes.size());
  return copy.View(tensor.layout);
}

class EigenDevice : public Device {
 public:
  explicit EigenDevice(const KernelTable& kernels) : kernels_(kernels) {}

  absl::string_view name() const override { return kDeviceNames[0]; }
  bool runs_loops() const override { return true; }

  // A child process goes first, so that a crash is an outcome like any other.
  absl::StatusOr<std::vector<Outcome>> Run(
      const std::vector<Job>& jobs) override {
    AC_ASSIGN_OR_RETURN(const ChildResult together, Rehearse(jobs));
    std::vector<Outcome> outcomes;
    for (const Job& job : jobs) {
      AC_ASSIGN_OR_RETURN(const ChildResult alone,
                          together.succeeded() ? together : Rehearse({job}));
      if (alone.succeeded()) {
        outcomes.push_back(RunHere(job));
        continue;
      }
      outcomes.push_back(
          {Outcome::Kind::kCrashed,
           absl::StrCat(
               alone.timed_out ? "no result in time" : strsignal(alone.signal),
               ". ", alone.output.substr(0, alone.output.find('\n')))});
    }
    return outcomes;
  }

 private:
  absl::StatusOr<ChildResult> Rehearse(const std::vector<Job>& jobs) const {
    return RunInChild(
        [&] {
          for (const Job& job : jobs) RunHere(job);
          return 0;
        },
        kTimeLimit);
  }

  absl::StatusOr<std::vector<Tensor>> Results(
      const Job& job, const std::vector<Tensor>& inputs) const {
    AC_ASSIGN_OR_RETURN(const Graph graph, Typed(*job.graph));
    Allocator allocator;
    if (job.destinations.empty())
      return Execute(graph, job.sizes, inputs, allocator, kernels_);
    std::vector<Destination> destinations;
    std::vector<Tensor> buffers;
    for (const Destination& given : job.destinations)
      destinations.push_back(
          {buffers.emplace_back(Duplicate(given.tensor)), given.adds});
    AC_RETURN_IF_ERROR(ExecuteInto(graph, job.sizes, inputs, destinations,
                                   allocator, kernels_));
    return buffers;
  }

  Outcome RunHere(const Job& job) const {
    std::vector<Tensor> inputs;
    for (const Tensor& input : job.inputs) inputs.push_back(Duplicate(input));
    absl::StatusOr<std::vector<Tensor>> results = Results(job, inputs);
    if (!results.ok())
      return {Outcome::Kind::kRefused, std::string(results.status().message())};
    Outcome outcome{.results = *std::move(results)};
    for (const Tensor& result : outcome.results) {
      const auto shared =
          std::ranges::find(inputs, result.storage, &Tensor::storage);
      outcome.aliases.push_back(
          shared == inputs.end()
              ? std::nullopt
              : std::optional<size_t>(shared - inputs.begin()));
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (BytesOf(inputs[i]) != BytesOf(job.inputs[i]))
        outcome.mutated.push_back(i);
    }
    return outcome;
  }

  const KernelTable& kernels_;
};

}  // namespace

absl::string_view BytesOf(const Tensor& tensor) {
  const Layout& layout = tensor.layout;
  int64_t end = layout.offset + 1;
  for (int dim = 0; dim < layout.rank(); ++dim)
    end += (layout.shape[dim] - 1) * layout.strides[dim];
  return {reinterpret_cast<const char*>(tensor.storage.get()),
          static_cast<size_t>(
              layout.numel() == 0 ? 0 : end * ItemSize(tensor.dtype))};
}

std::unique_ptr<Device> MakeEigenDevice(const KernelTable& kernels) {
  return std::make_unique<EigenDevice>(kernels);
}

}  // namespace autochunk::opcheck
