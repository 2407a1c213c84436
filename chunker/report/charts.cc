// The page's charts, as SVG. Hovering shows the node or plan under the pointer.

#include <algorithm>
#include <cmath>
#include <string>

#include "chunker/report/markup.h"
#include "chunker/report/words.h"

namespace autochunk {
namespace {

// The plot within its picture.
constexpr double kLeft = 68;
constexpr double kRight = 470;
constexpr double kTop = 24;
constexpr double kBottom = 174;
constexpr const char* kViewBox = "0 0 480 200";

std::string Number(double value) { return absl::StrFormat("%.1f", value); }

double X(double share) { return kLeft + share * (kRight - kLeft); }
double Y(double share) { return kBottom - share * (kBottom - kTop); }

double Share(int64_t part, int64_t whole) {
  return static_cast<double>(part) /
         static_cast<double>(std::max<int64_t>(whole, 1));
}

Markup Label(double x, double y, const char* anchor, const std::string& text) {
  return Markup::Element(
      "text", {{"x", Number(x)}, {"y", Number(y)}, {"text-anchor", anchor}},
      {text});
}

Markup Path(const std::string& kind, const std::string& steps) {
  return Markup::Element("path", {{"class", kind}, {"d", steps}});
}

Markup GridLine(double share, const std::string& label) {
  Markup line =
      Path("grid", absl::StrFormat("M%.1f %.1fH%.1f", kLeft, Y(share), kRight));
  return line += Label(kLeft - 6, Y(share) + 4, "end", label);
}

Markup Band(const char* kind, double from, double to,
            const Markup& tooltip = {}) {
  return Markup::Element("rect",
                         {{"class", kind},
                          {"x", Number(X(from))},
                          {"y", Number(kTop)},
                          {"width", Number(X(to) - X(from))},
                          {"height", Number(kBottom - kTop)}},
                         {tooltip});
}

Markup Tooltip(const std::string& text) {
  return Markup::Element("title", {}, {text});
}

Markup Picture(const char* description, const Markup& content) {
  return Markup::Element(
      "svg",
      {{"viewBox", kViewBox}, {"role", "img"}, {"aria-label", description}},
      {content});
}

}  // namespace

Markup TimelineChart(const Timeline& timeline, int64_t top, const char* kind) {
  Markup chart;
  const double turn = Share(timeline.backward, timeline.nodes);
  if (turn < 1) {
    chart += Band("backward", turn, 1);
    chart += Label(kRight - 4, kTop - 8, "end", "backward");
  }
  if (turn > 0) chart += Label(kLeft + 4, kTop - 8, "start", "forward");
  for (const int64_t halves : {0, 1, 2}) {
    chart += GridLine(Share(halves, 2),
                      FormatBytes(halves == 2 ? top : top / 2 * halves));
  }
  std::string outline = absl::StrFormat("M%.1f %.1f", kLeft, kBottom);
  Markup targets;
  for (size_t i = 0; i < timeline.samples.size(); ++i) {
    const Timeline::Sample& sample = timeline.samples[i];
    const bool is_last = i + 1 == timeline.samples.size();
    const double end =
        is_last ? 1 : Share(timeline.samples[i + 1].position, timeline.nodes);
    absl::StrAppendFormat(&outline, "V%.1fH%.1f", Y(Share(sample.bytes, top)),
                          X(end));
    std::string words =
        absl::StrCat(sample.node, ": ", FormatBytes(sample.bytes));
    if (sample.location != nullptr)
      absl::StrAppend(&words, ", at ", PlaceText(*sample.location, 40));
    targets += Band("target", Share(sample.position, timeline.nodes), end,
                    Tooltip(words));
  }
  absl::StrAppendFormat(&outline, "V%.1f", kBottom);
  chart += Path(absl::StrCat("area ", kind), outline);
  chart += Label(X(0.5), kBottom + 18, "middle",
                 absl::StrCat(timeline.nodes, " nodes, in the order they run"));
  return Picture("Live memory over the nodes of the graph", chart += targets);
}

Markup CurveChart(const std::vector<CurvePoint>& curve, int64_t chosen) {
  auto scale = [](int64_t bytes) {
    return std::log(static_cast<double>(std::max<int64_t>(bytes, 1)));
  };
  const int64_t least = std::min(curve.back().peak, chosen);
  const int64_t most = std::max(curve.front().peak, chosen);
  const double range = std::max(scale(most) - scale(least), 1e-9);
  auto x = [&](int64_t bytes) {
    return X(0.03 + 0.94 * (scale(bytes) - scale(least)) / range);
  };
  // In steps that give the middle line a round label.
  const double slowest =
      std::ceil(2.1 * std::ranges::max(curve, {}, &CurvePoint::relative_time)
                          .relative_time) /
      2;
  Markup chart;
  for (const double share : {0.0, 0.5, 1.0})
    chart += GridLine(share, absl::StrFormat("%.3gx", share * slowest));
  std::string line;
  Markup dots;
  for (const CurvePoint& point : curve) {
    const double y = Y(point.relative_time / slowest);
    absl::StrAppendFormat(&line, "%s%.1f %.1f", line.empty() ? "M" : "L",
                          x(point.peak), y);
    dots += Markup::Element(
        "circle",
        {{"cx", Number(x(point.peak))}, {"cy", Number(y)}, {"r", "4"}},
        {Tooltip(absl::StrFormat("%s, in %.2fx the time\n%s",
                                 FormatBytes(point.peak), point.relative_time,
                                 ChoicesText(point)))});
  }
  chart += Path("chosen", absl::StrFormat("M%.1f %.1fV%.1f", x(chosen),
                                          kTop - 4, kBottom));
  chart += Label(x(chosen), kTop - 8, x(chosen) > X(0.9) ? "end" : "middle",
                 "this plan");
  chart += Path("curve", line);
  chart += Label(kLeft, kBottom + 18, "start", FormatBytes(least));
  chart += Label(X(0.5), kBottom + 18, "middle", "peak, on a log scale");
  chart += Label(kRight, kBottom + 18, "end", FormatBytes(most));
  return Picture("Estimated time against peak memory", chart += dots);
}

}  // namespace autochunk
