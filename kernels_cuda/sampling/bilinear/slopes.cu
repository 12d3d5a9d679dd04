// The gradients of positions and weights, from the gather's dots. A lane takes a pixel of a flow,
// and a team the taps of a patch.
#include "kernels_cuda/sampling/bilinear/slopes.cuh"

#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/sampling/bilinear/tiles.cuh"

namespace percept::cuda {
namespace bilinear {
namespace {

struct SlopesParams : dispatch::BilinearSlopesArgs {
  Tiles tiles;
  int taps;
};

template <class Real>
__global__ void __launch_bounds__(kThreads) slopes_kernel(const __grid_constant__ SlopesParams p) {
  const Place at = p.tiles.place(blockIdx.x);
  griddepcontrol_wait();
  Slopes<Real> sum{};
#pragma unroll 1
  for (int tap = at.lane; at.exists && tap < p.taps; tap += p.tiles.lanes()) {
    const int x = at.x * p.taps + tap;
    Real dots[kCorners];
#pragma unroll
    for (int k = 0; k < kCorners; ++k) dots[k] = *p.dots.at<const Real>(at.batch, k, at.y, x);
    const auto own = slopes_of_site(p.sites, dots, p.scattered_dots, at.batch, at.y, x);
    sum = {sum.x + own.x, sum.y + own.y, own.weight};
  }
  sum = {p.tiles.sum_team(sum.x), p.tiles.sum_team(sum.y), sum.weight};
  if (at.exists && at.lane == 0) store_slopes(p.slopes, at.batch, at.y, at.x, sum);
}

void slopes(const dispatch::BilinearSlopesArgs& args, dispatch::Context& context) {
  const int taps = std::max(args.sites.taps, 1);
  const Tiles tiles(args.dots.size[0], args.sites.height, args.sites.width / taps,
                    lanes_log2_for(taps, 1));
  const bool is_double = args.dots.dtype == dispatch::DType::kFloat64;
  launch(context, is_double ? slopes_kernel<double> : slopes_kernel<float>,
         Grid{tiles.blocks(), kThreads}.early(), {args, tiles, taps});
}

}  // namespace
}  // namespace bilinear

using dispatch::bilinear_slopes_stub;
PERCEPT_REGISTER_CUDA(bilinear_slopes_stub, bilinear::slopes);

}  // namespace percept::cuda
