// Loggers, launchers and CI services each add a prefix of their own, so none is
// known by its form. Whatever stands in front of a `def forward(` is the prefix
// of that graph, and lines that lack it are someone else's.

#include "formats/text/listings.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "formats/syntax/python_syntax.h"
#include "formats/syntax/scanner.h"

namespace autochunk {
namespace {

constexpr absl::string_view kForward = "def forward(";
// The parts of a repro script, in their order.
constexpr absl::string_view kScriptMark = "isolate_fails_code_str = ";
constexpr absl::string_view kReproClass = "class Repro(";
constexpr absl::string_view kLoadArgs = "def load_args(";
constexpr absl::string_view kArgsList = "args = [((";
// How many lines of other processes may come between two of a graph.
constexpr size_t kMaxGap = 2000;
// How far in front of its graph a banner or a script's sizes may be.
constexpr size_t kMaxPreamble = 500;
constexpr size_t kMaxPrefix = 1000;

class Prefix {
 public:
  // A time of day in it may differ from line to line.
  explicit Prefix(absl::string_view text) : text_(text), is_time_(text.size()) {
    for (size_t start = 0; start < text.size();) {
      const size_t end = std::min(
          text.find_first_not_of("0123456789:.,T-", start), text.size());
      if (std::ranges::count(text.substr(start, end - start), ':') >= 2)
        std::fill_n(is_time_.begin() + static_cast<ptrdiff_t>(start),
                    end - start, true);
      start = end + 1;
    }
  }

  absl::string_view text() const { return text_; }

  // What follows it; none for a line that does not have it.
  std::optional<absl::string_view> Strip(absl::string_view line) const {
    if (line.size() < text_.size()) return std::nullopt;
    for (size_t i = 0; i < text_.size(); ++i) {
      if (line[i] != text_[i] &&
          !(is_time_[i] && absl::ascii_isdigit(line[i]) &&
            absl::ascii_isdigit(text_[i])))
        return std::nullopt;
    }
    return line.substr(text_.size());
  }

 private:
  absl::string_view text_;
  std::vector<bool> is_time_;
};

absl::string_view Code(absl::string_view line) {
  return absl::StripAsciiWhitespace(line);
}

bool IsCode(absl::string_view line) {
  return !Code(line).empty() && Code(line)[0] != '#';
}

// Within brackets, indentation means nothing.
bool IsUnfinished(absl::string_view line) {
  const absl::string_view code = Code(line.substr(0, line.find("  # ")));
  return !code.empty() && absl::StrContains("([{,", code.back());
}

// None unless the line begins a forward, as opposed to quoting one.
std::optional<Prefix> PrefixOfForward(absl::string_view line) {
  const size_t at = line.substr(0, kMaxPrefix).find(kForward);
  if (at == absl::string_view::npos) return std::nullopt;
  const absl::string_view before =
      absl::StripTrailingAsciiWhitespace(line.substr(0, at));
  if (absl::StartsWith(Code(before), "# ") || absl::EndsWith(before, "#") ||
      absl::EndsWith(before, "\\n") ||
      before.find_first_of("\"'`") != absl::string_view::npos)
    return std::nullopt;
  return Prefix(before);
}

// From "class" on; empty if the line is no class's first.
absl::string_view ClassHeader(absl::string_view line) {
  const size_t at = line.rfind("class ");
  if (at == absl::string_view::npos || !absl::EndsWith(Code(line), ":") ||
      (at > 0 && !absl::ascii_isspace(line[at - 1])))
    return {};
  return line.substr(at);
}

absl::string_view Between(absl::string_view text, absl::string_view open,
                          absl::string_view close) {
  const size_t start = text.find(open);
  if (start == absl::string_view::npos) return {};
  text.remove_prefix(start + open.size());
  const size_t end = text.find(close);
  return end == absl::string_view::npos ? "" : text.substr(0, end);
}

// "===== Joint graph 0 =====", or the JSON that heads a record of a trace.
absl::string_view Banner(absl::string_view line) {
  const size_t record = line.find("] {\"");
  if (record == absl::string_view::npos)
    return Between(line, "===== ", " =====");
  const absl::string_view kind = Between(line.substr(record), "{\"", "\"");
  return kind == "artifact" || kind == "graph_dump"
             ? Between(line, "\"name\": \"", "\"")
             : kind;
}

// "s0 = 512", as a repro script gives its sizes.
bool IsSizeHint(absl::string_view code) {
  const std::pair<absl::string_view, absl::string_view> sides =
      absl::StrSplit(code, " = ");
  return IsIdentifier(sides.first) && !sides.second.empty() &&
         std::ranges::all_of(sides.second, absl::ascii_isdigit);
}

class Finder {
 public:
  explicit Finder(absl::string_view text)
      : text_(text),
        lines_(absl::StrSplit(text, '\n')),
        is_taken_(lines_.size()) {}

