// An integer is kept exactly or refused.

#include <array>
#include <string>

#include "absl/strings/substitute.h"
#include "formats/archive/safetensors.h"
#include "formats/files.h"
#include "formats/json.h"
#include "tests/support.h"

namespace autochunk {
namespace {

using ::testing::HasSubstr;

constexpr std::array kWideNumbers = {
    "9223372036854775808", "18446744073709551615", "18446744073709551617",
    "-9223372036854775809"};

absl::StatusOr<Graph> JsonWithNumbers(absl::string_view size,
                                      absl::string_view argument) {
  return ParseJson(absl::Substitute(
      R"({"format": "autochunk.graph", "version": 1, "nodes": [
  {"name": "x", "op": "placeholder", "type": {"dtype": "f32", "shape": [$0]}},
  {"name": "y", "op": "call_function", "target": "aten.div.Tensor",
   "args": [{"node": "x"}, $1]},
  {"name": "output", "op": "output", "args": [["$1", $1]]}]})",
      size, argument));
}

TEST(WideIntegerTest, AnArgumentKeepsItsDigitsInBothFormats) {
  for (const char* number : kWideNumbers) {
    const std::string text = PrintText(JsonWithNumbers("4", number).value());
    EXPECT_THAT(text, HasSubstr(absl::Substitute("(x, $0)", number)));
    EXPECT_THAT(text, HasSubstr(absl::Substitute("['$0', $0]", number)));
    EXPECT_EQ(PrintText(ParseJson(PrintJson(Parse(text))).value()), text);
  }
}

TEST(WideIntegerTest, ASizeOrADeviceIsRefused) {
  auto annotated = [](absl::string_view type) {
    return ErrorOf(ParseText(
        absl::StrCat("def forward(self, x: \"", type, "\"):\n  return x")));
  };
  for (const char* number : kWideNumbers) {
    EXPECT_THAT(ErrorOf(JsonWithNumbers(number, "1")), HasSubstr("64 bits"));
    EXPECT_THAT(annotated(absl::Substitute("f32[$0]", number)),
                HasSubstr("64 bits"));
  }
  EXPECT_THAT(annotated("f32[2]cuda:4294967296"), HasSubstr("not a device"));
}

TEST(WideIntegerTest, ASafetensorsHeaderIsRefused) {
  const std::string path = testing::TempDir() + "/wide.safetensors";
  for (const char* number : kWideNumbers) {
    for (const char* form : {R"("shape": [$0], "data_offsets": [0, 4])",
                             R"("shape": [1], "data_offsets": [0, $0])"}) {
      const std::string header =
          absl::StrCat(R"({"x": {"dtype": "F32", )",
                       absl::Substitute(absl::string_view(form), number), "}}");
      std::string length(8, '\0');
      length[0] = static_cast<char>(header.size());
      ASSERT_EQ(ErrorOf(WriteFileAtomically(path, length + header + "1234")),
                "");
      EXPECT_THAT(ErrorOf(OpenSafetensors(path)),
                  HasSubstr(absl::StrCat(number, " does not fit")));
    }
  }
}

}  // namespace
}  // namespace autochunk
