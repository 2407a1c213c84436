#ifndef AUTOCHUNK_CHUNKER_COST_MIN_CUT_H_
#define AUTOCHUNK_CHUNKER_COST_MIN_CUT_H_

#include <cstddef>
#include <limits>
#include <vector>

namespace autochunk {

// The cheapest edges to remove so that no source reaches a sink. It is quick
// where each source is near a sink, as a model's saved values are.
class MinCut {
 public:
  static constexpr double kUncuttable = std::numeric_limits<double>::infinity();

  explicit MinCut(size_t vertices) : vertices_(vertices) {}

  void AddEdge(size_t from, size_t to, double cost);
  void AddSource(size_t vertex) { sources_.push_back(vertex); }
  void AddSink(size_t vertex) { vertices_[vertex].is_sink = true; }

  // For each vertex, whether a source still reaches it after the cut. A source
  // from which a sink cannot be cut off is ignored.
  std::vector<bool> Solve() &&;

 private:
  struct Edge {
    size_t to;
    double room;
  };
  struct Vertex {
    std::vector<size_t> edges;  // Edge i ^ 1 is the reverse of edge i.
    bool is_sink = false;
    size_t search = 0;  // The last that came here, and by which edge.
    size_t came_by = 0;
  };

  // Sends what fits along one path. False once there is no more to send.
  bool Augment(size_t source, std::vector<bool>& is_cut_off);

  std::vector<Vertex> vertices_;
  std::vector<Edge> edges_;
  std::vector<size_t> sources_;
  size_t searches_ = 0;
};

}  // namespace autochunk

#endif  // AUTOCHUNK_CHUNKER_COST_MIN_CUT_H_
