#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/macros.h"
#include "cli/commands.h"
#include "cli/rule_flags.h"
#include "formats/files.h"
#include "opcheck/checks.h"
#include "opcheck/spec_runner.h"
#include "opcheck/specs/table.h"

namespace autochunk {
namespace {

using opcheck::Device;
using opcheck::Failures;
using opcheck::kCheckNames;
using opcheck::kDeviceNames;
using opcheck::Spec;
using opcheck::SpecTable;
using opcheck::Standing;
using opcheck::Verdict;

// Tuples for each overload: enough to take each edge once, or thrice.
constexpr int kCheckedTuples = 9;
constexpr int kValidTuples = 27;
constexpr int kInvalidTuples = 4;
constexpr size_t kFailuresShown = 3;

// The values of a flag that takes some of `known`: "--devices a,b", or with
// spaces, in which case the rest are among `words` and are taken out of it.
template <typename Names>
absl::StatusOr<std::vector<std::string>> Chosen(
    const Flags& flags, const std::string& flag, const Names& known,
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

// What both commands take.
struct Session {
  absl::Status Open(const Flags& flags, std::vector<std::string> words,
                    int default_count) {
    AC_ASSIGN_OR_RETURN(std::vector<std::string> names,
                        Chosen(flags, "--devices", kDeviceNames, words));
    AC_ASSIGN_OR_RETURN(const std::vector<UserRule> own, GivenRules(flags));
    // The executor has no kernel for these, and they are what the user is
    // after.
    if (names.empty()) names = {own.empty() ? "eigen" : "torch-cpu"};
    const bool takes_own = words.empty();
    for (const UserRule& rule : own) {
      table.Add(rule);
      if (takes_own) words.push_back(rule.op);
    }
    AC_RETURN_IF_ERROR(SelectSpecs(words));
    AC_RETURN_IF_ERROR(ReadFailures(flags));
    AC_ASSIGN_OR_RETURN(sampling.seed, flags.Seed());
    const std::string count =
        flags.Value("--count").value_or(absl::StrCat(default_count));
    if (!absl::SimpleAtoi(count, &sampling.count) || sampling.count < 1)
      return Invalid("--count takes a positive integer, not `", count, "`");
    // Other tuples than the usual ones may miss a known failure.
    minds_successes = sampling.seed == 0 && sampling.count >= default_count;
    stops_at_first = flags.Has("--fail-fast");
    for (const std::string& name : names) {
      std::unique_ptr<Device>& device =
          devices.emplace_back(opcheck::MakeEigenDevice());
      if (name == "eigen") continue;
      AC_ASSIGN_OR_RETURN(device,
                          opcheck::MakeTorchDevice(
                              name, {FindPython(), flags.All("--import")}));
    }
    return absl::OkStatus();
  }

  absl::Status SelectSpecs(const std::vector<std::string>& ops) {
    for (const std::string& op : ops) {
      AC_ASSIGN_OR_RETURN(const std::vector<const Spec*> found, table.Find(op));
      specs.insert(specs.end(), found.begin(), found.end());
    }
    if (!ops.empty()) return absl::OkStatus();
    for (const Spec& spec : table.all()) specs.push_back(&spec);
    for (const std::string& op : table.Missing(RuleRegistry::BuiltIn()))
      complaints.push_back(
          absl::StrCat(op, " has a rule, but no spec in opcheck/specs/"));
    return absl::OkStatus();
  }

  absl::Status ReadFailures(const Flags& flags) {
    const std::optional<std::string> path = flags.Value("--failures");
    AC_ASSIGN_OR_RETURN(
        const std::string text,
        path ? ReadPlainText(*path) : std::string(Failures::BuiltInText()));
    absl::StatusOr<Failures> parsed = Failures::Parse(
        text,
        [&](const Failures::Entry& entry) { return CheckEntry(table, entry); });
    AC_RETURN_IF_ERROR(
        InFile(path.value_or("opcheck/failures.txt"), parsed.status()));
    known = *std::move(parsed);
    return absl::OkStatus();
  }

  // Notes what is wrong with the verdict, if anything.
  Standing Judge(const Verdict& verdict) {
    Standing standing = known.Judge(verdict);
    if (standing == Standing::kUnexpectedSuccess && !minds_successes)
      standing = Standing::kPassed;
    comparisons += verdict.comparisons;
    excused +=
        standing == Standing::kExpectedFailure || standing == Standing::kSkipped
            ? 1
            : 0;
    std::string text = absl::StrCat(verdict.op, " | ", verdict.test, ": ");
    if (standing == Standing::kUnexpectedSuccess)
      complaints.push_back(
          text + "unexpected success; take it out of the failures file");
    if (standing != Standing::kFailed) return standing;
    absl::StrAppend(&text, verdict.failures.size(), " failed");
    for (size_t i = 0; i < std::min(verdict.failures.size(), kFailuresShown);
         ++i)
      absl::StrAppend(&text, "\n  ", verdict.failures[i]);
    complaints.push_back(std::move(text));
    return standing;
  }

  bool is_over() const { return stops_at_first && !complaints.empty(); }

  Exit Close(size_t overloads) const {
    for (const std::string& complaint : complaints)
      std::cout << "\n" << complaint << "\n";
    std::cout << "\n"
              << overloads << " overloads, " << comparisons
              << " comparisons: " << complaints.size() << " tests failed, "
              << excused << " are in the failures file\n";
    return complaints.empty() ? Exit::kDone : Exit::kCheckFailed;
  }

  SpecTable table = SpecTable::BuiltIn();
  std::vector<const Spec*> specs;
  std::vector<std::unique_ptr<Device>> devices;
  Failures known;
  opcheck::Sampling sampling;
  bool minds_successes = true;
  bool stops_at_first = false;

  std::vector<std::string> complaints;
  int64_t comparisons = 0;
  int excused = 0;
};

// The standings of the verdicts that share a cell of the table.
class Cell {
 public:
  void Add(Standing standing, int comparisons) {
    comparisons_ += comparisons;
    if (standing == Standing::kFailed ||
        standing == Standing::kUnexpectedSuccess)
      word_ = "FAILED";
    if (word_ == "ok" && standing != Standing::kPassed)
      word_ = standing == Standing::kSkipped ? "skip" : "xfail";
  }
  std::string ToString() const {
    return comparisons_ == 0 && word_ == "ok"
               ? "-"
               : absl::StrCat(word_, " (", comparisons_, ")");
  }

 private:
  std::string word_ = "ok";
  int comparisons_ = 0;
};

void PrintRow(absl::string_view first, const std::vector<std::string>& cells) {
  std::string row = absl::StrFormat("%-52s", first);
  for (const std::string& cell : cells)
    absl::StrAppendFormat(&row, " %-17s", cell);
  std::cout << absl::StripTrailingAsciiWhitespace(row) << "\n" << std::flush;
}

absl::Status WriteRepro(const std::string& directory, const Verdict& verdict,
                        const opcheck::Trial& trial,
                        const std::vector<Tensor>& inputs) {
  std::error_code ignored;  // Writing the file reports it.
  std::filesystem::create_directories(directory, ignored);
  for (const auto& [graph, suffix] : {std::pair(trial.expected, ".expected.fx"),
                                      std::pair(trial.actual, ".actual.fx")}) {
    if (graph == nullptr) continue;
    const std::string path =
        absl::StrCat(directory, "/", verdict.op, ".", verdict.test, suffix);
    AC_RETURN_IF_ERROR(WriteGraph(
        opcheck::WithInputsInlined(*graph, trial.sizes, inputs), path));
    std::cerr << "autochunk: wrote " << path << "\n";
  }
  return absl::OkStatus();
}

absl::StatusOr<Exit> OpCheck(const Flags& flags) {
  std::vector<std::string> words = flags.files();
  opcheck::CheckRun run;
  AC_ASSIGN_OR_RETURN(run.checks,
                      Chosen(flags, "--checks", kCheckNames, words));
  if (run.checks.empty())
    run.checks =
        std::vector<std::string>(kCheckNames.begin(), kCheckNames.end());
  Session session;
  AC_RETURN_IF_ERROR(session.Open(flags, words, kCheckedTuples));
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  run.sampling = session.sampling;
  run.rules = options.rules;
  absl::Status written;
  if (const std::optional<std::string> directory = flags.Value("--repro")) {
    run.on_failure = [&written, directory](const auto&... failure) {
      written.Update(WriteRepro(*directory, failure...));
    };
  }
  PrintRow("op", run.checks);
  size_t done = 0;
  for (; done < session.specs.size() && !session.is_over(); ++done) {
    std::vector<Cell> cells(run.checks.size());
    for (const auto& device : session.devices) {
      AC_ASSIGN_OR_RETURN(
          const std::vector<Verdict> verdicts,
          CheckOp(*session.specs[done], run, *device, session.known));
      for (size_t i = 0; i < cells.size(); ++i)
        cells[i].Add(session.Judge(verdicts[i]), verdicts[i].comparisons);
    }
    AC_RETURN_IF_ERROR(written);
    std::vector<std::string> row;
    for (const Cell& cell : cells) row.push_back(cell.ToString());
    PrintRow(session.specs[done]->target, row);
  }
  return session.Close(done);
}

absl::StatusOr<Exit> RunSpecs(const Flags& flags) {
  Session session;
  AC_RETURN_IF_ERROR(
      session.Open(flags, flags.files(),
                   flags.Has("--invalid") ? kInvalidTuples : kValidTuples));
  const opcheck::SpecRun run{session.sampling, flags.Has("--invalid"),
                             flags.Has("--out")};
  std::vector<Device*> devices;
  std::vector<std::string> columns;
  for (const auto& device : session.devices)
    columns.emplace_back(devices.emplace_back(device.get())->name());
  if (devices.size() > 1 && !run.invalid) columns.emplace_back("agreement");
  PrintRow("op", columns);
  size_t done = 0;
  for (; done < session.specs.size() && !session.is_over(); ++done) {
    AC_ASSIGN_OR_RETURN(
        const std::vector<Verdict> verdicts,
        RunSpec(*session.specs[done], run, devices, session.known));
    std::map<std::string, Cell> cells;
    for (const Verdict& verdict : verdicts) {
      const bool compares = absl::StrContains(verdict.test, "-agrees@");
      cells[compares ? "agreement"
                     : verdict.test.substr(verdict.test.find('@') + 1)]
          .Add(session.Judge(verdict), verdict.comparisons);
    }
    std::vector<std::string> row;
    for (const std::string& column : columns)
      row.push_back(cells[column].ToString());
    PrintRow(session.specs[done]->target, row);
  }
  return session.Close(done);
}

constexpr absl::string_view kHelp = R"(
opcheck tests whether an op's rule is true. spec runs the argument tuples of its
spec, which each device must accept and agree on. Without an OP, both take every
op or, with --rules, yours. The table counts comparisons.

  --checks NAME...     schema, fake_tensor, chunking_static, chunking_dynamic,
                       linearity; all of them by default
  --repro DIR          write the graphs of each failed check, inputs included
  --invalid            tuples that break one constraint, which must be refused
  --out                the variants that write or add to a given buffer
  --devices NAME...    eigen, torch-cpu, torch-cuda; AUTOCHUNK_PYTHON names the
                       Python for the last two
  --rules FILE         rules for ops of your own
  --import MODULE      a Python module or file that defines them; repeatable
  --failures FILE      the tests to skip, or to expect a failure of
  --fail-fast          stop after the first op that fails
  --count N, --seed N  how many tuples, and which
)";

}  // namespace

std::vector<Command> OpCheckCommands() {
  return {{"opcheck",
           OpCheck,
           {.flags = "--checks= --repro= --devices= --rules= --rule= --import= "
                     "--failures= --fail-fast --count= --seed=",
            .files = std::nullopt},
           "  autochunk opcheck [OP...] [--checks NAME...] [--devices NAME...] "
           "[--rules FILE]\n",
           kHelp},
          {"spec",
           RunSpecs,
           {.flags = "--invalid --out --devices= --rules= --rule= --import= "
                     "--failures= --fail-fast --count= --seed=",
            .files = std::nullopt},
           "  autochunk spec [OP...] [--invalid] [--out] [--devices NAME...]\n",
           kHelp}};
}

}  // namespace autochunk
