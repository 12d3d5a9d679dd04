// The bilinear gather, and the dots of each site's values with its corners.
//
// A team places its site once and then goes through the channels, with the loads of all four
// corners in flight together. On planes a team is one lane, so that a warp reads along a row.
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/sampling/bilinear/channels.cuh"
#include "kernels_cuda/sampling/bilinear/slopes.cuh"
#include "kernels_cuda/sampling/bilinear/thin_gather.cuh"
#include "kernels_cuda/sampling/bilinear/tiles.cuh"

namespace percept::cuda {
namespace bilinear {
namespace {

struct GatherParams : dispatch::BilinearGatherArgs {
  Tiles tiles;
  bool out_has_runs, values_have_runs;
};

template <class T, bool Vectors, bool HasDots>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 8 ? 2
                                            : HasDots      ? 3
                                                           : 4)
    gather_kernel(const __grid_constant__ GatherParams p) {
  using Real = RealOf<T>;
  constexpr int kAtOnce = sizeof(T) == 8 ? 4 : 8;
  griddepcontrol_launch_dependents();
  const Place at = p.tiles.place(blockIdx.x);
  Real dots[kCorners] = {};
  dispatch::Cell<Real> cell{};
  if (at.exists) {
    cell = p.sites.cell<Real>(at.batch, at.y, at.x);
    Real factors[kCorners];
    p.sites.factors(cell, at.batch, at.y, at.x, factors);
    const std::int64_t* stride = p.image.stride;
    const T* first = p.image.at<const T>(at.batch, 0, cell.y.first, cell.x.first);
    const T* values = p.values.at<const T>(at.batch, 0, at.y, at.x);
    T* out = p.out.at<T>(at.batch, 0, at.y, at.x);
#pragma unroll 1
    for (Channels<T, kAtOnce> channels(0, at.lane, p.tiles.lanes(), p.image.size[1]);
         channels.has(0); channels.advance()) {
      T corners[kCorners][kAtOnce], own[kAtOnce];
      const auto load_corners = [&](auto whole) {
#pragma unroll
        for (int k = 0; k < kCorners; ++k) {
          channels.template load<Vectors, whole>(corners[k],
                                                 first + k / 2 * stride[2] + k % 2 * stride[3],
                                                 stride[1], whole || cell.has(k));
        }
      };
      cell.is_interior() && channels.is_whole() ? load_corners(std::true_type{})
                                                : load_corners(std::false_type{});
      if constexpr (HasDots) {
        channels.load(own, values, p.values.stride[1], p.values_have_runs);
#pragma unroll
        for (int n = 0; n < kCorners * kAtOnce; ++n) {
          const int k = n % kCorners, i = n / kCorners;
          dots[k] = fma(Real(own[i]), Real(corners[k][i]), dots[k]);
        }
        if (!p.out) continue;
      }
      Real blends[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        blends[i] = Real(corners[0][i]) * factors[0];
#pragma unroll
        for (int k = 1; k < kCorners; ++k)
          blends[i] = fma(Real(corners[k][i]), factors[k], blends[i]);
      }
      channels.store(blends, out, p.out.stride[1], p.out_has_runs);
    }
  }
  if constexpr (HasDots) {
#pragma unroll
    for (Real& dot : dots) dot = p.tiles.sum_team(dot);
    if (!at.exists || at.lane != 0) return;
    if (p.slopes) {
      return store_slopes(p.slopes, at.batch, at.y, at.x,
                          slopes_of_site(p.sites, dots, {}, at.batch, at.y, at.x));
    }
#pragma unroll
    for (int k = 0; k < kCorners; ++k) *p.dots.at<Real>(at.batch, k, at.y, at.x) = dots[k];
  }
}

void gather(const dispatch::BilinearGatherArgs& args, dispatch::Context& context) {
  const std::int64_t images = args.image.size[0], channels = args.image.size[1];
  const int height = args.sites.height, width = args.sites.width;
  const int run = element_size(args.image.dtype) == 2 ? 8 : 4;
  const bool image_has_runs = has_runs(args.image, run);
  const bool out_has_runs = has_runs(args.out, run), values_have_runs = has_runs(args.values, run);

  // Up to 16 channels it is the quicker one, unless they fill a lane's vectors.
  if (channels <= (image_has_runs ? 4 : 16) && thin_gather_serves(args))
    return thin_gather(args, context);

  // Teams suit vectors, and the calls whose sites alone would leave the GPU idle.
  int lanes_log2 = 0;
  if (image_has_runs && (out_has_runs || !args.out) && (values_have_runs || !args.values))
    lanes_log2 = lanes_log2_for(channels, 8);
  const std::int64_t busy = std::int64_t{4} * kThreads * device_traits(context).multiprocessors;
  while (lanes_log2 < lanes_log2_for(channels, 8) && (images * height * width << lanes_log2) < busy)
    ++lanes_log2;

  const GatherParams params{args, Tiles(images, height, width, lanes_log2), out_has_runs,
                            values_have_runs};
  with_access(args.image.dtype, image_has_runs, [&]<class T, bool V>(T, std::bool_constant<V>) {
    launch(context, args.values ? gather_kernel<T, V, true> : gather_kernel<T, V, false>,
           {params.tiles.blocks(), kThreads}, params);
  });
}

}  // namespace
}  // namespace bilinear

using dispatch::bilinear_gather_stub;
PERCEPT_REGISTER_CUDA(bilinear_gather_stub, bilinear::gather);

}  // namespace percept::cuda