  std::vector<Listing> Find() && {
    for (size_t line = 0; line < lines_.size(); ++line) {
      if (is_taken_[line]) continue;
      if (const std::optional<Prefix> prefix = PrefixOfForward(lines_[line]))
        Add(line, *prefix);
    }
    // Beside printed graphs, a `forward` that someone wrote is their model.
    if (std::ranges::any_of(found_, &Found::is_printed))
      std::erase_if(found_,
                    [](const Found& found) { return !found.is_printed; });
    std::vector<Listing> listings;
    for (Found& found : found_) listings.push_back(std::move(found.listing));
    return listings;
  }

 private:
  struct Found {
    Listing listing;
    bool is_printed = false;
    size_t last_line = 0;
    absl::string_view prefix;
  };
  struct Line {
    size_t index;
    absl::string_view rest;  // After the prefix.
  };

  // The nearest free line with the prefix after `from`, or in front of it.
  std::optional<Line> Next(size_t from, const Prefix& prefix,
                           bool backwards = false) const {
    for (size_t step = 1; step <= kMaxGap; ++step) {
      if (backwards ? step > from : from + step >= lines_.size()) break;
      const size_t index = backwards ? from - step : from + step;
      const std::optional<absl::string_view> rest = prefix.Strip(lines_[index]);
      if (rest)
        return is_taken_[index] ? std::nullopt
                                : std::optional(Line{index, *rest});
    }
    return std::nullopt;
  }

  void Take(const Line& line, Found& found) {
    is_taken_[line.index] = true;
    found.last_line = std::max(found.last_line, line.index);
    const size_t start = line.rest.data() - text_.data();
    found.listing.spans.emplace_back(start, start + line.rest.size());
    if (!IsCode(line.rest)) return;
    found.listing.statements += absl::StrContains(line.rest, " = ") ? 1 : 0;
    for (const char* mark : {"aten.", ";  ", ": \"", " : torch."})
      found.is_printed = found.is_printed || absl::StrContains(line.rest, mark);
  }

  // Takes the lines after `from` that are indented at least so far. Returns the
  // one that ends them.
  std::optional<Line> TakeBlock(size_t from, const Prefix& prefix, size_t least,
                                Found& found) {
    bool is_continued = IsUnfinished(lines_[from]);
    std::optional<Line> line = Next(from, prefix);
    for (; line; line = Next(line->index, prefix)) {
      if (IsCode(line->rest)) {
        if (IndentationOf(line->rest) < least && !is_continued &&
            Code(line->rest)[0] != ')')
          break;
        is_continued = IsUnfinished(line->rest);
      }
      Take(*line, found);
    }
    return line;
  }

  // The header of the class that `forward` is in, and the members in between.
  std::vector<Line> ClassAbove(const Line& forward,
                               const Prefix& prefix) const {
    const size_t indentation = IndentationOf(forward.rest);
    std::vector<Line> lines;
    for (std::optional<Line> line =
             Next(forward.index, prefix, /*backwards=*/true);
         line && indentation > 0;
         line = Next(line->index, prefix, /*backwards=*/true)) {
      if (IsCode(line->rest) && IndentationOf(line->rest) < indentation) {
        if (ClassHeader(line->rest).empty()) break;
        lines.push_back({line->index, ClassHeader(line->rest)});
        return lines;
      }
      lines.push_back(*line);
    }
    return {};
  }

