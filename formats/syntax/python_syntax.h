// The conventions of graph text that its parser and printer share.

#ifndef AUTOCHUNK_FORMATS_SYNTAX_PYTHON_SYNTAX_H_
#define AUTOCHUNK_FORMATS_SYNTAX_PYTHON_SYNTAX_H_

#include <array>
#include <string>

#include "absl/strings/string_view.h"
#include "graph/node.h"

namespace autochunk {

// The first line that we print. Text without it, as PyTorch prints it, is
// version 1.
inline constexpr absl::string_view kVersionComment =
    "# autochunk graph text, version ";
inline constexpr absl::string_view kTextVersion = "1";

struct PythonOperator {
  absl::string_view symbol;
  absl::string_view target;
};

// A symbol comes before any that is a prefix of it.
inline constexpr std::array<PythonOperator, 19> kInfixOperators = {{
    {"**", "operator.pow"},    {"//", "operator.floordiv"},
    {"<<", "operator.lshift"}, {">>", "operator.rshift"},
    {"==", "operator.eq"},     {"!=", "operator.ne"},
    {"<=", "operator.le"},     {">=", "operator.ge"},
    {"<", "operator.lt"},      {">", "operator.gt"},
    {"+", "operator.add"},     {"-", "operator.sub"},
    {"*", "operator.mul"},     {"/", "operator.truediv"},
    {"%", "operator.mod"},     {"@", "operator.matmul"},
    {"&", "operator.and_"},    {"|", "operator.or_"},
    {"^", "operator.xor"},
}};

inline constexpr std::array<PythonOperator, 4> kPrefixOperators = {
    {{"-", "operator.neg"},
     {"+", "operator.pos"},
     {"~", "operator.invert"},
     {"not ", "operator.not_"}}};

// The Python expression for a call_function target, and back.
std::string CalleeFor(absl::string_view target);
std::string TargetFor(absl::string_view callee);

// Whether Python, or the text itself, has its own use for the name.
bool IsReservedName(absl::string_view name);

// "# File: zoo.py:50 in f, code: ...". A null location has a comment too.
std::string LocationComment(const Location& location);
// Sets `location` if the comment is about one, and leaves it otherwise.
void ReadLocationComment(absl::string_view comment, Location& location);

// The last frame of a Python traceback, if possible not one within torch.nn,
// which says nothing about whose layer it is. Null if there is none.
Location InnermostFrame(absl::string_view traceback);

// "pointwise, mutates", and back. Unknown words are ignored.
std::string TagsText(const Tags& tags);
Tags TagsFromText(absl::string_view text);

}  // namespace autochunk

#endif  // AUTOCHUNK_FORMATS_SYNTAX_PYTHON_SYNTAX_H_
