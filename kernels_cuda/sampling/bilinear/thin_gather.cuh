// The gather of `warp` for images of few channels, and the slopes of its flow.
//
// Such a call is a stream of two dependent loads, the flow and then the corners. So a thread has
// the loads of two sites of a column and two channels in flight together, or else those of one site
// and four channels that are a vector.
#pragma once

#include <utility>

#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/sampling/bilinear/channels.cuh"
#include "kernels_cuda/sampling/bilinear/slopes.cuh"
#include "kernels_cuda/sampling/bilinear/small_map.cuh"
#include "kernels_cuda/sampling/bilinear/tiles.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda::bilinear {

struct ThinParams {
  dispatch::Sites sites;
  SmallMap flow, image;
  SmallMap at_sites;  // the result, or with slopes the values
  SmallMap slopes;
  int channels;
  Tiles tiles;  // of the threads' columns
};

template <class T, class Corner>
__device__ __forceinline__ T blend(const Cell<RealOf<T>>& cell, const Corner& corner) {
  RealOf<T> sum = RealOf<T>(corner(0)) * cell.share(0);
#pragma unroll
  for (int k = 1; k < kCorners; ++k) sum = fma(RealOf<T>(corner(k)), cell.share(k), sum);
  return T(sum);
}

template <bool Vectors>
inline constexpr int kThinRows = Vectors ? 1 : 2;

template <class T, bool HasSlopes, bool Vectors = false>
__global__ void __launch_bounds__(kThreads)
    thin_gather_kernel(const __grid_constant__ ThinParams p) {
  using Real = RealOf<T>;
  static_assert(!HasSlopes || !Vectors);
  constexpr int kRows = kThinRows<Vectors>, kAtOnce = 4 / kRows;
  const Place at = p.tiles.place(blockIdx.x);
  if constexpr (HasSlopes) griddepcontrol_wait();
  if (!at.exists) return;
  // Rows past the end repeat the last, so that no load needs a condition for them.
  const auto row = [&](int r) { return min(at.y * kRows + r, p.sites.height - 1); };
  Real flow[kRows][2];
#pragma unroll
  for (int n = 0; n < 2 * kRows; ++n)
    flow[n / 2][n % 2] =
        element<Real>(p.flow.pixel(at.batch, row(n / 2), at.x) + n % 2 * p.flow.channel);
  Cell<Real> cells[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r)
    cells[r] = p.sites.locate<Real>(flow[r][1], flow[r][0], row(r), at.x);

  char *pixels[kRows], *sites[kRows];
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    pixels[r] = p.image.pixel(at.batch, cells[r].y.first, cells[r].x.first);
    sites[r] = p.at_sites.pixel(at.batch, row(r), at.x);
  }

  const auto corner = [&](int r, int k) {
    return pixels[r] + (k / 2 * p.image.row + k % 2 * p.image.column);
  };

  [[maybe_unused]] Real dots[kRows][kCorners] = {};
#pragma unroll 1
  for (int first = 0; first < p.channels; first += kAtOnce) {
    if constexpr (Vectors) {
      Vector<T, kAtOnce> corners[kCorners], blends;
#pragma unroll
      for (int k = 0; k < kCorners; ++k)
        corners[k] = load_vector<T, kAtOnce>(corner(0, k) + first * sizeof(T), cells[0].has(k));
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        blends[i] = blend<T>(cells[0], [&](int k) { return corners[k][i]; });
      store_global(sites[0] + first * sizeof(T), blends);
    } else {
      T corners[kAtOnce][kRows][kCorners], values[kAtOnce][kRows];
      const auto at_next_site = [&](int r) -> T& {
        return element<T>(std::exchange(sites[r], in_register(sites[r] + p.at_sites.channel)));
      };
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i > 0 && first + i >= p.channels) break;
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
#pragma unroll
          for (int k = 0; k < kCorners; ++k)
            corners[i][r][k] = cells[r].has(k) ? element<T>(corner(r, k)) : T{};
          pixels[r] = in_register(pixels[r] + p.image.channel);
          if constexpr (HasSlopes) values[i][r] = at_next_site(r);
        }
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (i > 0 && first + i >= p.channels) break;
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const T(&own)[kCorners] = corners[i][r];
          if constexpr (HasSlopes) {
#pragma unroll
            for (int k = 0; k < kCorners; ++k)
              dots[r][k] = fma(Real(values[i][r]), Real(own[k]), dots[r][k]);
          } else {
            at_next_site(r) = blend<T>(cells[r], [&](int k) { return own[k]; });
          }
        }
      }
    }
  }
  if constexpr (HasSlopes) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
#pragma unroll
      for (int k = 0; k < kCorners; ++k) dots[r][k] = cells[r].has(k) ? dots[r][k] : 0;
      const Slopes<Real> slopes = slopes_in(cells[r], dots[r]);
      char* target = p.slopes.pixel(at.batch, row(r), at.x);
      element<Real>(target) = slopes.x, element<Real>(target + p.slopes.channel) = slopes.y;
    }
  }
}

inline bool thin_gather_serves(const dispatch::BilinearGatherArgs& args) {
  const dispatch::Sites& sites = args.sites;
  return sites.taps == 0 && has_real_positions(sites, args.image.dtype) && !sites.weights &&
         !sites.divisor.totals && !(args.out && args.values) &&
         SmallMap::can_be(
             {sites.positions, args.image, args.out, args.values, args.slopes.of_positions});
}

inline void thin_gather(const dispatch::BilinearGatherArgs& args, dispatch::Context& context) {
  const dispatch::Sites& sites = args.sites;
  with_access(args.image.dtype, has_runs(args.image, 4) && has_runs(args.out, 4),
              [&]<class T, bool V>(T, std::bool_constant<V>) {
                const Tiles tiles(args.image.size[0],
                                  dispatch::ceil_div(sites.height, kThinRows<V>), sites.width, 0);
                const Grid grid{tiles.blocks(), kThreads};
                launch(context,
                       args.out ? thin_gather_kernel<T, false, V> : thin_gather_kernel<T, true>,
                       args.out ? grid : grid.early(),
                       {sites, sites.positions, args.image, args.out ? args.out : args.values,
                        args.slopes.of_positions, static_cast<int>(args.image.size[1]), tiles});
              });
}

}  // namespace percept::cuda::bilinear
