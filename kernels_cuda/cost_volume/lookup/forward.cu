// The window lookup on CUDA, all levels in one launch.
//
// f1 and the levels are packed pixel by pixel unless they already are (pixels.cuh). A block takes a
// tile, a level and a pane (plan.cuh). It leaves the dot products at integer points in shared
// memory (tile_dots.cuh), and blends them into taps there.
#include "dispatch/stubs/cost_volume/lookup.h"

#include "kernels_cuda/cost_volume/lookup/choose.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/cost_volume/lookup/tile_dots.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_stub;

struct LookupParams {
  LookupPlan plan;
  double scale;
};

template <class T, class Stream>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    lookup_kernel(const __grid_constant__ LookupParams p) {
  using Real = RealOf<T>;
  const LookupPlan& plan = p.plan;
  const Tile tile(plan, blockIdx.x);
  const Spans<Real> spans(plan);
  tile_dots<T, Stream>(plan, tile, spans);

  const int pixel = threadIdx.x % kTilePixels;
  if (spans.placements.in_volume[pixel] < 0) return;
  const Real fy = spans.placements.fy[pixel], fx = spans.placements.fx[pixel];
  const Real upper = Real(p.scale) * (1 - fy), lower = Real(p.scale) * fy;
  const dispatch::WindowAxis y = plan.window.y, x = plan.window.x;
  const auto along_x = [&](const Real* left) {
    return x.blends ? left[0] * (1 - fx) + left[1] * fx : left[0] * (1 - fx);
  };

  // A thread walks down a column of taps.
  for (int j = threadIdx.x / kTilePixels; j < tile.taps_x; j += kThreadsPerPixel) {
    const Real* dot = spans.values + pixel * plan.span_pitch + j * x.dilation;
    T* out = spans.placements.template tap<T>(plan, pixel, j);
    if (y.blends && y.dilation == 1) {  // each row of points serves two taps
      Real above = along_x(dot);
      for (int i = 0; i < tile.taps_y; ++i, out += plan.volume.stride[3]) {
        const Real below = along_x(dot += tile.span_x);
        *out = T(upper * above + lower * below);
        above = below;
      }
      continue;
    }
    for (int i = 0; i < tile.taps_y;
         ++i, out += plan.volume.stride[3], dot += y.dilation * tile.span_x) {
      *out = T(upper * along_x(dot) + (y.blends ? lower * along_x(dot + tile.span_x) : 0));
    }
  }
}

void lookup(const dispatch::LookupArgs& args, dispatch::Context& context) {
  LookupPlan plan(args, args.out, context);
  const Kernel kernel = choose_dots_kernel(plan, args.f1, context);
  plan.tensor_cores = kernel != Kernel::kLookupSpans;
  with_stored(args.f1.dtype, [&]<class T>(T) {
    with_stream<T>(kernel, plan, [&]<class Stream>(std::type_identity<Stream>, int bytes) {
      const Grid grid{plan.tiles() * plan.blocks_per_tile(), kTileThreads, bytes};
      launch(context, lookup_kernel<T, Stream>, grid, {plan, args.scale});
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_stub, lookup);

}  // namespace percept::cuda