  void AddPreamble(size_t first, const Prefix& prefix, Found& found) {
    for (size_t back = 1; back <= std::min(first, kMaxPreamble); ++back) {
      const size_t index = first - back;
      const std::optional<absl::string_view> rest = prefix.Strip(lines_[index]);
      if (!rest) continue;
      if (is_taken_[index]) return;
      if (const absl::string_view banner = Banner(*rest); !banner.empty()) {
        found.listing.title = std::string(banner);
        return;
      }
      if (absl::StartsWith(Code(*rest), kVersionComment) ||
          IsSizeHint(Code(*rest))) {
        const size_t start = rest->data() - text_.data();
        found.listing.spans.emplace_back(start, start + rest->size());
      }
    }
  }

  // A repro script defines the classes of its subgraphs in front of its own.
  void AbsorbHelpers(size_t first, const Prefix& prefix, Found& found) {
    while (!found_.empty() && found_.back().prefix == prefix.text() &&
           found_.back().last_line + 1 == first) {
      Listing& helper = found_.back().listing;
      first = helper.line - 1;
      found.listing.spans.insert(found.listing.spans.end(),
                                 helper.spans.begin(), helper.spans.end());
      found.listing.title = std::move(helper.title);
      found_.pop_back();
    }
  }

  // Whether the file ends within a repro script, before the types of its
  // inputs. `next` is the line after the class that has been `found`.
  bool EndsWithinScript(const Found& found,
                        const std::optional<Line>& next) const {
    if (!next) {
      if (found.last_line + 2 < lines_.size()) return false;
      const size_t script = text_.rfind(kScriptMark);
      return script != absl::string_view::npos &&
             !absl::StrContains(text_.substr(script), kLoadArgs) &&
             !absl::StrContains(text_.substr(script), kArgsList);
    }
    const absl::string_view code = Code(next->rest);
    if (absl::StartsWith(code, kReproClass)) {
      return !absl::StrContains(text_.substr(code.data() - text_.data()),
                                kForward);
    }
    return next->index + 1 == lines_.size() &&
           (absl::StartsWith(kReproClass, code) ||
            absl::StartsWith(kLoadArgs, code) ||
            absl::StartsWith(kArgsList, code));
  }

  void Add(size_t index, const Prefix& prefix) {
    const Line forward{index, *prefix.Strip(lines_[index])};
    const std::vector<Line> above = ClassAbove(forward, prefix);
    const size_t first = above.empty() ? index : above.back().index;
    const absl::string_view name =
        above.empty() ? "forward" : Between(above.back().rest, "class ", "(");
    Found found{{std::string(name), static_cast<int64_t>(first) + 1},
                false,
                index,
                prefix.text()};
    AddPreamble(first, prefix, found);
    if (name == "Repro") AbsorbHelpers(first, prefix, found);
    for (const Line& line : above) Take(line, found);
    Take(forward, found);
    const std::optional<Line> next =
        TakeBlock(index, prefix,
                  IndentationOf(forward.rest) + (above.empty() ? 1 : 0), found);
    // The types of a repro script's inputs.
    if (next && (absl::StartsWith(Code(next->rest), kLoadArgs) ||
                 absl::StartsWith(Code(next->rest), kArgsList))) {
      Take(*next, found);
      const int64_t statements = found.listing.statements;
      TakeBlock(next->index, prefix, IndentationOf(next->rest) + 1, found);
      found.listing.statements = statements;
    } else {
      found.listing.is_cut_off = EndsWithinScript(found, next);
    }
    // Records of several ranks and frames are otherwise alike.
    if (const absl::string_view rank = Between(prefix.text(), "[rank", "]");
        !rank.empty())
      absl::StrAppend(&found.listing.title, ", rank ", rank);
    std::ranges::sort(found.listing.spans);
    found_.push_back(std::move(found));
  }

  absl::string_view text_;
  std::vector<absl::string_view> lines_;
  std::vector<bool> is_taken_;
  std::vector<Found> found_;
};

}  // namespace

std::vector<Listing> FindListings(absl::string_view text) {
  return Finder(text).Find();
}

void Isolate(const Listing& listing, std::string& text) {
  size_t blanked = 0;
  for (const auto& [start, end] : listing.spans) {
    for (; blanked < start; ++blanked) {
      if (text[blanked] != '\n') text[blanked] = ' ';
    }
    blanked = end;
  }
  // Only a file's very end may lack its line break.
  text.resize(std::min(blanked + 1, text.size()));
}

}  // namespace autochunk
