// What autochunk.opcheck asks of the core. Each prints JSON.

#include <iostream>
#include <string>
#include <vector>

#include "base/macros.h"
#include "cli/commands.h"
#include "cli/rule_flags.h"
#include "diagnose/tolerances.h"
#include "formats/files.h"
#include "formats/json.h"
#include "formats/json/tree.h"
#include "opcheck/checks.h"

namespace autochunk {
namespace {

// For a graph of one call: whether a rule covers it, and the trials of a check.
absl::StatusOr<Exit> PrintTrials(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  AC_ASSIGN_OR_RETURN(const std::string text, ReadFile(flags.file(0)));
  AC_ASSIGN_OR_RETURN(const Graph given, internal::ParseTrustedJson(text));
  AC_ASSIGN_OR_RETURN(const Graph graph, opcheck::Typed(given));
  const Node& call = opcheck::SubjectOf(graph);
  std::vector<OrderedJson> trials;
  for (const opcheck::Trial& trial : opcheck::TrialsOf(
           flags.Value("--check").value_or(""), {graph, *options.rules})) {
    trials.push_back({{"claim", trial.claim},
                      {"sizes", trial.sizes},
                      {"is_narrowed", trial.is_narrowed},
                      {"expected", GraphToJson(*trial.expected)},
                      {"actual", GraphToJson(*trial.actual)}});
  }
  const bool fits = options.rules->SignatureOf(call).has_value();
  std::cout << Dump({{"fits", fits}, {"trials", trials}}) << "\n";
  return Exit::kDone;
}

// A failures file as [op, test, skips, only_with] for each entry. The caller
// knows which exist.
absl::StatusOr<Exit> PrintFailures(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(const std::string text, ReadPlainText(flags.file(0)));
  const auto failures = opcheck::Failures::Parse(
      text, [](const auto&) { return absl::OkStatus(); });
  AC_RETURN_IF_ERROR(InFile(flags.file(0), failures.status()));
  std::vector<OrderedJson> rows;
  for (const opcheck::Failures::Entry& entry : failures->entries()) {
    rows.push_back({entry.op, entry.test, entry.skips, entry.only_with});
  }
  std::cout << Dump(rows) << "\n";
  return Exit::kDone;
}

absl::StatusOr<Exit> PrintTolerances(const Flags& /*flags*/) {
  OrderedJson table;
  for (const Tolerance& row : kTolerances)
    table[std::string(ShortName(row.dtype))] = {{"whole", row.whole},
                                                {"element", row.element}};
  std::cout << Dump(table) << "\n";
  return Exit::kDone;
}

}  // namespace

std::vector<Command> TorchOpCheckCommands() {
  return {{"_torch_trials", PrintTrials, {.flags = "--check= --rule="}},
          {"_torch_failures", PrintFailures, {}},
          {"_torch_tolerances", PrintTolerances, {.files = 0}}};
}

}  // namespace autochunk
