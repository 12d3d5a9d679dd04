// What the blocks of the lookup's backward pass are given.
#pragma once

#include "kernels_cuda/cost_volume/lookup/feature_sums.cuh"
#include "kernels_cuda/cost_volume/lookup/plan.cuh"

namespace percept::cuda {

// The channels that a warp takes: their sums for a whole tile are 64 registers of each lane.
inline constexpr int kSlab = 32;

struct BackwardParams {
  LookupPlan plan;
  FeatureSums sums;
  // Whether tensor cores too get their weights by way of the spans: a border is folded there, and
  // sorted pixels gather their gradient once rather than in each turn.
  bool stages_weights;
  int most_points;  // of W; a larger region takes turns
  Extent slabs;
  int parts;  // of the points, where the slabs are too few for the warps
};

}  // namespace percept::cuda
