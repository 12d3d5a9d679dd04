// The transpose of the lookup's blend: from the gradient of a tile's taps (tile.cuh) to a weight
// for each point of each pixel's span.
#pragma once

#include "kernels_cuda/cost_volume/lookup/border.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"

namespace percept::cuda {

// The pixel whose weights this thread finds.
__device__ __forceinline__ int spread_pixel() { return threadIdx.x % kTilePixels; }

// Calls store(row, column, weight) once for each point of the span. A thread gathers a few columns,
// so that no weight has two authors and, up to radius 4, all its loads are on their way at once.
template <class T, class Real, class Store>
__device__ __forceinline__ void spread(const LookupPlan& plan, const Tile& tile,
                                       const Placements<Real>& placements, const Store& store) {
  constexpr int kRows = 10, kColumns = 3;
  const dispatch::WindowAxis y = plan.window.y, x = plan.window.x;
  const int pixel = spread_pixel(), last_tap_row = (tile.taps_y - 1) * y.dilation;
  const Real fy = placements.fy[pixel], fx = placements.fx[pixel];
  const int first_column = warp_in_block() * kWarp / kTilePixels * kColumns;
  if (placements.origin[pixel].y >= dispatch::kFarAway) return;

  for (int left = first_column; left < tile.span_x; left += kThreadsPerPixel * kColumns) {
    // The taps at these columns, and at the one before.
    const T* columns[kColumns + 1];
    bool has_taps[kColumns + 1];
#pragma unroll
    for (int k = 0; k <= kColumns; ++k) {
      const int column = left + k - 1, j = x.dilation == 1 ? column : column / x.dilation;
      has_taps[k] = is_within(j, tile.taps_x) && j * x.dilation == column;
      columns[k] = pinned(placements.template tap<const T>(plan, pixel, j));
    }
    Real above[kColumns] = {};
    for (int top = 0, tap_row = 0; top < tile.span_y; top += kRows) {
      T taps[kRows][kColumns + 1] = {};
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (top + i > last_tap_row) break;
        if (top + i != tap_row) continue;
        tap_row += y.dilation;
#pragma unroll
        for (int k = 0; k <= kColumns; ++k) {
          if (has_taps[k]) taps[i][k] = *columns[k];
          columns[k] += plan.volume.stride[3];
        }
      }
#pragma unroll
      for (int i = 0; i < kRows; ++i) {
        if (top + i >= tile.span_y) break;
#pragma unroll
        for (int k = 0; k < kColumns; ++k) {
          Real in_row = (1 - fx) * Real(taps[i][k + 1]);
          if (x.blends) in_row += fx * Real(taps[i][k]);
          Real weight = (1 - fy) * in_row;
          if (y.blends) weight += fy * above[k];
          above[k] = in_row;
          if (left + k < tile.span_x) store(top + i, left + k, weight);
        }
      }
    }
  }
}

// Leaves the weights in the spans, those beyond a border added to it. Ends with a barrier.
template <class T, class Real>
__device__ __forceinline__ void spread_into(const Spans<Real>& spans, const LookupPlan& plan,
                                            const Tile& tile) {
  Real* span = spans.values + spread_pixel() * plan.span_pitch;
  spread<T>(plan, tile, spans.placements,
            [&](int i, int j, Real weight) { span[i * tile.span_x + j] = weight; });
  __syncthreads();
  if (plan.window.border) SpanBorder(plan, tile, spans).fold();
}

}  // namespace percept::cuda
