#include <algorithm>
#include <filesystem>
#include <iostream>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/macros.h"
#include "cli/check_setup.h"
#include "cli/commands.h"
#include "formats/files.h"
#include "opcheck/checks.h"
#include "opcheck/spec_runner.h"

namespace autochunk {
namespace {

using opcheck::Device;
using opcheck::kCheckNames;
using opcheck::Standing;
using opcheck::Verdict;

// Tuples for each overload: enough to take each edge once, or thrice.
constexpr int kCheckedTuples = 9;
constexpr int kValidTuples = 27;
constexpr int kInvalidTuples = 4;
constexpr size_t kFailuresShown = 3;

// Judges the verdicts of one command, and sums them up.
class Tally {
 public:
  Tally(const CheckSetup& setup, bool stops_at_first)
      : setup_(setup), stops_at_first_(stops_at_first) {
    for (const std::string& op : setup.without_spec)
      complaints_.push_back(
          absl::StrCat(op, " has a rule, but no spec in opcheck/specs/"));
  }

  // Notes what is wrong with the verdict, if anything.
  Standing Judge(const Verdict& verdict) {
    Standing standing = setup_.failures.Judge(verdict);
    if (standing == Standing::kUnexpectedSuccess && !setup_.has_usual_tuples)
      standing = Standing::kPassed;
    comparisons_ += verdict.comparisons;
    if (standing == Standing::kExpectedFailure ||
        standing == Standing::kSkipped)
      ++excused_;
    std::string text = absl::StrCat(verdict.op, " | ", verdict.test, ": ");
    if (standing == Standing::kUnexpectedSuccess)
      complaints_.push_back(
          text + "unexpected success; take it out of the failures file");
    if (standing != Standing::kFailed) return standing;
    absl::StrAppend(&text, verdict.failures.size(), " failed");
    for (size_t i = 0; i < std::min(verdict.failures.size(), kFailuresShown);
         ++i)
      absl::StrAppend(&text, "\n  ", verdict.failures[i]);
    complaints_.push_back(std::move(text));
    return standing;
  }

  bool is_over() const { return stops_at_first_ && !complaints_.empty(); }

  Exit Close(size_t overloads) const {
    for (const std::string& complaint : complaints_)
      std::cout << "\n" << complaint << "\n";
    std::cout << "\n"
              << overloads << " overloads, " << comparisons_
              << " comparisons: " << complaints_.size() << " tests failed, "
              << excused_ << " are in the failures file\n";
    return complaints_.empty() ? Exit::kDone : Exit::kCheckFailed;
  }

 private:
  const CheckSetup& setup_;
  bool stops_at_first_;
  std::vector<std::string> complaints_;
  int64_t comparisons_ = 0;
  int excused_ = 0;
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
                      ChosenNames(flags, "--checks", kCheckNames, words));
  if (run.checks.empty())
    run.checks =
        std::vector<std::string>(kCheckNames.begin(), kCheckNames.end());
  AC_ASSIGN_OR_RETURN(const CheckSetup setup,
                      CheckSetup::From(flags, words, kCheckedTuples));
  Tally tally(setup, flags.Has("--fail-fast"));
  AC_ASSIGN_OR_RETURN(const Options options, flags.GivenOptions());
  run.sampling = setup.sampling;
  run.rules = options.rules;
  absl::Status written;
  if (const std::optional<std::string> directory = flags.Value("--repro")) {
    run.on_failure = [&written, directory](const auto&... failure) {
      written.Update(WriteRepro(*directory, failure...));
    };
  }
  PrintRow("op", run.checks);
  size_t done = 0;
  for (; done < setup.specs.size() && !tally.is_over(); ++done) {
    std::vector<Cell> cells(run.checks.size());
    for (const auto& device : setup.devices) {
      AC_ASSIGN_OR_RETURN(
          const std::vector<Verdict> verdicts,
          CheckOp(setup.specs[done], run, *device, setup.failures));
      for (size_t i = 0; i < cells.size(); ++i)
        cells[i].Add(tally.Judge(verdicts[i]), verdicts[i].comparisons);
    }
    AC_RETURN_IF_ERROR(written);
    std::vector<std::string> row;
    for (const Cell& cell : cells) row.push_back(cell.ToString());
    PrintRow(setup.specs[done].target, row);
  }
  return tally.Close(done);
}

absl::StatusOr<Exit> RunSpecs(const Flags& flags) {
  AC_ASSIGN_OR_RETURN(
      const CheckSetup setup,
      CheckSetup::From(flags, flags.files(),
                       flags.Has("--invalid") ? kInvalidTuples : kValidTuples));
  Tally tally(setup, flags.Has("--fail-fast"));
  const opcheck::SpecRun run{setup.sampling, flags.Has("--invalid"),
                             flags.Has("--out")};
  std::vector<Device*> devices;
  std::vector<std::string> columns;
  for (const auto& device : setup.devices)
    columns.emplace_back(devices.emplace_back(device.get())->name());
  if (devices.size() > 1 && !run.invalid) columns.emplace_back("agreement");
  PrintRow("op", columns);
  size_t done = 0;
  for (; done < setup.specs.size() && !tally.is_over(); ++done) {
    AC_ASSIGN_OR_RETURN(
        const std::vector<Verdict> verdicts,
        RunSpec(setup.specs[done], run, devices, setup.failures));
    std::map<std::string, Cell> cells;
    for (const Verdict& verdict : verdicts) {
      const bool compares = absl::StrContains(verdict.test, "-agrees@");
      cells[compares ? "agreement"
                     : verdict.test.substr(verdict.test.find('@') + 1)]
          .Add(tally.Judge(verdict), verdict.comparisons);
    }
    std::vector<std::string> row;
    for (const std::string& column : columns)
      row.push_back(cells[column].ToString());
    PrintRow(setup.specs[done].target, row);
  }
  return tally.Close(done);
}

constexpr absl::string_view kCheckHelp = R"(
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
           kCheckHelp},
          {"spec",
           RunSpecs,
           {.flags = "--invalid --out --devices= --rules= --rule= --import= "
                     "--failures= --fail-fast --count= --seed=",
            .files = std::nullopt},
           "  autochunk spec [OP...] [--invalid] [--out] [--devices NAME...]\n",
           kCheckHelp}};
}

}  // namespace autochunk
