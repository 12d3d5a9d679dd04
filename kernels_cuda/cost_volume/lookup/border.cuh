// The border (dispatch/stubs/cost_volume/border.h) in a tile's spans. A pixel's threads take turns
// at its rows, and then at its columns. Both functions start after a barrier and end with one.
#pragma once

#include "kernels_cuda/cost_volume/lookup/tile.cuh"

namespace percept::cuda {

template <class Real>
struct SpanBorder {
  dispatch::BorderRun rows, columns;
  Real* span;
  int turn;

  __device__ __forceinline__ SpanBorder(const LookupPlan& plan, const Tile& tile,
                                        const Spans<Real>& spans)
      : turn(threadIdx.x / kTilePixels) {
    const int pixel = threadIdx.x % kTilePixels;
    const int2 origin = spans.placements.origin[pixel];
    rows = {origin.y, tile.span_y, plan.levels[tile.level].height};
    columns = {origin.x, tile.span_x, plan.levels[tile.level].width};
    span = spans.values + pixel * plan.span_pitch;
  }

  __device__ __forceinline__ void repeat() const {
    for (int i = rows.begin() + turn; i < rows.end(); i += kThreadsPerPixel)
      columns.repeat(span + i * columns.count, 1);
    __syncthreads();
    for (int j = turn; j < columns.count; j += kThreadsPerPixel)
      rows.repeat(span + j, columns.count);
    __syncthreads();
  }

  __device__ __forceinline__ void fold() const {
    for (int j = turn; j < columns.count; j += kThreadsPerPixel) rows.fold(span + j, columns.count);
    __syncthreads();
    for (int i = rows.begin() + turn; i < rows.end(); i += kThreadsPerPixel)
      columns.fold(span + i * columns.count, 1);
    __syncthreads();
  }
};

}  // namespace percept::cuda
