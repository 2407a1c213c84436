// Finds the ways in which each region can run.

#ifndef AUTOCHUNK_CHUNKER_STAGES_CANDIDATES_H_
#define AUTOCHUNK_CHUNKER_STAGES_CANDIDATES_H_

#include <memory>
#include <optional>
#include <vector>

#include "chunker/forms/forms.h"
#include "chunker/stages/search.h"

namespace autochunk {

struct Way {
  const Staging* staging;
  std::vector<Stage> stages;
  bool factors_tangent = false;
  bool is_tiled = false;
  bool is_split = false;  // Some large values stay whole.
};

struct Candidates {
  std::vector<std::unique_ptr<Staging>> forms;
  // The first is the region as it is. Empty for one that is not considered.
  std::vector<Way> ways;
  // What a form with no way ran into, for each axis that was tried.
  std::vector<Refusal> refusals;
  std::optional<Note> obstacle_to_kernels;
};

// Searches each region's forms for stages.
std::vector<Candidates> FindCandidates(const Analysis& analysis,
                                       std::vector<RegionForms> forms,
                                       const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_STAGES_CANDIDATES_H_
