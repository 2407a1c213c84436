#include "diagnose/fault.h"

#include <array>
#include <cstdio>
#include <cstring>
#include <memory>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/macros.h"
#include "chunker/pass.h"
#include "chunker/support/subsystem.h"
#include "diagnose/compare.h"
#include "diagnose/measure.h"

namespace autochunk {
namespace {

// A child exits with 0, with kNoAnswer, or with kFirstKind plus the fault's.
constexpr int kNoAnswer = 40;
constexpr int kFirstKind = 41;

// In the order of the enum.
constexpr std::array<absl::string_view, 5> kKindNames = {
    "crash", "hang", "compile error", "run-time error", "wrong results"};

// The words of a message that stay as a graph shrinks: those outside quotes and
// brackets that have no digit or underscore.
std::string Gist(absl::string_view message) {
  std::string gist;
  std::string word;
  bool is_quoted = false;
  int depth = 0;
  for (const char c : absl::StrCat(message, " ")) {
    if (absl::ascii_isalnum(c) || c == '_') {
      word += c;
      continue;
    }
    if (!is_quoted && depth == 0 &&
        word.find_first_of("0123456789_") == std::string::npos)
      gist += word;
    word.clear();
    is_quoted ^= c == '`';
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
  }
  return gist;
}

absl::StatusOr<std::optional<Fault>> Difference(const Graph& before,
                                                const Graph& after,
                                                const Sizes& sizes,
                                                uint64_t seed) {
  AC_ASSIGN_OR_RETURN(const Comparison comparison,
                      CompareGraphs(before, after, sizes, seed));
  if (comparison.agree) return std::nullopt;
  if (const absl::Status run = Measure(after, sizes, seed).status(); !run.ok())
    return Fault{Fault::Kind::kRunError, std::string(run.message())};
  return Fault{Fault::Kind::kWrongResults, comparison.summary};
}

}  // namespace

bool Fault::Resembles(const Fault& other) const {
  return kind == other.kind &&
         (kind == Kind::kWrongResults || Gist(message) == Gist(other.message));
}

std::string Fault::ToString() const {
  return absl::StrCat(kKindNames[static_cast<size_t>(kind)], ": ", message);
}

absl::StatusOr<std::optional<Fault>> FindFault(const Graph& graph,
                                               Options options, uint64_t seed) {
  // A graph may lose symbols as it shrinks, and each check counts from the
  // start.
  std::set<std::string> symbols;
  for (const Node* node : graph.nodes()) node->type().CollectSymbols(symbols);
  std::erase_if(options.sizes, [&](const auto& size) {
    return !symbols.contains(size.first);
  });
  if (options.switchboard)
    options.switchboard = std::make_shared<Switchboard>(*options.switchboard);

  Graph chunked = graph.Clone();
  std::vector<RegionPair> regions;
  const absl::Status status =
      RunPass(chunked, options, Target::For(chunked, options), &regions)
          .status();
  if (absl::IsInternal(status))
    return Fault{Fault::Kind::kCompileError, std::string(status.message())};
  AC_RETURN_IF_ERROR(status);
  absl::Status unchecked;
  for (const RegionPair& region : regions) {
    absl::StatusOr<std::optional<Fault>> fault =
        Difference(region.before, region.after, options.sizes, seed);
    if (fault.ok() && *fault) return fault;
    unchecked.Update(Within(
        absl::StrCat("`", region.name, "` cannot be checked"), fault.status()));
  }
  if (!regions.empty() && options.drop_outputs.empty()) {
    absl::StatusOr<std::optional<Fault>> fault =
        Difference(graph, chunked, options.sizes, seed);
    if (fault.ok()) return fault;
  }
  AC_RETURN_IF_ERROR(unchecked);
  return std::nullopt;
}

absl::StatusOr<std::optional<Fault>> FindFaultInChild(const Graph& graph,
                                                      const Options& options,
                                                      uint64_t seed,
                                                      Seconds limit) {
  auto check = [&] {
    const absl::StatusOr<std::optional<Fault>> fault =
        FindFault(graph, options, seed);
    if (fault.ok() && !*fault) return 0;
    const std::string message(fault.ok() ? (*fault)->message
                                         : fault.status().message());
    std::fputs(message.c_str(), stderr);
    return fault.ok() ? kFirstKind + static_cast<int>((*fault)->kind)
                      : kNoAnswer;
  };
  AC_ASSIGN_OR_RETURN(ChildResult child, RunInChild(check, limit));
  absl::StripAsciiWhitespace(&child.output);
  if (child.timed_out)
    return Fault{Fault::Kind::kHang,
                 absl::StrCat("no result in ", limit.count(), " s")};
  if (child.succeeded()) return std::nullopt;
  if (child.status == kNoAnswer) return Invalid(child.output);
  if (const int kind = child.status - kFirstKind;
      kind >= 0 && kind < std::ssize(kKindNames))
    return Fault{static_cast<Fault::Kind>(kind), std::move(child.output)};
  return Fault{
      Fault::Kind::kCrash,
      absl::StrCat(child.signal == 0 ? "exited" : strsignal(child.signal),
                   child.output.empty() ? "" : ": ",
                   child.output.substr(0, child.output.find('\n')))};
}

}  // namespace autochunk
