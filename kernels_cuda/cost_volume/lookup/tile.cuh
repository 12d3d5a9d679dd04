// A block's share of a lookup (plan.cuh): its tile, where the spans lie, and their region.
#pragma once

#include <climits>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cuda/cost_volume/lookup/plan.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

// In shared memory: where each pixel's span starts, and its fractions.
template <class Real>
struct alignas(128) Placements {
  int2 origin[kTilePixels];  // .y and .x; far away for a pixel outside f1
  Real fy[kTilePixels], fx[kTilePixels];
  int4 bounds[kTilePixels / kWarp];  // each warp's share of the region
};

// In shared memory: a value for each point of each pixel's span, after the placements.
template <class Real>
struct Spans {
  Placements<Real>& placements;
  Real* values;  // [pixel * span_pitch + point]
  char* end;

  static int shared_bytes(const LookupPlan& plan) {
    return sizeof(Placements<Real>) + kTilePixels * plan.span_pitch * sizeof(Real);
  }

  __device__ __forceinline__ explicit Spans(const LookupPlan& plan)
      : placements(*reinterpret_cast<Placements<Real>*>(shared_memory())),
        values(reinterpret_cast<Real*>(&placements + 1)),
        end(reinterpret_cast<char*>(values + kTilePixels * plan.span_pitch)) {}

  __device__ __forceinline__ void clear() const {
    clear_shared(values, static_cast<int>(end - reinterpret_cast<char*>(values)), kTileThreads);
  }
};

struct Region {
  int y, x, height, width;
  unsigned reciprocal;  // of the width

  __device__ __forceinline__ int points() const { return height * width; }

  // The n-th point, row by row. Past the last, one that lies in no span.
  __device__ __forceinline__ int2 point(int n) const {
    const int row = static_cast<int>(__umulhi(2 * n, reciprocal));
    return make_int2(x + n - row * width, row < height ? y + row : INT_MIN);
  }
};

struct Tile {
  int batch, level, y, x, width_log2;
  int first_tap_y, first_tap_x, taps_y, taps_x;
  int span_y, span_x;

  // The blocks of a tile are neighbours in the grid, so they find its pixels in the L2 cache.
  __device__ __forceinline__ Tile(const LookupPlan& plan, unsigned block) {
    first_tap_x = plan.panes_x.peel(block) * plan.pane_taps_x;
    first_tap_y = plan.panes_y.peel(block) * plan.pane_taps_y;
    level = plan.level_count.peel(block);
    width_log2 = plan.tile_width_log2;
    x = plan.tiles_x.peel(block) << width_log2;
    y = plan.tiles_y.peel(block) << (kTilePixelsLog2 - width_log2);
    batch = static_cast<int>(block);
    taps_y = min(plan.pane_taps_y, plan.window.y.taps - first_tap_y);
    taps_x = min(plan.pane_taps_x, plan.window.x.taps - first_tap_x);
    span_y = plan.window.y.span(taps_y);
    span_x = plan.window.x.span(taps_x);
  }

  __device__ __forceinline__ int row(int pixel) const { return y + (pixel >> width_log2); }
  __device__ __forceinline__ int column(int pixel) const {
    return x + (pixel & ((1 << width_log2) - 1));
  }
  // Where a pixel's tap (0, j) of this pane is in the result or its gradient.
  template <class T>
  __device__ __forceinline__ T* in_volume(const dispatch::View<6>& volume, int pixel, int j) const {
    return volume.at<T>(batch, level, first_tap_y, first_tap_x + j, row(pixel), column(pixel));
  }

  __device__ __forceinline__ int span_points() const { return span_y * span_x; }

  __device__ __forceinline__ bool in_span(int2 origin, int2 point) const {
    return static_cast<unsigned>(point.y) - origin.y < static_cast<unsigned>(span_y) &&
           static_cast<unsigned>(point.x) - origin.x < static_cast<unsigned>(span_x);
  }

  // A point's index in a span is its rank less the origin's. Both wrap around.
  __device__ __forceinline__ unsigned rank(int2 point) const {
    return static_cast<unsigned>(point.y) * span_x + point.x;
  }

  // Fills `placements` and returns the region. Includes a barrier.
  template <class Real>
  __device__ __forceinline__ Region place(const LookupPlan& plan,
                                          Placements<Real>& placements) const {
    const int pixel = threadIdx.x;
    if (pixel < kTilePixels) {
      dispatch::Placement<Real> p{dispatch::kFarAway, dispatch::kFarAway, 0, 0};
      if (plan.f1.contains(row(pixel), column(pixel))) {
        p = plan.window.place<Real>(plan.position, level, batch, row(pixel), column(pixel));
        p.y += first_tap_y * plan.window.y.dilation;
        p.x += first_tap_x * plan.window.x.dilation;
      }
      placements.origin[pixel] = make_int2(p.x, p.y);
      placements.fy[pixel] = p.fy;
      placements.fx[pixel] = p.fx;

      const PixelMap& map = plan.levels[level];
      int4 box = make_int4(max(p.x, 0), max(p.y, 0), min(p.x + span_x, map.width),
                           min(p.y + span_y, map.height));
      if (box.z <= box.x || box.w <= box.y) box = make_int4(INT_MAX, INT_MAX, 0, 0);
#pragma unroll
      for (int other = 1; other < kWarp; other *= 2) {
        const auto swap = [&](int value) { return __shfl_xor_sync(kAllLanes, value, other); };
        box = join(box, make_int4(swap(box.x), swap(box.y), swap(box.z), swap(box.w)));
      }
      if (pixel % kWarp == 0) placements.bounds[pixel / kWarp] = box;
    }
    __syncthreads();
    const int4 box = join(placements.bounds[0], placements.bounds[1]);
    if (box.z == 0) return {};
    const int width = box.z - box.x;
    return {box.y, box.x, box.w - box.y, width, (1U << 31) / width + 1};
  }

  __device__ __forceinline__ bool spans_overlap(const Region& region) const {
    return std::int64_t{region.height} * region.width <= kMostSpansPerRegion * span_points();
  }

 private:
  // Boxes are (left, top, right, bottom).
  __device__ __forceinline__ static int4 join(int4 a, int4 b) {
    return make_int4(min(a.x, b.x), min(a.y, b.y), max(a.z, b.z), max(a.w, b.w));
  }
};

}  // namespace percept::cuda
