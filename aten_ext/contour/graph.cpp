#include "aten_ext/contour/graph.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace percept::aten {
namespace {

using Groups = std::vector<std::int32_t>;

constexpr int kNone = -1;
constexpr double kShrinkage = 3.5;  // a level is visited twice as often as the one above it
constexpr float kGoodRate = 0.12F;  // a third of a uniform grid's, so no clear contour is crossed
constexpr float kPreferFree = 3;    // to a group with a better rate, so that groups stay small

Graph contracted(const Graph& fine, const Groups& groups, int count) {
  const SparseRows members = members_of(groups, count);
  Graph coarse;
  coarse.starts.resize(count + 1);
  // Whether a neighbour is new cannot be predicted, so there is no branch on it. Links within a
  // group go to a spare slot.
  const std::int64_t spare = std::ssize(fine.columns);
  coarse.columns.resize(spare + 1), coarse.weights.resize(spare + 1);
  std::vector<std::int64_t> slots(count, kNone);  // where each neighbour was last written
  std::int64_t end = 0;
  for (int group = 0; group < count; ++group) {
    const std::int64_t start = end;
    slots[group] = spare;
    for (std::int64_t m = members.starts[group]; m < members.starts[group + 1]; ++m) {
      const int node = members.columns[m];
      for (std::int64_t i = fine.starts[node], last = fine.starts[node + 1]; i < last; ++i) {
        const int other = groups[fine.columns[i]];
        const std::int64_t is_new = slots[other] < start;
        const std::int64_t slot = slots[other] += is_new * (end - slots[other]);
        end += is_new;
        coarse.columns[slot] = other;
        coarse.weights[slot] += fine.weights[i];
      }
    }
    slots[group] = kNone;
    coarse.starts[group + 1] = end;
  }
  coarse.columns.resize(end), coarse.weights.resize(end);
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
