// Several centres of half a tile's pixels, in one look of the backward pass.
//
// The lookups of an iterative model see nearly the same points. Where they do, their weights are
// added up over one region (region_backward.cuh), for one product and one set of atomics.
#pragma once

#include "kernels_cuda/cost_volume/lookup/tile.cuh"

namespace percept::cuda {

// RAFT's iterations in training. Each sum of two weights is rounded, which more would show in
// bfloat16.
inline constexpr int kMostMergedCentres = 12;

// In shared memory. For rectangular tiles without a border.
struct alignas(kVectorBytes) MergedCentres {
  dispatch::Placement<float> spans[kMostMergedCentres][kHalfTile];
  Box shares[kMostMergedCentres][kHalfTile / kWarp];  // of each warp

  // `pixel` is that of the slot threadIdx.x % kHalfTile, with its first centre. No barrier.
  __device__ __forceinline__ void place(TilePixel pixel, const Look& look, int count) {
    const int slot = threadIdx.x % kHalfTile, first = pixel.centre.index;
#pragma unroll 1
    for (int i = warp_in_block() * kWarp / kHalfTile; i < count; i += kTileThreads / kHalfTile) {
      pixel.centre.index = first + i;
      auto at = pixel.place<float>(look.level);
      if (at.y != dispatch::kFarAway) {
        at.y += look.first_tap_y * pixel.plan.window.y.dilation;
        at.x += look.first_tap_x * pixel.plan.window.x.dilation;
      }
      spans[i][slot] = at;
      const Box box =
          look.span_within(make_int2(at.x, at.y), pixel.plan.levels[look.level]).over_the_warp();
      if (slot % kWarp == 0) shares[i][slot / kWarp] = box;
    }
  }

  // Leaves the region of all centres in `all`, and returns whether it has no more points than they
  // would cost one by one.
  __device__ __forceinline__ bool overlap(const Look& look, int count, Region& all) const {
    const int lane = threadIdx.x % kWarp;
    const Box box = lane < count ? shares[lane][0].joined(shares[lane][1]) : Box::empty();
    const Region own(box);
    const int most = kMostSpansPerRegion * look.span_points();
    static_assert(kMostMergedCentres <= kWarp);
    all = Region(box.over_the_warp());
    const int apart = sum_lanes<kWarp>(own.has_at_most(most) ? own.points() : most);
    return all.has_at_most(min(apart, 1 << 15));  // a Region can number no more
  }
};

}  // namespace percept::cuda
