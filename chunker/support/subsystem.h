// The parts of the pass that can be turned off, one at a time, to corner a
// fault. A rewrite declares its own and asks before it acts:
//
//   const Subsystem kScaleBy(Backend::kChunking, "scale_by", Kind::kSwitch);
//   if (context.Allows(kScaleBy)) ...
//
// That is all it takes for the bisector to try it.

#ifndef AUTOCHUNK_CHUNKER_SUPPORT_SUBSYSTEM_H_
#define AUTOCHUNK_CHUNKER_SUPPORT_SUBSYSTEM_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

// How far a run goes. Each does all that those before it do.
enum class Backend : uint8_t {
  // Under torch.compile, "off" comes in three degrees.
  kEager,
  kAotEager,
  kInductor,
  kOff,
  kTranslation,   // Regions are taken out and put back as they are.
  kCanonicalize,  // They are put back in canonical form.
  kChunking,
  kTidying,
  kCompiledLoops,  // Under torch.compile; until then, bodies run op by op.
};

absl::string_view NameOf(Backend backend);

// Declare one at namespace scope.
class Subsystem {
 public:
  enum class Kind : uint8_t {
    kSwitch,   // It is on or off.
    kConfig,   // Off stands for a safer setting.
    kCounted,  // Its first n uses are on.
  };

  // `what` is what it does or, for a config, what replaces it.
  Subsystem(Backend backend, absl::string_view name, Kind kind,
            absl::string_view what);

  // By backend and name.
  static std::vector<const Subsystem*> All();
  static const Subsystem* Find(absl::string_view name);

  const Backend backend;
  const absl::string_view name;
  const Kind kind;
  const absl::string_view what;
};

// One setting of all switches. By default, everything is on.
struct Step {
  Backend backend = Backend::kCompiledLoops;
  // This one is off, after its first `max` uses.
  const Subsystem* subsystem = nullptr;
  int64_t max = 0;

  // An empty text stands for the default.
  static absl::StatusOr<Step> Parse(absl::string_view backend,
                                    absl::string_view subsystem,
                                    absl::string_view max);

  std::string ToString() const;
  bool operator==(const Step&) const = default;
};

// A time when the pass asked whether a subsystem may act.
struct Use {
  const Subsystem* subsystem;
  int64_t number;     // From 1.
  std::string where;  // The node and its source line, on one line.
};

// Answers for the subsystems during one run, over any number of graphs.
class Switchboard {
 public:
  using Counts = std::map<std::string, int64_t, std::less<>>;

  // `observe` hears of each use within the step's own backend, before it
  // happens; of a subsystem that is not counted, only of the first.
  explicit Switchboard(Step step, std::function<void(const Use&)> observe = {})
      : step_(step), observe_(std::move(observe)) {}

  const Step& step() const { return step_; }
  // The uses so far. A run that spans processes hands them on.
  Counts& counts() { return counts_; }

  bool Allows(const Subsystem& subsystem, const Node* node);

 private:
  Step step_;
  std::function<void(const Use&)> observe_;
  Counts counts_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_SUPPORT_SUBSYSTEM_H_
