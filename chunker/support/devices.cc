#include "chunker/support/devices.h"

#include <array>
#include <cmath>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/macros.h"

namespace autochunk {
namespace {

struct Properties {
  double threads = 2;
  // Of a GPU, as CUDA gives them.
  double capability = 9;
  double processors = 132;
  double clock = 1.98e9;
  double peak_bandwidth = 4.81e12;
  double tf32 = 0;  // Whether float32 products may use the tensor cores.
};

template <typename Owner>
using Setting = std::pair<absl::string_view, double Owner::*>;

constexpr std::array<Setting<Properties>, 6> kProperties = {
    {{"threads", &Properties::threads},
     {"capability", &Properties::capability},
     {"processors", &Properties::processors},
     {"clock", &Properties::clock},
     {"peak_bandwidth", &Properties::peak_bandwidth},
     {"tf32", &Properties::tf32}}};

constexpr std::array<Setting<DeviceProfile>, 9> kRates = {
    {{"flops", &DeviceProfile::flops},
     {"half_flops", &DeviceProfile::half_flops},
     {"bfloat_flops", &DeviceProfile::bfloat_flops},
     {"double_flops", &DeviceProfile::double_flops},
     {"bandwidth", &DeviceProfile::bandwidth},
     {"element_ops", &DeviceProfile::element_ops},
     {"launch", &DeviceProfile::launch},
     {"host_call", &DeviceProfile::host_call},
     {"widest_product", &DeviceProfile::widest_product}}};

// Operations per clock of one of a GPU's processors, from this capability on.
struct Generation {
  double capability;
  double in_float;
  double in_half;  // On the tensor cores, adding up in float32.
  double in_double;
};

constexpr std::array<Generation, 9> kGenerations = {{{0, 256, 256, 8},
                                                     {7.0, 128, 1024, 64},
                                                     {7.5, 128, 1024, 4},
                                                     {8.0, 128, 2048, 128},
                                                     {8.6, 256, 1024, 4},
                                                     {9.0, 256, 4096, 256},
                                                     {10.0, 256, 8192, 128},
                                                     {10.3, 256, 8192, 4},
                                                     {12.0, 256, 1024, 4}}};

// The shares of its peak rates that an H200 reaches in a long step.
constexpr double kShareInFloat = 0.75;
constexpr double kShareOnTensorCores = 0.654;
constexpr double kShareOfBandwidth = 0.893;
constexpr double kShareInPointwise = 0.3;

// x86-64 cores with AVX2. They share the memory bus.
DeviceProfile CpuProfile(const Properties& given) {
  return {.flops = 50e9 * given.threads,
          .half_flops = 25e9 * given.threads,
          .bfloat_flops = 25e9 * given.threads,
          .double_flops = 25e9 * given.threads,
          .bandwidth = 20e9 * std::sqrt(given.threads / 2),
          .element_ops = 4e9 * given.threads,
          .launch = 15e-6,
          .host_call = 0,
          .doubt = 1,
          .widest_product = 256,
          .row_alignment = 1,
          .tile_side = 1,
          .widens_products = false,
          .splits_float32 = false,
          .has_slow_functions = true,
          .fuses_writes = false};
}

DeviceProfile GpuProfile(const Properties& given) {
  Generation each = kGenerations[0];
  for (const Generation& generation : kGenerations) {
    if (generation.capability <= given.capability) each = generation;
  }
  const double clocks = given.processors * given.clock;
  const double in_float = kShareInFloat * each.in_float * clocks;
  const double in_half = kShareOnTensorCores * each.in_half * clocks;
  // Tensor cores take bfloat16 and TensorFloat-32 from Ampere on.
  const bool is_ampere = given.capability >= 8;
  const bool has_tf32 = is_ampere && given.tf32 != 0;
  return {.flops = has_tf32 ? in_half / 2 : in_float,
          .half_flops = in_half,
          .bfloat_flops = is_ampere ? in_half : in_float,
          .double_flops = kShareInFloat * each.in_double * clocks,
          .bandwidth = kShareOfBandwidth * given.peak_bandwidth,
          .element_ops = kShareInPointwise * each.in_float * clocks,
          .launch = 10e-6,
          .host_call = 55e-6,
          .doubt = 1.04,
          .widest_product = 256,
          .row_alignment = 128,
          .tile_side = 256,
          .widens_products = true,
          .splits_float32 = !has_tf32,
          .has_slow_functions = false,
          .fuses_writes = true};
}

template <typename Settings, typename Owner>
void Assign(const Settings& settings,
            const std::map<std::string, double>& values, Owner& owner) {
  for (const auto& [name, member] : settings) {
    if (const auto found = values.find(std::string(name));
        found != values.end())
      owner.*member = found->second;
  }
}

}  // namespace

double DeviceProfile::FlopsIn(DType dtype) const {
  if (dtype == DType::kBF16) return bfloat_flops;
  if (dtype == DType::kF64) return double_flops;
  return ItemSize(dtype) <= 2 ? half_flops : flops;
}

const Devices& Devices::Default() {
  static const Devices kDefault{CpuProfile({}), GpuProfile({})};
  return kDefault;
}

absl::StatusOr<Devices> Devices::Parse(absl::string_view text) {
  std::vector<absl::string_view> names;
  for (const auto& [name, member] : kProperties) names.push_back(name);
  for (const auto& [name, member] : kRates) names.push_back(name);
  std::map<std::string, double> values;
  for (const absl::string_view item :
       absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const std::pair<absl::string_view, absl::string_view> parts =
        absl::StrSplit(item, absl::MaxSplits('=', 1));
    const absl::string_view name = absl::StripAsciiWhitespace(parts.first);
    if (std::ranges::count(names, name) == 0)
      return Invalid("a device profile has no `", name, "`; it has ",
                     absl::StrJoin(names, ", "));
    const bool may_be_zero = name == "tf32" || name == "launch" ||
                             name == "host_call" || name == "widest_product";
    double& value = values[std::string(name)];
    if (!absl::SimpleAtod(parts.second, &value) || !std::isfinite(value) ||
        value < 0 || (value == 0 && !may_be_zero))
      return Invalid("`", name, "` of a device profile takes a positive ",
                     "number, not `", parts.second, "`");
  }
  Properties properties;
  Assign(kProperties, values, properties);
  Devices devices{CpuProfile(properties), GpuProfile(properties)};
  Assign(kRates, values, devices.cpu);
  Assign(kRates, values, devices.accelerator);
  return devices;
}

}  // namespace autochunk
