#include <string>
#include <vector>

#include "chunker/report.h"
#include "nlohmann/json.hpp"

namespace autochunk {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kReportVersion = 1;

Json ToJson(const Location& location) {
  if (location == nullptr) return nullptr;
  return {{"file", location->file},
          {"line", location->line},
          {"code", location->code}};
}

Json ToJson(const ValueReport& value) {
  if (value.name.empty()) return nullptr;
  return {{"name", value.name},
          {"type", value.type},
          {"bytes", value.bytes},
          {"location", ToJson(value.location)}};
}

Json ToJson(const LoopReport& loop) {
  return {{"type", loop.type},     {"dim", loop.dim},
          {"extent", loop.extent}, {"chunk_size", loop.chunk_size},
          {"chunks", loop.chunks}, {"backward", loop.backward}};
}

Json ToJson(const Note& note) {
  return {{"message", note.message}, {"location", ToJson(note.location)}};
}
Json ToJson(const CurvePoint& point) {
  return {{"peak", point.peak}, {"relative_time", point.relative_time}};
}
Json ToJson(const RegionReport& region);
Json ToJson(const Remark& remark);

template <typename T>
Json Array(const std::vector<T>& items) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(ToJson(item));
  return array;
}

Json ToJson(const RegionReport& region) {
  return {{"value", ToJson(region.value)},
          {"merged", region.merged},
          {"loops", Array(region.loops)}};
}

Json ToJson(const Remark& remark) {
  return {{"code", remark.code},
          {"severity", remark.is_warning ? "warning" : "remark"},
          {"message", remark.message},
          {"value", ToJson(remark.value)},
          {"notes", Array(remark.notes)},
          {"help", remark.help}};
}

}  // namespace

std::string Report::ToJson() const {
  const Json json = {
      {"format", "autochunk.report"}, {"version", kReportVersion},
      {"peak_before", peak_before},   {"peak_after", peak_after},
      {"regions", Array(regions)},    {"remarks", Array(remarks)},
      {"curve", Array(curve)}};
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace autochunk
