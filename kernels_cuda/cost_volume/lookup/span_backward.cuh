// A tile's share of the features' gradients, without tensor cores. The weights are in the spans. A
// warp takes a pixel and walks its span, and each lane two channels at a time.
#pragma once

#include "kernels_cuda/cost_volume/lookup/backward_params.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

template <class T, class Real>
__device__ __forceinline__ void span_backward(const BackwardParams& p, const Tile& tile,
                                              const Region& region, const Spans<Real>& spans) {
  const PixelMap& map = p.plan.levels[tile.level];
  const Accumulator& level = p.sums.levels[tile.level];
  const Adder<Real> to_pixels(p.sums.f1, region.map), to_points(level, region.map);
  for (int pixel = threadIdx.x / kWarp; pixel < kTilePixels; pixel += kTileWarps) {
    const int2 origin = spans.placements.origin[pixel];
    const int top = max(origin.y, 0), bottom = min(origin.y + tile.span_y, map.height);
    const int left = max(origin.x, 0), right = min(origin.x + tile.span_x, map.width);
    if (bottom <= top || right <= left) continue;
    const char* features = as_global(spans.placements.features[pixel]);
    for (int c = threadIdx.x % kWarp * 2; c < p.plan.vectors * kPerVector<T>; c += 2 * kWarp) {
      const auto own = load_vector<T, 2>(features + c * sizeof(T));
      Real sum[2] = {};
      for (int row = top; row < bottom; ++row) {
        const Real* weights =
            spans.values + pixel * p.plan.span_pitch + (row - origin.y) * tile.span_x;
        // Two loops, so that the loads need not wait behind the atomics.
        for (int column = left; to_pixels.is_wanted() && column < right; ++column) {
          const auto point = load_vector<T, 2>(map.at(region.map, row, column) + c * sizeof(T));
          sum[0] += weights[column - origin.x] * Real(point[0]);
          sum[1] += weights[column - origin.x] * Real(point[1]);
        }
        for (int column = left; to_points.is_wanted() && column < right; ++column) {
          const Real weight = weights[column - origin.x];
          to_points.add(level.pixel(region.map, row, column) + c,
                        {weight * Real(own[0]), weight * Real(own[1])});
        }
      }
      if (to_pixels.is_wanted())
        to_pixels.add(spans.placements.in_f1[pixel] * p.sums.f1.channels + c, sum);
    }
  }
}

}  // namespace percept::cuda
