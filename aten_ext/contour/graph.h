// The multigrid's graphs below that of the cells, which are small enough to build on the host.
#pragma once

#include <cstdint>
#include <vector>

namespace percept::aten {

struct SparseRows {
  std::vector<std::int64_t> starts{0};
  std::vector<std::int32_t> columns;
  std::vector<float> weights;

  int size() const { return static_cast<int>(starts.size()) - 1; }
};

// Symmetric, and without loops.
struct Graph : SparseRows {
  std::vector<float> degrees() const;
};

// A coarser graph, whose links are the sums of those between its groups of nodes.
struct Coarsening {
  std::vector<std::int32_t> groups;  // of each finer node
  Graph graph;
};

// Into groups of a few nodes that no weak link divides.
Coarsening coarsen(const Graph& fine);

// Row g lists the members of group g; the weights are left to the caller.
SparseRows members_of(const std::vector<std::int32_t>& groups, int count);

}  // namespace percept::aten
