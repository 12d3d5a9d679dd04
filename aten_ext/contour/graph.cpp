#include "aten_ext/contour/graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace percept::aten {
namespace {

using dispatch::kCell;
using Groups = std::vector<std::int32_t>;

constexpr int kNone = -1;
constexpr double kShrinkage = 3.5;  // a level is visited twice as often as the one above it
constexpr float kGoodRate = 0.12F;  // a third of a uniform grid's, so no clear contour is crossed
constexpr float kPreferFree = 3;    // to a group with a better rate, so that groups stay small

Graph contracted(const Graph& fine, const Groups& groups, int count) {
  const SparseRows members = members_of(groups, count);
  Graph coarse;
  std::vector<std::int64_t> slots(count, kNone);  // where each neighbour was last written
  for (int group = 0; group < count; ++group) {
    for (std::int64_t m = members.starts[group]; m < members.starts[group + 1]; ++m) {
      const int node = members.columns[m];
      for (std::int64_t i = fine.starts[node]; i < fine.starts[node + 1]; ++i) {
        const int other = groups[fine.columns[i]];
        if (other == group) continue;
        if (slots[other] < coarse.starts.back()) {
          slots[other] = std::ssize(coarse.columns);
          coarse.columns.push_back(other);
          coarse.weights.push_back(0);
        }
        coarse.weights[slots[other]] += fine.weights[i];
      }
    }
    coarse.starts.push_back(std::ssize(coarse.columns));
  }
  return coarse;
}

// Joining two nodes hides their difference from the coarser graph, so smoothing must remove it. It
// does so at about the rate weight / degree, summed over both (Napov and Notay's pair quality).
// Each node takes the free neighbour with the best rate, or else joins a neighbour's group.
int pair_up(const Graph& graph, std::vector<float>& degrees, float least_rate, Groups& groups) {
  groups.assign(graph.size(), kNone);
  std::vector<float> summed;
  const auto join = [&](int node, int group) {
    if (group == std::ssize(summed)) summed.push_back(0);
    groups[node] = group, summed[group] += degrees[node];
  };
  for (int node = 0, unlinked = kNone; node < graph.size(); ++node) {
    if (groups[node] != kNone) continue;
    int best[] = {kNone, kNone};  // free, and taken
    float rates[] = {least_rate, least_rate};
    for (std::int64_t i = graph.starts[node]; i < graph.starts[node + 1]; ++i) {
      const int other = graph.columns[i], taken = groups[other] != kNone;
      const float weight = graph.weights[i];
      const float rate =
          weight / degrees[node] + weight / (taken ? summed[groups[other]] : degrees[other]);
      if (rate >= rates[taken]) rates[taken] = rate, best[taken] = other;
    }
    const auto fresh = static_cast<int>(summed.size());
    if (best[0] != kNone && rates[0] * kPreferFree >= rates[1]) {
      join(node, fresh), join(best[0], fresh);
    } else if (best[1] != kNone) {
      join(node, groups[best[1]]);
    } else if (least_rate == 0 && unlinked != kNone) {
      join(node, std::exchange(unlinked, kNone));
    } else {
      join(node, unlinked = fresh);
    }
  }
  degrees = std::move(summed);
  return static_cast<int>(degrees.size());
}

}  // namespace

std::vector<float> Graph::degrees() const {
  std::vector<float> sums(size());
  for (int node = 0; node < size(); ++node) {
    sums[node] =
        std::accumulate(weights.begin() + starts[node], weights.begin() + starts[node + 1], 0.0F);
  }
  return sums;
}

SparseRows members_of(const Groups& groups, int count) {
  SparseRows rows;
  rows.starts.assign(count + 2, 0);
  for (const int group : groups) ++rows.starts[group + 2];
  std::partial_sum(rows.starts.begin(), rows.starts.end(), rows.starts.begin());
  rows.columns.resize(groups.size());
  for (int node = 0; node < std::ssize(groups); ++node)
    rows.columns[rows.starts[groups[node] + 1]++] = node;
  rows.starts.pop_back();
  return rows;
}

Coarsening coarsen_pixels(const dispatch::CellArgs& cells) {
  const dispatch::ImageSize grid = cells.cells();
  const auto for_each_pixel = [&](const auto& body) {
    for (int y = 0; y < cells.height; ++y) {
      for (int x = 0; x < cells.width; ++x)
        body(cells.index(y, x), grid.index(y / kCell, x / kCell));
    }
  };
  std::vector<int> first(grid.pixels() + 1);  // the node of each cell's part 0
  for_each_pixel([&](int pixel, int cell) {
    first[cell + 1] = std::max(first[cell + 1], cells.part[pixel] + 1);
  });
  std::partial_sum(first.begin(), first.end(), first.begin());
  Coarsening result{Groups(cells.pixels()), {}};
  for_each_pixel(
      [&](int pixel, int cell) { result.groups[pixel] = first[cell] + cells.part[pixel]; });

  Graph& graph = result.graph;
  const auto link = [&](int cell, int part, int dy, int dx) {
    const int other = cell + grid.index(dy, dx);
    for (int theirs = 0; theirs < first[other + 1] - first[other]; ++theirs) {
      const float weight = (dy >= 0 ? cells.links[cell].weights[part][dy][1 + dx][theirs] : 0) +
                           (dy <= 0 ? cells.links[other].weights[theirs][-dy][1 - dx][part] : 0);
      if (weight == 0 || (other == cell && theirs == part)) continue;
      graph.columns.push_back(first[other] + theirs);
      graph.weights.push_back(weight);
    }
  };
  for (int cell = 0; cell < grid.pixels(); ++cell) {
    for (int part = 0; part < first[cell + 1] - first[cell]; ++part) {
      for (int dy = -1; dy <= 1; ++dy) {
        for (int dx = -1; dx <= 1; ++dx) {
          if (grid.holds(cell / grid.width + dy, cell % grid.width + dx)) link(cell, part, dy, dx);
        }
      }
      graph.starts.push_back(std::ssize(graph.columns));
    }
  }
  return result;
}

Coarsening coarsen(const Graph& fine) {
  Coarsening result{Groups(fine.size()), {}};
  std::iota(result.groups.begin(), result.groups.end(), 0);
  std::vector<float> degrees = fine.degrees();
  float least_rate = kGoodRate;
  for (const Graph* graph = &fine; graph->size() > fine.size() / kShrinkage;
       graph = &result.graph) {
    Groups pairs;
    const int count = pair_up(*graph, degrees, least_rate, pairs);
    // Where few pairs are good enough, the standard falls, and in the end any two nodes will do.
    if (count > graph->size() * 0.8) least_rate = least_rate > 1e-3F ? least_rate / 2 : 0;
    for (std::int32_t& group : result.groups) group = pairs[group];
    result.graph = contracted(*graph, pairs, count);
  }
  return result;
}

}  // namespace percept::aten
