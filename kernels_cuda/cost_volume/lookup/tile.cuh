// A block's share of a lookup (plan.cuh): its tile, where the spans lie, and their region.
#pragma once

#include <climits>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "dispatch/stubs/cost_volume/border.h"
#include "kernels_cuda/cost_volume/lookup/plan.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

// In shared memory: who is in each slot of the tile. Past this point, kernels need not know whether
// the tile is a rectangle.
template <class Real>
struct alignas(128) Placements {
  int2 origin[kTilePixels];  // .y and .x of the span; far away without a pixel, or in a void edge
  Real fy[kTilePixels], fx[kTilePixels];
  const char* features[kTilePixels];    // null in the same cases
  std::int64_t in_f1[kTilePixels];      // counting all its pixels
  std::int64_t in_volume[kTilePixels];  // of the pane's first tap; -1 without a pixel
  int4 bounds[kTilePixels / kWarp];     // each warp's share of the region
  int map;

  // Where a pixel's tap (0, j) of the pane is in the result or its gradient.
  template <class T>
  __device__ __forceinline__ T* tap(const LookupPlan& plan, int pixel, int j) const {
    return static_cast<T*>(plan.volume.data) + in_volume[pixel] + j * plan.volume.stride[4];
  }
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
  int map, y, x, height, width;
  unsigned reciprocal;  // of the width

  __device__ __forceinline__ int points() const { return height * width; }

  // The n-th point, row by row. Past the last, one that lies in no span.
  __device__ __forceinline__ int2 point(int n) const {
    const int row = static_cast<int>(__umulhi(2 * n, reciprocal));
    return make_int2(x + n - row * width, row < height ? y + row : INT_MIN);
  }
};

struct Tile {
  unsigned index;
  int level;
  int first_tap_y, first_tap_x, taps_y, taps_x;
  int span_y, span_x;

  // The blocks of a tile are neighbours in the grid, so they find its pixels in the L2 cache.
  __device__ __forceinline__ Tile(const LookupPlan& plan, unsigned block) {
    first_tap_x = plan.panes_x.peel(block) * plan.pane_taps_x;
    first_tap_y = plan.panes_y.peel(block) * plan.pane_taps_y;
    level = plan.level_count.peel(block);
    index = block;
    taps_y = min(plan.pane_taps_y, plan.window.y.taps - first_tap_y);
    taps_x = min(plan.pane_taps_x, plan.window.x.taps - first_tap_x);
    span_y = plan.window.y.span(taps_y);
    span_x = plan.window.x.span(taps_x);
  }

  // Returns whether the slot holds a pixel.
  __device__ __forceinline__ bool find(const LookupPlan& plan, int slot, Centre& centre) const {
    if (plan.sorted.slots != nullptr) {
      const int pixel = plan.sorted.slots[std::int64_t{index} * kTilePixels + slot];
      centre = plan.sorted.centre(max(pixel, 0), plan.centres);
      return pixel >= 0;
    }
    const int width_log2 = plan.tile_width_log2;
    unsigned rest = index;
    centre.index = plan.centres.peel(rest);
    centre.x = (plan.tiles_x.peel(rest) << width_log2) + (slot & ((1 << width_log2) - 1));
    centre.y = (plan.tiles_y.peel(rest) << (kTilePixelsLog2 - width_log2)) + (slot >> width_log2);
    centre.edge = static_cast<int>(rest);
    return plan.f1.contains(centre.y, centre.x);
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
      const PixelMap& map = plan.levels[level];
      const int2 origin = place_pixel(plan, pixel, placements);
      int4 box = make_int4(max(origin.x, 0), max(origin.y, 0), min(origin.x + span_x, map.width),
                           min(origin.y + span_y, map.height));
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
    return {placements.map, box.y, box.x, box.w - box.y, width, (1U << 31) / width + 1};
  }

  __device__ __forceinline__ bool spans_overlap(const Region& region) const {
    return std::int64_t{region.height} * region.width <= kMostSpansPerRegion * span_points();
  }

 private:
  // Returns its origin.
  template <class Real>
  __device__ __forceinline__ int2 place_pixel(const LookupPlan& plan, int pixel,
                                              Placements<Real>& placements) const {
    auto p = dispatch::Placement<Real>::nowhere();
    const char* features = nullptr;
    std::int64_t in_volume = -1;
    if (Centre c; find(plan, pixel, c)) {
      const auto placed = plan.place<Real>(c, level);
      const dispatch::Edge edge = plan.edges[c.edge];
      const int at[] = {c.edge, level, c.index, first_tap_y, first_tap_x, c.y, c.x};
      in_volume = 0;
#pragma unroll
      for (int dim = 0; dim < 7; ++dim) in_volume += at[dim] * plan.volume.stride[dim];
      if (pixel == 0) placements.map = static_cast<int>(edge.map);
      if (!edge.is_void()) {
        p = placed;
        p.y += first_tap_y * plan.window.y.dilation;
        p.x += first_tap_x * plan.window.x.dilation;
        features = plan.f1.at(static_cast<int>(edge.query), c.y, c.x);
        placements.in_f1[pixel] = (edge.query * plan.f1.height + c.y) * plan.f1.width + c.x;
      }
    }
    if (plan.window.border) {
      p.y = dispatch::BorderRun{p.y, span_y, plan.levels[level].height}.touching();
      p.x = dispatch::BorderRun{p.x, span_x, plan.levels[level].width}.touching();
    }
    placements.fy[pixel] = p.fy, placements.fx[pixel] = p.fx;
    placements.features[pixel] = features, placements.in_volume[pixel] = in_volume;
    return placements.origin[pixel] = make_int2(p.x, p.y);
  }

  // Boxes are (left, top, right, bottom).
  __device__ __forceinline__ static int4 join(int4 a, int4 b) {
    return make_int4(min(a.x, b.x), min(a.y, b.y), max(a.z, b.z), max(a.w, b.w));
  }
};

}  // namespace percept::cuda
