// A form is a region rewritten to give the same results. Some forms can be cut
// where the original cannot, or more cheaply.

#ifndef AUTOCHUNK_CHUNKER_FORMS_FORMS_H_
#define AUTOCHUNK_CHUNKER_FORMS_FORMS_H_

#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "chunker/forms/rewrites.h"
#include "chunker/report.h"

namespace autochunk {

// One identity that the pass relies on.
struct FormRow {
  enum class When : uint8_t {
    // A node rewrite always applies, to the nodes that this says.
    kAnyNode,
    kLargeResult,
    kLargeInnerResult,  // Not a result of the region, so it may change strides.
    kLargeOperand,
    kWindowed,  // Large, and in the form that is cut with windows.
    // A region rewrite makes one more form, for the planner to choose.
    kAlternative,  // From the canonical form.
    kLastResort,   // The same, but only if no other form can be cut.
    kFromEach,     // From each of those forms.
  };

  absl::string_view identity;
  absl::string_view why;
  When when;
  std::variant<NodeRewrite*, RegionRewrite*> rewrite;
};

std::span<const FormRow> FormTable();

struct Form {
  Graph graph;
  bool factors_tangent = false;
  bool has_idle_rows = false;
  bool is_tiled = false;
};

struct RegionForms {
  std::vector<Form> list;  // Empty for a region that has to stay as it is.
  std::optional<Note> obstacle_to_kernels;
};

// For kAlternative, the canonical form and then its alternatives. For
// kLastResort, those alone.
std::vector<Form> FormsOf(const Analysis& analysis, int region,
                          FormRow::When when, const Context& context);

// The form to search with windows. None if nothing large in it has any.
std::optional<Graph> WindowedForm(const Analysis& analysis, int region,
                                  const Context& context);

// FormsOf each region.
std::vector<RegionForms> FindForms(const Analysis& analysis,
                                   const Context& context);

// For the bisector: all that `canonicalize` does to a region, as one graph.
Graph FullyRewritten(const Analysis& analysis, int region,
                     const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_FORMS_FORMS_H_
