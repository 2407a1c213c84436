#include "diagnose/bisect.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "diagnose/bisect_search.h"

namespace autochunk {
namespace {

using internal::Trial;
using Verdict = Finding::Verdict;

// The order in which to turn off what a failing run has used. Switches come
// first, since a counted subsystem with no uses hides their faults as well; and
// late steps before those that they depend on.
std::vector<const Subsystem*> Suspects(const Trial& bad) {
  std::vector<const Subsystem*> suspects;
  for (const Use& use : bad.uses) {
    if (std::ranges::count(suspects, use.subsystem) == 0)
      suspects.insert(suspects.begin(), use.subsystem);
  }
  std::ranges::stable_partition(suspects, [](const Subsystem* subsystem) {
    return subsystem->kind != Subsystem::Kind::kCounted;
  });
  return suspects;
}

// The search is written as if it ran the program itself. It is replayed over
// the trials so far, and the first run that it asks for beyond them is the next
// step; whatever it goes on to conclude from made-up answers is dropped.
class Replay {
 public:
  explicit Replay(const std::vector<Trial>& trials) : trials_(trials) {}

  std::variant<Step, Finding> Run() && {
    Finding finding = Search();
    if (pending_) return *pending_;
    finding.runs = static_cast<int>(next_);
    return finding;
  }

 private:
  const Trial& Try(const Step& step) {
    if (next_ < trials_.size()) return trials_[next_++];
    if (!pending_) pending_ = step;
    return unknown_;
  }

  Finding Search() {
    const Trial* bad = &Try({});
    if (bad->is_good) {
      if (!Try({}).is_good) return Flaky({});
      return {
          .verdict = Verdict::kNeverFails,
          .summary = "the program does not fail, so there is nothing to find"};
    }
    if (!bad->reached_pass)
      return {
          .verdict = Verdict::kNeverRan,
          .summary = "the program fails without having run autochunk's pass"};
    const Step off{bad->has_dynamo ? Backend::kInductor : Backend::kOff};
    if (!Try(off).is_good) return Blameless(off);
    Step good = off;
    for (const Backend backend : {Backend::kTranslation, Backend::kCanonicalize,
                                  Backend::kChunking, Backend::kTidying}) {
      const Trial& trial = Try({backend});
      if (!trial.is_good) return Within(trial, good);
      good = {backend};
    }
    return Within(*bad, good);
  }

  Finding Blameless(Step bad) {
    if (bad.backend == Backend::kInductor) {
      if (!Try({Backend::kEager}).is_good) {
        bad = {Backend::kEager};
      } else if (!Try({Backend::kAotEager}).is_good) {
        bad = {Backend::kAotEager};
      }
    }
    if (!Repeats(bad, /*is_good=*/false)) return Flaky(bad);
    return {.verdict = Verdict::kNotOurs,
            .backend = std::string(NameOf(bad.backend)),
            .summary = absl::StrCat(
                "the program also fails without autochunk (backend: ",
                NameOf(bad.backend), ")")};
  }

  // `below` is the last backend that was good.
  Finding Within(const Trial& trial, const Step& below) {
    const Backend backend = trial.step.backend;
    for (const Subsystem* suspect : Suspects(trial)) {
      Step good{backend, suspect};
      if (!Try(good).is_good) continue;
      if (suspect->kind != Subsystem::Kind::kCounted)
        return Confirmed(good, trial.step, suspect, nullptr);
      Step bad = good;
      for (const Use& use : trial.uses) {
        if (use.subsystem == suspect) bad.max = std::max(bad.max, use.number);
      }
      while (bad.max - good.max > 1) {
        const Step middle{backend, suspect, (good.max + bad.max) / 2};
        (Try(middle).is_good ? good : bad) = middle;
      }
      const auto use = std::ranges::find_if(trial.uses, [&](const Use& each) {
        return each.subsystem == suspect && each.number == bad.max;
      });
      return Confirmed(good, bad, suspect,
                       use == trial.uses.end() ? nullptr : &*use);
    }
    return Confirmed(below, trial.step, nullptr, nullptr);
  }

  Finding Confirmed(const Step& good, const Step& bad,
                    const Subsystem* subsystem, const Use* use) {
    if (!Repeats(bad, /*is_good=*/false)) return Flaky(bad);
    if (!Repeats(good, /*is_good=*/true)) return Flaky(good);
    Finding finding{.backend = std::string(NameOf(bad.backend))};
    finding.summary =
        absl::StrCat("backend:   ", finding.backend, "\nsubsystem: ");
    if (subsystem == nullptr) {
      finding.summary += "none that can be turned off by itself";
      return finding;
    }
    finding.subsystem = std::string(subsystem->name);
    absl::StrAppend(&finding.summary, subsystem->name,
                    subsystem->kind == Subsystem::Kind::kConfig
                        ? "; it is good if "
                        : ", which ",
                    subsystem->what);
    if (use != nullptr) {
      finding.number = use->number;
      finding.where = use->where;
      absl::StrAppend(&finding.summary, "\nnumber:    ", use->number,
                      "\nnode:      ", use->where);
    }
    return finding;
  }

  // Twice running, which a predicate that merely alternates cannot do.
  bool Repeats(const Step& step, bool is_good) {
    if (Try(step).is_good != is_good) return false;
    return Try(step).is_good == is_good;
  }

  static Finding Flaky(const Step& step) {
    return {
        .verdict = Verdict::kFlaky,
        .summary = absl::StrCat("the program is flaky: with ", step.ToString(),
                                ", it was both good and bad")};
  }

  const std::vector<Trial>& trials_;
  size_t next_ = 0;
  std::optional<Step> pending_;
  Trial unknown_;
};

}  // namespace

std::variant<Step, Finding> internal::NextStep(
    const std::vector<Trial>& trials) {
  return Replay(trials).Run();
}

Finding Bisect(const Options& options,
               absl::FunctionRef<bool(const Options&)> is_good) {
  std::vector<Trial> trials;
  while (true) {
    std::variant<Step, Finding> next = internal::NextStep(trials);
    if (auto* finding = std::get_if<Finding>(&next)) return std::move(*finding);
    Trial trial{.step = std::get<Step>(next), .reached_pass = true};
    Options switched = options;
    switched.switchboard = std::make_shared<Switchboard>(
        trial.step, [&](const Use& use) { trial.uses.push_back(use); });
    trial.is_good = is_good(switched);
    trials.push_back(std::move(trial));
  }
}

}  // namespace autochunk
