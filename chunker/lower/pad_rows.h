// A GPU kernel loads and stores 16 bytes at a time only if its rows are a
// multiple of that long. Over a vocabulary of 50257 it is less than half as
// fast as over 50304, so buffers have padded rows, and segments run over the
// padding too. What they compute there is garbage that nothing reads:
//
//   f(buffer[:, :n])       =  f(buffer)[:, :n]
//   sum(f(buffer[:, :n]))  =  sum(where(iota < n, f(buffer), 0))

#ifndef AUTOCHUNK_CHUNKER_LOWER_PAD_ROWS_H_
#define AUTOCHUNK_CHUNKER_LOWER_PAD_ROWS_H_

#include <vector>

#include "graph/builder.h"
#include "rules/registry.h"

namespace autochunk {

class RowPadder {
 public:
  RowPadder(Graph& segment, const RuleRegistry& rules)
      : builder_(segment), rules_(rules) {}

  // The first `length` elements of each row of `buffer`.
  Node* Unpadded(Node* buffer, const SymInt& length);

  // `value`, with rows of `length` that go on with anything.
  Node* Padded(Node* value, const SymInt& length);

  // Makes each reduction of what comes from a buffer read whole rows.
  void PadReductions();

 private:
  struct Extension {
    Node* value;
    bool reads_padding;  // Whether a buffer's own padding is in it.
  };

  Extension Extend(Node* value, int dim, const SymInt& length);
  Node* PadReduction(Node& node, int dim, const SymInt& length);

  Builder builder_;
  const RuleRegistry& rules_;
  std::vector<Node*> views_;  // Those that Unpadded has made.
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_LOWER_PAD_ROWS_H_
