#include "graph/argument.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "graph/node.h"

namespace autochunk {
namespace {

// The shortest text that reads back as the same float.
std::string FloatText(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
  std::array<char, 32> buffer{};
  std::string text(buffer.data(),
                   std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

std::string Quoted(const std::string& text) {
  std::string quoted = "'";
  for (const char c : text) {
    if (c == '\'' || c == '\\') quoted += '\\';
    if (static_cast<unsigned char>(c) < ' ') {
      absl::StrAppendFormat(&quoted, "\\x%02x", c);
    } else {
      quoted += c;
    }
  }
  return quoted += '\'';
}

std::string Joined(const Arguments& items, bool pairs = false) {
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    if (i > 0) text += pairs && i % 2 == 1 ? ": " : ", ";
    text += items[i].ToString();
  }
  return text;
}

}  // namespace

double Argument::number() const {
  return kind_ == Kind::kFloat ? std::get<double>(value_)
                               : static_cast<double>(integer());
}

const TensorType* Argument::tensor() const {
  return node() == nullptr ? nullptr : node()->type().tensor();
}

std::optional<SymInt> Argument::size() const {
  if (is_int()) return integer();
  if (node() == nullptr || node()->type().size() == nullptr)
    return std::nullopt;
  return *node()->type().size();
}

std::optional<DType> Argument::dtype() const {
  return kind_ == Kind::kExpr ? DTypeFromTorchName(text()) : std::nullopt;
}

std::vector<int64_t> Argument::integers() const {
  if (is_none()) return {};
  if (is_int()) return {integer()};
  std::vector<int64_t> values;
  for (const Argument& item : items()) values.push_back(item.integer());
  return values;
}

Shape Argument::shape() const {
  Shape sizes;
  for (const Argument& item : items()) sizes.push_back(item.size().value());
  return sizes;
}

std::string Argument::ToString() const {
  switch (kind_) {
    case Kind::kNone:
      return "None";
    case Kind::kBool:
      return boolean() ? "True" : "False";
    case Kind::kInt:
      return absl::StrCat(integer());
    case Kind::kFloat:
      return FloatText(number());
    case Kind::kNode:
      return node()->name();
    case Kind::kString:
      return Quoted(text());
    case Kind::kExpr:
      return text();
    case Kind::kList:
      return absl::StrCat("[", Joined(items()), "]");
    case Kind::kTuple:
      return absl::StrCat("(", Joined(items()),
                          items().size() == 1 ? ",)" : ")");
    case Kind::kDict:
      return absl::StrCat("{", Joined(items(), /*pairs=*/true), "}");
    case Kind::kSlice:
      return absl::StrCat("slice(", Joined(items()), ")");
  }
  return "";
}

}  // namespace autochunk
