// The scatter of a few patches, whose cost does not depend on the image beyond clearing it.
//
// A patch's footprint is the rectangle of pixels that it adds to. A warp takes some pixels of one
// footprint, looks through all centres of the image for the patches that come near, and sums their
// taps in order. Where footprints overlap, several warps so write the same bits.
#pragma once

#include <algorithm>

#include "kernels_common/sampling/bilinear.h"
#include "kernels_cuda/sampling/bilinear/channels.cuh"
#include "kernels_cuda/sampling/bilinear/small_map.cuh"
#include "kernels_cuda/sampling/bilinear/tiles.cuh"

namespace percept::cuda::bilinear {

inline constexpr int kPatchRun = 4;  // the channels of one lane

struct PatchesParams : dispatch::BilinearScatterArgs {
  Extent runs, columns;    // of a footprint's channels and pixels
  Extent pieces, patches;  // a piece is a warp's part of a footprint
  std::int64_t warps;
};

// The offsets from `first` to `last` of the taps that have `pixel` as a corner, along one axis.
struct TapRange {
  template <class Real>
  __device__ __forceinline__ TapRange(Real centre, int radius, int pixel, int size, bool clamps) {
    constexpr auto kFar = static_cast<Real>(dispatch::Sites::kFar);
    const int at_pixel = pixel - static_cast<int>(floor(fmin(fmax(centre, -kFar), kFar)));
    first = clamps && pixel == 0 ? -radius : max(at_pixel - 1, -radius);
    last = clamps && pixel == size - 1 ? radius : min(at_pixel, radius);
  }

