// Error plumbing: a status for bad input, a check for our own bugs.

#ifndef AUTOCHUNK_BASE_MACROS_H_
#define AUTOCHUNK_BASE_MACROS_H_

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"

namespace autochunk {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Returns `status` with `context` in front of its message.
inline absl::Status Within(absl::string_view context,
                           const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(context, ": ", status.message())};
}

[[noreturn]] inline void Die(const char* file, int line,
                             absl::string_view what) {
  std::fprintf(stderr, "%s:%d: internal error: %.*s\n", file, line,
               static_cast<int>(what.size()), what.data());
  std::abort();
}

}  // namespace autochunk

#define AC_CHECK(condition) \
  ((condition) ? void() : ::autochunk::Die(__FILE__, __LINE__, #condition))

#define AC_RETURN_IF_ERROR(expression) \
  if (absl::Status ac_status = (expression); !ac_status.ok()) return ac_status

#define AC_CONCAT_INNER(a, b) a##b
#define AC_CONCAT(a, b) AC_CONCAT_INNER(a, b)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define AC_ASSIGN_OR_RETURN(target, expression)      \
  auto AC_CONCAT(ac_value, __LINE__) = (expression); \
  if (!AC_CONCAT(ac_value, __LINE__).ok())           \
    return AC_CONCAT(ac_value, __LINE__).status();   \
  target = *std::move(AC_CONCAT(ac_value, __LINE__))
// NOLINTEND(bugprone-macro-parentheses)

#endif  // AUTOCHUNK_BASE_MACROS_H_
