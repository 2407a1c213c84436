// HTML and SVG that can be put together only in safe ways: plain strings are
// always escaped, so a name or a line of source cannot become markup.

#ifndef AUTOCHUNK_CHUNKER_REPORT_MARKUP_H_
#define AUTOCHUNK_CHUNKER_REPORT_MARKUP_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/text.h"
#include "chunker/report.h"

namespace autochunk {

class Markup {
 public:
  using Attributes = std::vector<std::pair<const char*, std::string>>;

  Markup() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Markup(const std::string& text) : source_(Escaped(text)) {}
  Markup(const char* text) : source_(Escaped(text)) {}
  // NOLINTEND(google-explicit-constructor)

  static Markup Element(const char* tag, const Attributes& attributes,
                        const std::vector<Markup>& children = {}) {
    Markup element;
    std::string& out = element.source_;
    absl::StrAppend(&out, "<", tag);
    for (const auto& [name, value] : attributes)
      absl::StrAppend(&out, " ", name, "=\"", Escaped(value), "\"");
    out += ">";
    for (const Markup& child : children) out += child.source_;
    absl::StrAppend(&out, "</", tag, ">");
    return element;
  }

  Markup& operator+=(const Markup& other) {
    source_ += other.source_;
    return *this;
  }

  const std::string& source() const { return source_; }

 private:
  static std::string Escaped(absl::string_view text) {
    return absl::StrReplaceAll(Printable(text), {{"&", "&amp;"},
                                                 {"<", "&lt;"},
                                                 {">", "&gt;"},
                                                 {"\"", "&quot;"},
                                                 {"'", "&#39;"}});
  }

  std::string source_;
};

// Live memory over the nodes, on a scale that reaches `top`. `kind` is a class.
Markup TimelineChart(const Timeline& timeline, int64_t top, const char* kind);

// Estimated time against peak memory, with a line at the peak that was chosen.
Markup CurveChart(const std::vector<CurvePoint>& curve, int64_t chosen);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REPORT_MARKUP_H_
