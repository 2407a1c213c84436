#include "cli/torch_remarks.h"

#include <algorithm>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/macros.h"
#include "formats/json/foreign.h"
#include "graph/walk.h"

namespace autochunk {
namespace {

absl::StatusOr<Note> ReadGraphBreak(const std::string& text) {
  return foreign::Guarded([&]() -> absl::StatusOr<Note> {
    AC_ASSIGN_OR_RETURN(const foreign::Json json, ParseTree(text));
    Note note{nullptr, foreign::Text(json.at("cause"))};
    if (json.contains("file")) {
      note.location = std::make_shared<SourceLocation>(
          SourceLocation{.file = foreign::Text(json.at("file")),
                         .line = foreign::Integer(json.at("line")),
                         .code = foreign::Text(json.at("code"))});
    }
    return note;
  });
}

void RewordReturned(Remark& remark, const Surroundings& surroundings) {
  remark.help.clear();
  if (surroundings.is_deferred) {
    remark.help = "if nothing needs it, delete the variable that holds it";
  } else if (const std::optional<Note>& cut = surroundings.graph_break) {
    remark.code = "graph-break";
    remark.message = absl::StrCat(
        "is an output only because the graph breaks before it is used: ",
        cut->message);
    remark.notes = {{cut->location, "the graph breaks here"}};
    remark.help =
        absl::StrContains(cut->message, "Dynamic shape")
            ? "select the rows before the layer that widens them, or keep them "
              "all and weight them by the mask"
            : "remove the break, or move it before the large value or after "
              "the loss";
  } else if (surroundings.returns_loss) {
    remark.help =
        "if nothing needs it, name it in autochunk.compile(..., drop=...)";
  } else if (surroundings.call.trains) {
    remark.help =
        "compute the loss within the compiled call, or use autochunk.defer, "
        "which saves the memory wherever the loss is computed";
  }
}

}  // namespace

absl::StatusOr<Surroundings> SurroundingsOf(const Flags& flags,
                                            const Graph& graph) {
  Surroundings found{.is_deferred = flags.Has("--deferred")};
  if (const std::optional<std::string> text = flags.Value("--graph-break")) {
    AC_ASSIGN_OR_RETURN(found.graph_break, ReadGraphBreak(*text));
  }
  PartOfCall& call = found.call;
  if (!absl::SimpleAtoi(flags.Value("--taken").value_or("0"), &call.taken) ||
      call.taken < 0)
    return Invalid("--taken takes a number of bytes");
  const NodeMap<bool> is_gradient = DependingOnTangents(graph);
  call.is_followed = found.graph_break.has_value();
  call.is_frugal = flags.Has("--frugal");
  call.trains = is_gradient[graph.output()];
  call.has_dynamic_sizes = flags.Has("--size");
  found.returns_loss =
      std::ranges::any_of(graph.output()->inputs(), [&](const Node* result) {
        const TensorType* type = result->type().tensor();
        return !is_gradient[result] && type != nullptr && type->rank() == 0 &&
               IsFloat(type->dtype);
      });
  return found;
}

void RewordForTorch(Report& report, const Surroundings& surroundings) {
  for (Remark& remark : report.remarks) {
    if (remark.code == "unknown-size") remark.help.clear();
    if (remark.code == "returned") RewordReturned(remark, surroundings);
    if (remark.code == "budget-not-met" && surroundings.call.taken > 0) {
      remark.notes.insert(
          remark.notes.begin(),
          {nullptr,
           absl::StrCat("that budget is what is left, since the call's "
                        "other graphs hold ",
                        FormatBytes(surroundings.call.taken))});
    }
  }
}

}  // namespace autochunk
