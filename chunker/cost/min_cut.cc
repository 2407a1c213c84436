#include "chunker/cost/min_cut.h"

#include <algorithm>

namespace autochunk {

void MinCut::AddEdge(size_t from, size_t to, double cost) {
  vertices_[from].edges.push_back(edges_.size());
  edges_.push_back({to, cost});
  vertices_[to].edges.push_back(edges_.size());
  edges_.push_back({from, 0});
}

std::vector<bool> MinCut::Solve() && {
  std::vector<bool> is_cut_off(vertices_.size());
  for (const size_t source : sources_) {
    while (!is_cut_off[source] && Augment(source, is_cut_off)) {
    }
  }
  return is_cut_off;
}

// What cannot reach a sink never will, so no later search enters it.
bool MinCut::Augment(size_t source, std::vector<bool>& is_cut_off) {
  vertices_[source].search = ++searches_;
  std::vector<size_t> reached = {source};
  for (size_t next = 0; next < reached.size(); ++next) {
    const size_t here = reached[next];
    if (vertices_[here].is_sink) {
      std::vector<size_t> path;
      double room = kUncuttable;
      for (size_t at = here; at != source; at = edges_[path.back() ^ 1].to) {
        path.push_back(vertices_[at].came_by);
        room = std::min(room, edges_[path.back()].room);
      }
      if (room == kUncuttable) return false;
      for (const size_t edge : path) {
        edges_[edge].room -= room;
        edges_[edge ^ 1].room += room;
      }
      return true;
    }
    for (const size_t edge : vertices_[here].edges) {
      const auto [to, room] = edges_[edge];
      if (room <= 0 || is_cut_off[to] || vertices_[to].search == searches_)
        continue;
      vertices_[to].search = searches_;
      vertices_[to].came_by = edge;
      reached.push_back(to);
    }
  }
  for (const size_t vertex : reached) is_cut_off[vertex] = true;
  return false;
}

}  // namespace autochunk
