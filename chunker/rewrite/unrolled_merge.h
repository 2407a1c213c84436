// Merges the chunks of an unrolled loop, in plain ATen.

#ifndef AUTOCHUNK_CHUNKER_REWRITE_UNROLLED_MERGE_H_
#define AUTOCHUNK_CHUNKER_REWRITE_UNROLLED_MERGE_H_

#include <optional>
#include <vector>

#include "chunker/rewrite/chunk_barriers.h"
#include "graph/builder.h"
#include "graph/loop.h"

namespace autochunk {

// What one chunk gives for one result.
struct Part {
  Node* value = nullptr;
  // For a maximum or a minimum that autograd may run over: how many elements
  // attain it. They share its gradient evenly, whichever chunks they are in.
  Node* ties = nullptr;
};

// Counts them for `extreme`, or gives null if that is no amax or the like.
Node* CountTies(Builder& builder, Node* extreme);

class UnrolledMerge {
 public:
  UnrolledMerge(const Loop& loop, Builder& builder)
      : loop_(loop),
        types_(*loop.ResultType().tuple()),
        builder_(builder),
        merged_(loop.results.size()) {}

  // `share` is how much of the chunk counts: all of it if absent, and else
  // either all or nothing, as it turns out at run time.
  void Add(const std::vector<Part>& parts, const std::optional<SymInt>& share);

  // Stores all that has been merged so far, and returns it.
  std::vector<Node*> Pin(Sequencer& sequencer);

  std::vector<Node*> Finish();

 private:
  Part Combine(size_t index, const std::vector<Part>& parts);
  Part CombineExtremes(Merge merge, const Part& old, const Part& part);
  Node* Beats(Node* challenger, Node* best, Merge merge);

  const Loop& loop_;
  std::vector<Type> types_;
  Builder& builder_;
  // By result: its chunks, or what they merge to so far.
  std::vector<std::vector<Part>> merged_;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_REWRITE_UNROLLED_MERGE_H_
