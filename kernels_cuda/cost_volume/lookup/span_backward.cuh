// A tile's share of the features' gradients, without tensor cores. A warp takes a pixel and walks
// its span, and each lane two channels at a time.
#pragma once

#include "kernels_cuda/cost_volume/lookup/backward_params.cuh"
#include "kernels_cuda/cost_volume/lookup/spread.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

template <class T, class Real>
__device__ __forceinline__ void span_backward(const BackwardParams& p, const Tile& tile,
                                              const Spans<Real>& spans) {
  Real* span = spans.values + spread_pixel() * p.plan.span_pitch;
  spread<T>(p.plan.window, p.grad, tile, spans.placements,
            [&](int i, int j, Real weight) { span[i * tile.span_x + j] = weight; });
  __syncthreads();

  const PixelMap& map = p.plan.levels[tile.level];
  const Accumulator& level = p.levels[tile.level];
  const Adder<Real> to_pixels(p.f1, tile.batch), to_points(level, tile.batch);
  for (int pixel = threadIdx.x / kWarp; pixel < kTilePixels; pixel += kTileWarps) {
    const int2 origin = spans.placements.origin[pixel];
    const int top = max(origin.y, 0), bottom = min(origin.y + tile.span_y, map.height);
    const int left = max(origin.x, 0), right = min(origin.x + tile.span_x, map.width);
    if (bottom <= top || right <= left) continue;
    const int y = tile.row(pixel), x = tile.column(pixel);
    for (int c = threadIdx.x % kWarp * 2; c < p.plan.vectors * kPerVector<T>; c += 2 * kWarp) {
      const auto own = load_vector<T, 2>(p.plan.f1.at(tile.batch, y, x) + c * sizeof(T));
      Real sum[2] = {};
      for (int row = top; row < bottom; ++row) {
        const Real* weights =
            spans.values + pixel * p.plan.span_pitch + (row - origin.y) * tile.span_x;
        // Two loops, so that the loads need not wait behind the atomics.
        for (int column = left; to_pixels.is_wanted() && column < right; ++column) {
          const auto point = load_vector<T, 2>(map.at(tile.batch, row, column) + c * sizeof(T));
          sum[0] += weights[column - origin.x] * Real(point[0]);
          sum[1] += weights[column - origin.x] * Real(point[1]);
        }
        for (int column = left; to_points.is_wanted() && column < right; ++column) {
          const Real weight = weights[column - origin.x];
          to_points.add(level.pixel(tile.batch, row, column) + c,
                        {weight * Real(own[0]), weight * Real(own[1])});
        }
      }
      if (to_pixels.is_wanted()) to_pixels.add(p.f1.pixel(tile.batch, y, x) + c, sum);
    }
  }
}

}  // namespace percept::cuda
