// A tile's dot products without tensor cores. Each span is read on its own, at a cost that does not
// depend on how far apart they lie.
#pragma once

#include "kernels_cuda/cost_volume/lookup/spans.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

// Eight lanes read 128 bytes of a point at once, and keep several points in flight.
template <class T, class Real, int Pixels>
__device__ __forceinline__ void span_dots(const Spans<Real, Pixels>& spans) {
  constexpr int kTeam = 8, kPoints = 10;
  const PixelMap& map = spans.map();
  const int member = threadIdx.x % kTeam;
  // A multiple of the teams in a block, so all lanes reach the shuffles together.
  const int jobs = Pixels * dispatch::ceil_div(spans.span_points(), kPoints);
  for (int job = threadIdx.x / kTeam; job < jobs; job += kTileThreads / kTeam) {
    const int pixel = job % Pixels, first = job / Pixels * kPoints;
    const int2 origin = spans.placements.origin[pixel];
    const char* points[kPoints];
    bool any = false;
    int down = first / spans.span_x, across = first % spans.span_x;
#pragma unroll
    for (int k = 0; k < kPoints; ++k) {
      const int y = origin.y + down, x = origin.x + across;
      points[k] =
          down < spans.span_y && map.contains(y, x) ? map.at(spans.slots.map, y, x) : nullptr;
      any |= points[k] != nullptr;
      if (++across == spans.span_x) across = 0, ++down;
    }

    Real sums[kPoints] = {};
    const char* own = as_global(spans.slots.features[pixel]);
    for (int vector = member; any && vector < spans.plan.vectors; vector += kTeam) {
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
      if (member == k % kTeam && first + k < spans.span_points())
        spans.of(pixel)[first + k] = points[k] != nullptr ? sums[k] : 0;
    }
  }
}

}  // namespace percept::cuda
