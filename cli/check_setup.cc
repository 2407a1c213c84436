#include "cli/check_setup.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "cli/rule_flags.h"
#include "opcheck/specs/table.h"

namespace autochunk {
namespace {

using opcheck::Failures;
using opcheck::kCheckNames;
using opcheck::kDeviceNames;
using opcheck::Spec;
using opcheck::SpecTable;

// A binary that is run where ./dev built it uses the PyTorch that ./dev
// installs.
std::string FindPython() {
  if (const char* given = std::getenv("AUTOCHUNK_PYTHON");
      given != nullptr && *given != '\0')
    return given;
  absl::string_view root = program_invocation_name;
  const bool is_in_checkout =
      absl::ConsumeSuffix(&root, "bazel-bin/cli/autochunk");
  std::string own = absl::StrCat(root, ".tools/python/bin/python");
  std::error_code error;
  return is_in_checkout && std::filesystem::exists(own, error) ? own
                                                               : "python3";
}

absl::Status CheckEntry(const SpecTable& specs, const Failures::Entry& entry) {
  const auto spec = std::ranges::find(specs.all(), entry.op, &Spec::target);
  if (spec == specs.all().end())
    return Invalid("there is no spec for `", entry.op, "`");
  std::vector<std::string> tests = opcheck::SpecTestsOf(*spec);
  for (const absl::string_view check : kCheckNames) tests.emplace_back(check);
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(entry.test, absl::MaxSplits('@', 1));
  if (std::ranges::count(tests, parts.first) == 0 ||
      std::ranges::count(kDeviceNames, parts.second) == 0)
    return Invalid(entry.op, " has no test `", entry.test,
                   "`; expected one like `valid@eigen`");
  return absl::OkStatus();
}

absl::StatusOr<Failures> ReadFailures(const Flags& flags,
                                      const SpecTable& table) {
  const std::optional<std::string> path = flags.Value("--failures");
  AC_ASSIGN_OR_RETURN(
      const std::string text,
      path ? ReadPlainText(*path) : std::string(Failures::BuiltInText()));
  absl::StatusOr<Failures> failures = Failures::Parse(
      text,
      [&](const Failures::Entry& entry) { return CheckEntry(table, entry); });
  AC_RETURN_IF_ERROR(
      InFile(path.value_or("opcheck/failures.txt"), failures.status()));
  return failures;
}

absl::StatusOr<std::unique_ptr<opcheck::Device>> OpenDevice(
    const std::string& name, const Flags& flags) {
  if (name == "eigen") return opcheck::MakeEigenDevice();
  return opcheck::MakeTorchDevice(name, {FindPython(), flags.All("--import")});
}

}  // namespace

absl::StatusOr<CheckSetup> CheckSetup::From(const Flags& flags,
                                            std::vector<std::string> words,
                                            int usual_count) {
  AC_ASSIGN_OR_RETURN(std::vector<std::string> devices,
                      ChosenNames(flags, "--devices", kDeviceNames, words));
  AC_ASSIGN_OR_RETURN(const std::vector<UserRule> own, GivenRules(flags));
  // The executor has no kernel for these, and they are what the user is after.
  if (devices.empty()) devices = {own.empty() ? "eigen" : "torch-cpu"};
  SpecTable table = SpecTable::BuiltIn();
  const bool takes_own = words.empty();
  for (const UserRule& rule : own) {
    table.Add(rule);
    if (takes_own) words.push_back(rule.op);
  }

  CheckSetup setup;
  if (words.empty()) {
    setup.specs.assign(table.all().begin(), table.all().end());
    setup.without_spec = table.Missing(RuleRegistry::BuiltIn());
  }
  for (const std::string& op : words) {
    AC_ASSIGN_OR_RETURN(const std::vector<const Spec*> found, table.Find(op));
    for (const Spec* spec : found) setup.specs.push_back(*spec);
  }
  AC_ASSIGN_OR_RETURN(setup.failures, ReadFailures(flags, table));
  AC_ASSIGN_OR_RETURN(setup.sampling.seed, flags.Seed());
  AC_ASSIGN_OR_RETURN(setup.sampling.count, flags.Count(usual_count));
  setup.has_usual_tuples =
      setup.sampling.seed == 0 && setup.sampling.count >= usual_count;
  for (const std::string& name : devices) {
    AC_ASSIGN_OR_RETURN(setup.devices.emplace_back(), OpenDevice(name, flags));
  }
  return setup;
}

absl::StatusOr<std::vector<std::string>> ChosenNames(
    const Flags& flags, const std::string& flag,
    absl::Span<const absl::string_view> known,
    std::vector<std::string>& words) {
  auto is_known = [&](const std::string& word) {
    return std::ranges::count(known, word) > 0;
  };
  std::vector<std::string> given = absl::StrSplit(
      absl::StrJoin(flags.All(flag), ","), ',', absl::SkipEmpty());
  if (const auto unknown = std::ranges::find_if_not(given, is_known);
      unknown != given.end())
    return Invalid(flag, " takes ", absl::StrJoin(known, ", "), "; not `",
                   *unknown, "`");
  if (flags.Has(flag)) {
    given.insert(given.end(), words.begin(), words.end());
    std::erase_if(words, is_known);
  }
  std::vector<std::string> chosen;
  for (const absl::string_view name : known) {
    if (std::ranges::count(given, name) > 0) chosen.emplace_back(name);
  }
  return chosen;
}

}  // namespace autochunk
