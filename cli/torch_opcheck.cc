// What autochunk.opcheck asks of the core. Each prints JSON.

#include <iostream>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/macros.h"
#include "cli/commands.h"
#include "cli/rule_flags.h"
#include "formats/files.h"
#include "formats/json.h"
#include "opcheck/checks.h"

namespace autochunk {
namespace {

using internal::JsonString;

// For a graph of one call: whether a rule covers it, and the trials of a check.
absl::StatusOr<Exit> PrintTrials(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Graph given, internal::ParseTrustedJson(text));
  AC_ASSIGN_OR_RETURN(const Graph graph, opcheck::Typed(given));
  const Node& call = opcheck::SubjectOf(graph);
  const Rule* rule = options.rules->Find(call);
  std::vector<std::string> trials;
  for (const opcheck::Trial& trial : opcheck::TrialsOf(
           flags.Value("--check").value_or(""), {graph, *options.rules})) {
    auto member = [](std::string* out, const auto& size) {
      absl::StrAppend(out, JsonString(size.first), ": ", size.second);
    };
    trials.push_back(absl::StrCat(
        "{\"claim\": ", JsonString(trial.claim), ", \"sizes\": {",
        absl::StrJoin(trial.sizes, ", ", member),
        "}, \"is_narrowed\": ", trial.is_narrowed ? "true" : "false",
        ", \"expected\": ", PrintJson(*trial.expected),
        ", \"actual\": ", PrintJson(*trial.actual), "}"));
  }
  std::cout << "{\"fits\": "
            << (options.rules->SignatureOf(call) ? "true" : "false")
            << ", \"linear_sets\": "
            << (rule == nullptr ? 0 : rule->linearity.size())
            << ", \"trials\": [" << absl::StrJoin(trials, ", ") << "]}\n";
  return Exit::kDone;
}

// A failures file as [op, test, skips, only_with] for each entry. The caller
// knows which exist.
absl::StatusOr<Exit> PrintFailures(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const std::string text, ReadPlainText(flags.file(0)));
  const auto failures = opcheck::Failures::Parse(
      text, [](const auto&) { return absl::OkStatus(); });
  AC_RETURN_IF_ERROR(InFile(flags.file(0), failures.status()));
  auto row = [](std::string* out, const opcheck::Failures::Entry& entry) {
    absl::StrAppend(
        out, "[", JsonString(entry.op), ", ", JsonString(entry.test), ", ",
        entry.skips ? "true" : "false", ", ", JsonString(entry.only_with), "]");
  };
  std::cout << "[" << absl::StrJoin(failures->entries(), ", ", row) << "]\n";
  return Exit::kDone;
}

}  // namespace

std::vector<Command> TorchOpCheckCommands() {
  return {{"_torch_trials", PrintTrials, {.flags = "--check= --rule="}},
          {"_torch_failures", PrintFailures, {}}};
}

}  // namespace autochunk
