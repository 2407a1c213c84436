#include "formats/json/tree.h"

#include <algorithm>
#include <istream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/macros.h"
#include "base/text.h"
#include "formats/support/limits.h"
#include "formats/syntax/scanner.h"

namespace autochunk {
namespace {

enum class TreePart : uint8_t { kAll, kOutline, kItem };

// Receives the library's SAX events. It is also the stream that the library
// reads, and so knows where each event is.
template <typename Json>
class TreeBuilder : std::streambuf {
 public:
  TreeBuilder(absl::string_view text, TreePart part, size_t start = 0)
      : text_(text), part_(part) {
    char* begin = const_cast<char*>(text.data());
    setg(begin, begin + start, begin + text.size());
  }

  absl::StatusOr<Json> Build() && {
    std::istream in(this);
    Json::sax_parse(in, this, Json::input_format_t::json,
                    /*strict=*/part_ != TreePart::kItem);
    AC_RETURN_IF_ERROR(status_);
    // The library takes it for the end.
    if (text_[LastRead()] == '\0')
      return ErrorAt(text_, LastRead(), "a zero byte follows the JSON");
    return std::move(root_);
  }

  bool null() { return Add(nullptr); }
  bool boolean(bool value) { return Add(value); }
  bool number_integer(int64_t value) { return Add(value); }
  bool number_unsigned(uint64_t value) { return Add(value); }
  bool number_float(double value, const std::string& digits) {
    if (digits.find_first_of(".eE") != std::string::npos) return Add(value);
    if (part_ != TreePart::kAll) return Add(Json{{"expr", digits}});
    return Fail(absl::StrCat("the integer ", Shortened(digits, 60),
                             " does not fit in 64 bits"));
  }
  bool string(std::string& value) {
    return skipped_ > 0 || Add(std::move(value));
  }
  bool binary(typename Json::binary_t& /*value*/) { return false; }
  bool start_object(size_t /*size*/) { return Open(Json::value_t::object); }
  bool start_array(size_t /*size*/) { return Open(Json::value_t::array); }
  bool end_object() { return end_array(); }
  bool end_array() {
    skipped_ > 0 ? static_cast<void>(--skipped_) : open_.pop_back();
    return true;
  }
  bool key(std::string& name) {
    if (skipped_ > 0) return true;
    key_ = std::move(name);
    return part_ != TreePart::kOutline || !open_.back().json->contains(key_) ||
           Fail("a key is given twice");
  }
  // The cause follows the library's own label and position.
  bool parse_error(size_t place, const std::string& /*token*/,
                   const typename Json::exception& error) {
    const absl::string_view what = error.what();
    const size_t cause =
        what.find(absl::StrContains(what, "parse error") ? ": " : "] ");
    status_ = ErrorAt(text_, place - 1, Shortened(what.substr(cause + 2), 300));
    return false;
  }

 private:
  struct Container {
    Json* json;
    bool holds_offsets;
  };

  size_t LastRead() const {
    return std::max<ptrdiff_t>(gptr() - eback() - 1, 0);
  }

  bool Fail(absl::string_view message) {
    status_ = ErrorAt(text_, LastRead(), message);
    return false;
  }

  Json& Slot() {
    if (open_.empty()) return root_;
    Json& parent = *open_.back().json;
    return parent.is_array() ? parent.emplace_back() : parent[key_];
  }

  bool IsAmongOffsets() const {
    return !open_.empty() && open_.back().holds_offsets;
  }

  bool Add(Json value) {
    if (skipped_ > 0) return true;
    if (IsAmongOffsets())
      return Fail(
          absl::StrCat("expected an object, found ", value.type_name()));
    Slot() = std::move(value);
    return true;
  }

  bool Open(typename Json::value_t kind) {
    if (std::ssize(open_) + skipped_ == kMaxJsonNesting)
      return Fail(
          absl::StrCat("values nest more than ", kMaxJsonNesting, " deep"));
    if (IsAmongOffsets()) {
      if (skipped_++ == 0) Slot() = LastRead();
      return true;
    }
    const bool holds_offsets = part_ == TreePart::kOutline &&
                               kind == Json::value_t::array && key_ == "nodes";
    open_.push_back({&(Slot() = kind), holds_offsets});
    return true;
  }

  absl::string_view text_;
  TreePart part_;
  Json root_;
  std::vector<Container> open_;
  std::string key_;
  int skipped_ = 0;  // The depth within an item that is left as an offset.
  absl::Status status_;
};

}  // namespace

absl::StatusOr<nlohmann::json> ParseTree(absl::string_view text) {
  return TreeBuilder<nlohmann::json>(text, TreePart::kAll).Build();
}

absl::StatusOr<OrderedJson> ParseOutline(absl::string_view text) {
  return TreeBuilder<OrderedJson>(text, TreePart::kOutline).Build();
}

OrderedJson ParseItem(absl::string_view text, size_t offset) {
  return TreeBuilder<OrderedJson>(text, TreePart::kItem, offset)
      .Build()
      .value();
}

}  // namespace autochunk
