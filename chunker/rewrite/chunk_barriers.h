// Keeps unrolled chunks apart under a compiler. Left to itself, Inductor runs
// sibling chunks side by side, shares what two stages both compute, and puts
// off a cheap result until its use; each of these keeps every chunk alive. So a
// chunk's results are pinned in memory, and the next chunk's work is made to
// depend on them, by ops that change no bit of any value.

#ifndef AUTOCHUNK_CHUNKER_REWRITE_CHUNK_BARRIERS_H_
#define AUTOCHUNK_CHUNKER_REWRITE_CHUNK_BARRIERS_H_

#include <vector>

#include "graph/builder.h"

namespace autochunk {

class Sequencer {
 public:
  explicit Sequencer(Builder& builder) : builder_(builder) {}

  // `x`, as a value that has to be stored.
  Node* Pin(Node* x);

  // Ends a chunk whose results are `pinned`.
  void Finish(const std::vector<Node*>& pinned);

  // `x`, as a value that exists only once the last chunk has ended.
  Node* After(Node* x);

 private:
  Builder& builder_;
  Node* token_ = nullptr;  // A boolean that is computed from those results.
};

// The operands through which the nodes of a loop body have to wait: for each
// node that makes a large value and does not wait yet, its smallest. Null for
// other nodes.
NodeMap<const Node*> FindGates(const Graph& body, const Sizes& sizes);

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REWRITE_CHUNK_BARRIERS_H_
