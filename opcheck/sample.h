// One tuple of arguments for an op, and the graph that makes that call.

#ifndef AUTOCHUNK_OPCHECK_SAMPLE_H_
#define AUTOCHUNK_OPCHECK_SAMPLE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/graph.h"
#include "runtime/tensor.h"

namespace autochunk::opcheck {

using Dims = std::vector<int64_t>;

// A recipe for a tensor.
struct TensorSample {
  enum class Strides : uint8_t { kContiguous, kTransposed, kGapped, kExpanded };
  enum class Elements : uint8_t { kAny, kSomeNonFinite, kNonZero, kDistinct };

  DType dtype = DType::kF32;
  Dims shape;
  Strides strides = Strides::kContiguous;
  Elements elements = Elements::kAny;
  // Elements are multiples of 1/8, which every float type holds exactly.
  double low = 0;
  double high = 0;
  uint64_t seed = 0;

  Tensor Make() const;
};

struct SampleArgument {
  enum class Kind : uint8_t {
    kLiteral,
    kTensor,
    kTensorList,  // Its items may be None.
    kPieces,      // The tuple `tensor.split(2)`.
  };

  Kind kind = Kind::kLiteral;
  Argument literal;
  std::vector<std::optional<TensorSample>> tensors;
  std::string name;
  bool is_keyword = false;
};

struct Sample {
  std::string target;
  std::vector<SampleArgument> arguments;

  // "aten.sum.dim_IntList(f32[2, 3] transposed, [-1], dtype=None)"
  std::string ToString() const;
};

// A graph that returns what one call of an op does, and tensors for its inputs.
struct Invocation {
  Graph graph;
  std::vector<Tensor> inputs;
};

// The graph is not verified, and only its inputs have types.
Invocation Invoke(const Sample& sample);

// A copy that is typed and verified, and returns a tuple's tensors in its
// place.
absl::StatusOr<Graph> Typed(const Graph& graph);

// The tensor that `node` is, or those of its tuple, taken at the graph's end.
Arguments TensorsOf(Graph& graph, Node* node);

// The call that such a graph is about.
Node& SubjectOf(const Graph& graph);

}  // namespace autochunk::opcheck

#endif  // AUTOCHUNK_OPCHECK_SAMPLE_H_
