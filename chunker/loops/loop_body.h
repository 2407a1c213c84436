#ifndef AUTOCHUNK_CHUNKER_LOOPS_LOOP_BODY_H_
#define AUTOCHUNK_CHUNKER_LOOPS_LOOP_BODY_H_

#include <memory>
#include <optional>
#include <vector>

#include "chunker/stages/search.h"
#include "chunker/support/context.h"
#include "graph/loop.h"

namespace autochunk {

// The body of one stage's loop, and how it connects to the excerpt.
struct LoopBody {
  struct Input {
    Node* value;
    std::optional<Cut> cut;
  };

  std::shared_ptr<const Graph> graph;
  // After offset and size, the body takes these symbols and then these values,
  // each with its cut factor as a dim of its own.
  std::vector<std::string> symbols;
  std::vector<Input> inputs;
  std::vector<LoopResult> results;
  // For each of the exits that it was built for, its index among the results.
  std::vector<size_t> exit_results;
};

LoopBody BuildLoopBody(const Staging& staging, const Stage& stage,
                       const std::vector<const Node*>& exits,
                       const Context& context);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOOPS_LOOP_BODY_H_