  int first, last;
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    scatter_patches_kernel(const __grid_constant__ PatchesParams p) {
  using Real = RealOf<T>;
  griddepcontrol_launch_dependents();
  unsigned warp = blockIdx.x * (kThreads / kWarp) + warp_in_block();
  if (warp >= p.warps) return;
  const dispatch::Sites& sites = p.sites;
  const int lane = threadIdx.x % kWarp, radius_y = sites.radius_y, radius_x = sites.radius_x;
  unsigned item = p.pieces.peel(warp) * kWarp + lane;
  const int own = p.patches.peel(warp), batch = static_cast<int>(warp);
  const auto centre = [&](int patch, int axis) {
    return patch < p.patches ? *sites.positions.at<const Real>(batch, axis, 0, patch) : Real(NAN);
  };

  const auto corner = sites.locate<Real>(centre(own, 1), centre(own, 0), -radius_y, -radius_x);
  const Channels<T, kPatchRun, kPatchRun> channels(p.runs.peel(item), 0, 1, p.image.size[1]);
  const int x = corner.x.first + p.columns.peel(item), row = static_cast<int>(item);
  const int y = corner.y.first + row;
  const bool exists = row <= 2 * radius_y + 1 && is_within(y, sites.image_height) &&
                      is_within(x, sites.image_width);
  if (!__any_sync(kAllLanes, exists)) return;

  // A tap's corners lie within radius + 1 of its clamped centre.
  const auto comes_near = [&](Real position, int first, int radius, int size) {
    if (sites.clamps) position = fmin(fmax(position, Real(0)), Real(size - 1));
    return position >= Real(first - radius - 1) && position <= Real(first + 3 * radius + 2);
  };
  Real sums[kPatchRun] = {};
  const auto add_patch = [&](int patch, Real at_y, Real at_x) {
    const TapRange down(at_y, radius_y, y, sites.image_height, sites.clamps);
    const TapRange right(at_x, radius_x, x, sites.image_width, sites.clamps);
#pragma unroll 1
    for (int i = down.first; i <= down.last; ++i) {
#pragma unroll 1
      for (int j = right.first; j <= right.last; ++j) {
        const int tap = sites.x_is_slow ? (j + radius_x) * (2 * radius_y + 1) + i + radius_y
                                        : (i + radius_y) * (2 * radius_x + 1) + j + radius_x;
        T values[kPatchRun];
        channels.template load<false>(values,
                                      p.values.at<const T>(batch, 0, 0, patch * sites.taps + tap),
                                      p.values.stride[1]);
        const auto cell = sites.locate<Real>(at_y, at_x, i, j);
        const int below = y - cell.y.first, beside = x - cell.x.first;
        if (!is_within(below, 2) || !is_within(beside, 2)) continue;
        const Real share = cell.share(2 * below + beside);
#pragma unroll
        for (int c = 0; c < kPatchRun; ++c) sums[c] = fma(Real(values[c]), share, sums[c]);
      }
    }
  };

  // The first pass only notes the groups of 32 patches that matter, so that its loads overlap.
  const auto near_lanes = [&](Real at_y, Real at_x) {
    return __ballot_sync(kAllLanes,
                         !isnan(at_y) && !isnan(at_x) &&
                             comes_near(at_y, corner.y.first, radius_y, sites.image_height) &&
                             comes_near(at_x, corner.x.first, radius_x, sites.image_width));
  };
  constexpr int kAtOnce = 8;
  unsigned long long groups = 0;
#pragma unroll 1
  for (int first = 0; first * kWarp < p.patches; first += kAtOnce) {
    Real at_y[kAtOnce], at_x[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) {
      const int patch = (first + k) * kWarp + lane;
      at_y[k] = centre(patch, 1), at_x[k] = centre(patch, 0);
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k)
      groups |= (near_lanes(at_y[k], at_x[k]) != 0 ? 1ULL : 0) << (first + k);
  }
#pragma unroll 1
  for (; groups != 0; groups &= groups - 1) {
    const int first = (__ffsll(static_cast<long long>(groups)) - 1) * kWarp;
    const Real own_y = centre(first + lane, 1), own_x = centre(first + lane, 0);
#pragma unroll 1
    for (unsigned lanes = near_lanes(own_y, own_x); lanes != 0; lanes &= lanes - 1) {
      const int other = __ffs(static_cast<int>(lanes)) - 1;
      const Real at_y = __shfl_sync(kAllLanes, own_y, other),
                 at_x = __shfl_sync(kAllLanes, own_x, other);
      if (exists) add_patch(first + other, at_y, at_x);
    }
  }
  if (exists) channels.store(sums, p.image.at<T>(batch, 0, y, x), p.image.stride[1], false);
}

inline PatchesParams patches_params(const dispatch::BilinearScatterArgs& args) {
  const dispatch::Sites& sites = args.sites;
  const std::int64_t runs = dispatch::ceil_div(args.image.size[1], kPatchRun);
  const int columns = 2 * sites.radius_x + 2, patches = sites.width / sites.taps;
  const std::int64_t pieces = dispatch::ceil_div(runs * columns * (2 * sites.radius_y + 2), kWarp);
  return {args, runs, columns, pieces, patches, args.image.size[0] * patches * pieces};
}

inline bool scatter_patches_suits(const dispatch::BilinearScatterArgs& args) {
  // The groups are the bits of a word, and indices are exact as floats. A pixel at a border may
  // take all the taps of a patch in turn.
  constexpr int kMostPatches = 64 * kWarp, kLongestSide = 1 << 23, kMostTaps = 17 * 17;
  const dispatch::Sites& sites = args.sites;
  if (sites.taps == 0 || sites.taps > kMostTaps || sites.width / sites.taps > kMostPatches ||
      std::max(sites.image_height, sites.image_width) > kLongestSide ||
      !has_real_positions(sites, args.image.dtype)) {
    return false;
  }
  // In a warp's instructions. A warp takes its near patches one after another, so they must be few.
  constexpr double kForNearPatch = 600, kMostNear = 4, kForLaunches = 8e6, kForPixel = 8;
  const PatchesParams p = patches_params(args);
  const double pixels = static_cast<double>(sites.image_height) * sites.image_width;
  const double near =
      p.patches * std::min((4.0 * sites.radius_y + 3) * (4 * sites.radius_x + 3) / pixels, 1.0);
  const double own = static_cast<double>(p.warps) * (p.patches + kForNearPatch * (1 + near));
  return near <= kMostNear &&
         own <= kForLaunches + kForPixel * pixels * static_cast<double>(args.image.size[0]);
}

inline void scatter_patches(const dispatch::BilinearScatterArgs& args, dispatch::Context& context) {
  const PatchesParams params = patches_params(args);
  fill_bytes(context, args.image.data, 0, args.image.numel() * element_size(args.image.dtype));
  with_stored(args.image.dtype, [&]<class T>(T) {
    launch(context, scatter_patches_kernel<T>,
           {dispatch::ceil_div(params.warps, kThreads / kWarp), kThreads}, params);
  });
}

}  // namespace percept::cuda::bilinear
