#include "chunker/support/devices.h"

#include "tests/support.h"

namespace autochunk {
namespace {

DeviceProfile GpuWith(absl::string_view text) {
  return Devices::Parse(text).value().accelerator;
}

TEST(DevicesTest, RatesFollowFromPropertiesAndTheDType) {
  // NVIDIA gives 312e12 in half precision and 19.5e12 in float32 for an A100,
  // and 65e12 in float16 for a T4.
  const DeviceProfile a100 =
      GpuWith("capability=8,processors=108,clock=1.41e9");
  EXPECT_NEAR(a100.FlopsIn(DType::kBF16) / 312e12, 0.65, 0.01);
  EXPECT_NEAR(a100.FlopsIn(DType::kF32) / 19.5e12, 0.75, 0.01);
  const DeviceProfile t4 = GpuWith("capability=7.5,processors=40,clock=1.59e9");
  EXPECT_NEAR(t4.FlopsIn(DType::kF16) / 65e12, 0.65, 0.01);
  EXPECT_EQ(t4.FlopsIn(DType::kBF16), t4.FlopsIn(DType::kF32));
  EXPECT_LT(t4.FlopsIn(DType::kF64), t4.FlopsIn(DType::kF32) / 16);
  EXPECT_GT(GpuWith("tf32=1").flops, 5 * GpuWith("").flops);
}

TEST(DevicesTest, ARateThatIsGivenWinsAndSoDoesTheLast) {
  const Devices devices =
      Devices::Parse("flops=5, threads=64,bandwidth=1,bandwidth=2").value();
  EXPECT_EQ(devices.cpu.flops, 5);
  EXPECT_EQ(devices.For("cuda:1").bandwidth, 2);
  EXPECT_EQ(devices.cpu.half_flops, 32 * Devices::Default().cpu.half_flops);
}

TEST(DevicesTest, BadTextIsRefusedWithItsCause) {
  using ::testing::HasSubstr;
  EXPECT_THAT(ErrorOf(Devices::Parse("speed=1")), HasSubstr("has no `speed`"));
  for (const char* text : {"flops", "flops=0", "flops=-1", "flops=inf"})
    EXPECT_THAT(ErrorOf(Devices::Parse(text)), HasSubstr("a positive number"));
}

}  // namespace
}  // namespace autochunk
