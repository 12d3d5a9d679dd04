// The last step of the scatter, for up to four channels.
//
// Finding the sites is then most of the work, so each is found once and not by four pixels. A lane
// goes down a column of cells and sums each cell's four corners. A pixel then takes two of those
// sums from the row before, and two from the lane to its left.
#pragma once

#include <algorithm>

#include "kernels_cuda/sampling/bilinear/cells.cuh"
#include "kernels_cuda/sampling/bilinear/channels.cuh"
#include "kernels_cuda/sampling/bilinear/small_map.cuh"

namespace percept::cuda::bilinear {

// A warp's first lane, like its first row, only supplies the pixels after it.
inline constexpr int kThinColumns = kWarp - 1;

// More rows would spread that first one no better, and leave the last blocks running alone.
inline constexpr int kMostThinRows = 8;

struct ThinCollectParams : ScatterParams {
  SmallMap small_flow, small_values, small_weights, small_image;
  bool is_flow;  // and of the type that is computed in
  int channels;
  int rows;  // of pixels, for one warp
  Extent across, down;
  std::int64_t warps;
};

// Adds a site's terms to the four corners of its cell.
template <class T, int Count>
__device__ __forceinline__ void add_site(const ThinCollectParams& p, int batch, unsigned site,
                                         RealOf<T> (&corners)[kCorners][Count]) {
  using Real = RealOf<T>;
  const int x = p.width.peel(site), y = static_cast<int>(site);
  char* values = p.small_values.pixel(batch, y, x);
  const auto value = [&](unsigned c) { return element<T>(values + c * p.small_values.channel); };
  T own[kCorners][Count];
#pragma unroll
  for (int n = 0; n < kCorners * Count; ++n) {
    const int k = n / Count, i = n % Count;
    if (k == 0) own[k][i] = i < 3 || i < p.channels ? value(i) : T{};
    if (k > 0) own[k][i] = Count == 1 && p.by_corner ? value(k) : own[0][i];
  }
  const Real weight = p.sites.weights ? element<Real>(p.small_weights.pixel(batch, y, x)) : 1;
  Cell<Real> cell;
  if (p.is_flow) {
    char* flow = p.small_flow.pixel(batch, y, x);
    cell =
        p.sites.locate<Real>(element<Real>(flow + p.small_flow.channel), element<Real>(flow), y, x);
  } else {
    cell = p.sites.cell<Real>(batch, y, x);
  }
#pragma unroll
  for (int n = 0; n < kCorners * Count; ++n) {
    const int k = n / Count, i = n % Count;
    corners[k][i] = fma(Real(own[k][i]), cell.share(k) * weight, corners[k][i]);
  }
}

// Count is the least of 1, 2 and 4 that holds the channels.
template <class T, int Count>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 2 : 4)
    thin_collect_kernel(const __grid_constant__ ThinCollectParams p) {
  using Real = RealOf<T>;
  griddepcontrol_launch_dependents();
  unsigned warp = blockIdx.x * (kThreads / kWarp) + warp_in_block();
  const int lane = threadIdx.x % kWarp;
  griddepcontrol_wait();
  if (warp >= p.warps) return;
  const int x = p.across.peel(warp) * kThinColumns + lane - 1;
  const int top = p.down.peel(warp) * p.rows, end = min(top + p.rows, p.sites.image_height);
  const int batch = static_cast<int>(warp);
  const bool exists = x < p.sites.image_width;

  // Counts are loaded two rows ahead, and the sites one.
  const Cells& cells = p.cells;
  std::int64_t next_cell = cells.index(batch, top - 1, x);
  unsigned next_count = exists ? cells.counts[next_cell] : 0, later_count, next_sites[kSlots];
  const auto load_ahead = [&](int later_row) {
    later_count = exists && later_row < end ? cells.counts[next_cell + cells.columns] : 0;
    const unsigned* slot = in_register(cells.slots + next_cell);
#pragma unroll
    for (unsigned i = 0; i < kSlots; ++i, slot += cells.total)
      next_sites[i] = i < next_count ? *slot : ~0U;
    next_cell += cells.columns;
  };
  load_ahead(top);

  Real from_above[Count] = {};
  bool crowded_above = false;
#pragma unroll 1
  for (int y = top - 1; y < end; ++y) {
    const unsigned count = next_count;
    unsigned sites[kSlots] = {next_sites[0], next_sites[1], next_sites[2], next_sites[3]};
    next_count = later_count;
    load_ahead(y + 2);
    sort(sites);

    Real corners[kCorners][Count] = {};
#pragma unroll 1
    for (unsigned left = count <= kSlots ? count : 0; left > 0; --left) {
      add_site<T>(p, batch, sites[0], corners);
      sites[0] = sites[1], sites[1] = sites[2], sites[2] = sites[3];
    }

    const unsigned crowded_lanes = __ballot_sync(kAllLanes, count > kSlots);
    const bool crowded = ((crowded_lanes | crowded_lanes << 1) >> lane & 1) != 0;
    Real sums[Count];
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      sums[i] = from_above[i] + (corners[0][i] + __shfl_up_sync(kAllLanes, corners[1][i], 1));
      from_above[i] = corners[2][i] + __shfl_up_sync(kAllLanes, corners[3][i], 1);
    }
    const bool has_spills = crowded || crowded_above;
    crowded_above = crowded;
    if (y < top || lane == 0 || !exists) continue;
    if (has_spills) {
      Real spilled[Count];
      read_spilled(p.spilled, {batch, y, x}, Channels<T, Count, Count>(0, 0, 1, Count), spilled);
#pragma unroll
      for (int i = 0; i < Count; ++i) sums[i] += spilled[i];
    }
    if (p.sites.divisor.totals) {
      const Real divisor = p.sites.divisor.at<Real>(batch, y, x).value;
#pragma unroll
      for (Real& sum : sums) sum /= divisor;
    }
    char* pixel = in_register(p.small_image.pixel(batch, y, x));
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if (i < 3 || i < p.channels) element<T>(pixel + i * p.small_image.channel) = T(sums[i]);
    }
  }
}

inline bool thin_collect_serves(const dispatch::BilinearScatterArgs& args) {
  return args.image.size[1] <= kSumRun &&
         SmallMap::can_be({args.sites.positions, args.values, args.sites.weights, args.image});
}

template <class T>
void thin_collect(const ScatterParams& params, dispatch::Context& context) {
  const dispatch::Sites& sites = params.sites;
  const auto [images, channels, height, width] = params.image.size;
  const std::int64_t across = dispatch::ceil_div(width, kThinColumns);
  const std::int64_t resident = std::int64_t{32} * device_traits(context).multiprocessors;
  const auto rows = static_cast<int>(std::min<std::int64_t>(
      dispatch::ceil_div(images * across * height, resident), kMostThinRows));
  const std::int64_t down = dispatch::ceil_div(height, rows), warps = images * across * down;
  launch(context,
         channels == 1   ? thin_collect_kernel<T, 1>
         : channels == 2 ? thin_collect_kernel<T, 2>
                         : thin_collect_kernel<T, 4>,
         Grid{dispatch::ceil_div(warps, kThreads / kWarp), kThreads}.early(),
         {params, sites.positions, params.values, sites.weights, params.image,
          sites.taps == 0 && has_real_positions(sites, params.image.dtype),
          static_cast<int>(channels), rows, across, down, warps});
}

}  // namespace percept::cuda::bilinear
