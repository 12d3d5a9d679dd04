// A tile's dot products without tensor cores. Each span is read on its own, at a cost that does not
// depend on how far apart they lie.
#pragma once

#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

// Eight lanes read 128 bytes of a point at once, and keep several points in flight.
template <class T, class Real>
__device__ __forceinline__ void span_dots(const LookupPlan& plan, const Tile& tile,
                                          const Region& region, const Spans<Real>& spans) {
  constexpr int kTeam = 8, kPoints = 10;
  const PixelMap& map = plan.levels[tile.level];
  const int member = threadIdx.x % kTeam;
  // A multiple of the teams in a block, so all lanes reach the shuffles together.
  const int jobs = kTilePixels * dispatch::ceil_div(tile.span_points(), kPoints);
  for (int job = threadIdx.x / kTeam; job < jobs; job += kTileThreads / kTeam) {
    const int pixel = job % kTilePixels, first = job / kTilePixels * kPoints;
    const int2 origin = spans.placements.origin[pixel];
    const char* points[kPoints];
    bool any = false;
    int down = first / tile.span_x, across = first % tile.span_x;
#pragma unroll
    for (int k = 0; k < kPoints; ++k) {
      const int y = origin.y + down, x = origin.x + across;
      points[k] = down < tile.span_y && map.contains(y, x) ? map.at(region.map, y, x) : nullptr;
      any |= points[k] != nullptr;
      if (++across == tile.span_x) across = 0, ++down;
    }

    Real sums[kPoints] = {};
    const char* own = as_global(spans.placements.features[pixel]);
    for (int vector = member; any && vector < plan.vectors; vector += kTeam) {
      const Vector<T> a = load_vector<T>(own + vector * kVectorBytes);
      Vector<T> b[kPoints];
#pragma unroll
      for (int k = 0; k < kPoints; ++k) {
        b[k] = load_vector<T>(points[k] + vector * kVectorBytes, points[k] != nullptr);
      }
#pragma unroll
      for (int k = 0; k < kPoints; ++k) {
#pragma unroll
        for (int c = 0; c < kPerVector<T>; ++c) sums[k] += Real(a[c]) * Real(b[k][c]);
      }
    }
#pragma unroll
    for (int k = 0; k < kPoints; ++k) {
      sums[k] = sum_lanes<kTeam>(sums[k]);
      if (member == k % kTeam && points[k] != nullptr) {
        spans.values[pixel * plan.span_pitch + first + k] = sums[k];
      }
    }
  }
}

}  // namespace percept::cuda
