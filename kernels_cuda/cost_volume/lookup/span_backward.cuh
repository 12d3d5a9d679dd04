// A tile's share of the features' gradients, without tensor cores. The weights are in the spans. A
// warp takes a pixel and walks its span, and each lane two channels at a time.
#pragma once

#include "kernels_cuda/cost_volume/lookup/spans.cuh"
#include "kernels_cuda/storage.cuh"
#include "kernels_cuda/sums/accumulator.cuh"

namespace percept::cuda {

template <class T, class Real, int Pixels>
__device__ __forceinline__ void span_backward(const Spans<Real, Pixels>& spans,
                                              const Accumulator& of_f1,
                                              const Accumulator& of_level) {
  const PixelMap& map = spans.map();
  const int image = spans.slots.map;
  const Adder<Real> to_pixels(of_f1, image), to_points(of_level, image);
  for (int slot = threadIdx.x / kWarp; slot < Pixels; slot += kTileWarps) {
    const int2 origin = spans.placements.origin[slot];
    const Box box = spans.span_within(origin, map);
    if (box.is_empty()) continue;
    const char* features = as_global(spans.slots.features[slot]);
    for (int c = threadIdx.x % kWarp * 2; c < spans.plan.vectors * kPerVector<T>; c += 2 * kWarp) {
      const auto own = load_vector<T, 2>(features + c * sizeof(T));
      Real sum[2] = {};
      for (int row = box.top; row < box.bottom; ++row) {
        const Real* weights = spans.of(slot) + (row - origin.y) * spans.span_x;
        // Two loops, so that the loads need not wait behind the atomics.
        for (int column = box.left; to_pixels.is_wanted() && column < box.right; ++column) {
          const auto point = load_vector<T, 2>(map.at(image, row, column) + c * sizeof(T));
          sum[0] += weights[column - origin.x] * Real(point[0]);
          sum[1] += weights[column - origin.x] * Real(point[1]);
        }
        for (int column = box.left; to_points.is_wanted() && column < box.right; ++column) {
          const Real weight = weights[column - origin.x];
          to_points.add(of_level.pixel(image, row, column) + c,
                        {weight * Real(own[0]), weight * Real(own[1])});
        }
      }
      const auto [query, pixel] = spans.slots.in_f1[slot];
      if (to_pixels.is_wanted()) to_pixels.add(of_f1.pixel(query, pixel) + c, sum);
    }
  }
}

}  // namespace percept::cuda
