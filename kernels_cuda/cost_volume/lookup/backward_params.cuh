// What the blocks of the lookup's backward pass are given.
#pragma once

#include "kernels_cuda/cost_volume/lookup/plan.cuh"
#include "kernels_cuda/sums/accumulator.cuh"

namespace percept::cuda {

// The channels that a warp takes: their sums for a whole tile are 64 registers of each lane.
inline constexpr int kSlab = 32;

struct BackwardParams {
  LookupPlan plan;
  dispatch::View<6> grad;
  Accumulator f1, levels[dispatch::kMaxLevels];
  int most_points;  // of W; a larger region takes turns
  Extent slabs;
  int parts;  // of the points, where the slabs are too few for the warps
};

}  // namespace percept::cuda
