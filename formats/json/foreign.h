// The JSON in other people's formats. Their readers ask the library for what
// should be there, and Guarded turns its exceptions into a status.

#ifndef AUTOCHUNK_FORMATS_JSON_FOREIGN_H_
#define AUTOCHUNK_FORMATS_JSON_FOREIGN_H_

#include <cstdint>
#include <limits>
#include <stdexcept>
#include <string>

#include "absl/strings/string_view.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/json/tree.h"
#include "nlohmann/json.hpp"

namespace autochunk::foreign {

using Json = nlohmann::json;

template <typename Read>
auto Guarded(const Read& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const absl::string_view what = error.what();
    return Invalid(Shortened(what.substr(what.find("] ") + 2), 200));
  } catch (const std::range_error& error) {
    return Invalid(error.what());
  }
}

// From 2^63 on. PyTorch takes such an integer as a scalar operand.
inline bool IsBeyondInt64(const Json& json) {
  return json.is_number_unsigned() &&
         json.get<uint64_t>() > std::numeric_limits<int64_t>::max();
}

// Unlike `get`, these convert nothing.
inline int64_t Integer(const Json& json) {
  if (IsBeyondInt64(json))
    throw std::range_error("the integer " + json.dump() +
                           " does not fit in 64 bits with a sign");
  return json.is_number_unsigned() ? json.get<int64_t>()
                                   : json.get_ref<const int64_t&>();
}
inline const std::string& Text(const Json& json) {
  return json.get_ref<const std::string&>();
}
inline const Json::array_t& Items(const Json& json) {
  return json.get_ref<const Json::array_t&>();
}
inline const Json::object_t& Members(const Json& json) {
  return json.get_ref<const Json::object_t&>();
}

// Null if there is none.
inline const Json& Optional(const Json& object, const std::string& key) {
  static const auto* const kNull = new Json;
  const auto found = object.find(key);
  return found == object.end() ? *kNull : *found;
}

}  // namespace autochunk::foreign

#endif  // AUTOCHUNK_FORMATS_JSON_FOREIGN_H_
