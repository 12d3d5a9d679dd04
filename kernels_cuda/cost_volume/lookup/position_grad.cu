// The positions' gradient of the window lookup on CUDA: differences of the dot products that the
// forward pass blends. A block goes through all levels and panes of its tile, so the sum needs
// no atomics.
#include "dispatch/stubs/cost_volume/lookup.h"
#include "kernels_cuda/cost_volume/lookup/choose.cuh"
#include "kernels_cuda/cost_volume/lookup/tile.cuh"
#include "kernels_cuda/cost_volume/lookup/tile_dots.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::lookup_position_grad_stub;

struct PositionParams {
  LookupPlan plan;
  dispatch::View<5> out;
  double scale;
  bool adds;
};

template <class T, class Stream>
__global__ void __launch_bounds__(kTileThreads, kTileBlocksPerMultiprocessor)
    position_grad_kernel(const __grid_constant__ PositionParams p) {
  using Real = RealOf<T>;
  const LookupPlan& plan = p.plan;
  const Spans<Real> spans(plan);
  const dispatch::WindowAxis y = plan.window.y, x = plan.window.x;
  // A pixel's threads are neighbours, so that shuffles can add up their sums.
  const int pixel = threadIdx.x / kThreadsPerPixel, first_column = threadIdx.x % kThreadsPerPixel;

  Real slope[2] = {};
  for (int part = 0; part < plan.blocks_per_tile(); ++part) {
    const Tile tile(plan, blockIdx.x * plan.blocks_per_tile() + part);
    tile_dots<T, Stream>(plan, tile, spans);
    if (spans.placements.features[pixel] != nullptr) {
      const Real fy = spans.placements.fy[pixel], fx = spans.placements.fx[pixel];
      const Real scale = Real(p.scale) / Real(plan.strides[tile.level].value);
      const int below = y.blends ? tile.span_x : 0;
      for (int j = first_column; j < tile.taps_x; j += kThreadsPerPixel) {
        const Real* dot = spans.values + pixel * plan.span_pitch + j * x.dilation;
        const T* grad = spans.placements.template tap<const T>(plan, pixel, j);
        for (int i = 0; i < tile.taps_y; ++i, dot += y.dilation * tile.span_x) {
          const Real g = scale * Real(grad[i * plan.volume.stride[3]]);
          slope[0] += g * ((1 - fy) * (dot[1] - dot[0]) + fy * (dot[below + 1] - dot[below]));
          slope[1] += g * ((1 - fx) * (dot[below] - dot[0]) + fx * (dot[below + 1] - dot[1]));
        }
      }
    }
    __syncthreads();
  }

  Centre c;
  const bool exists = Tile(plan, blockIdx.x * plan.blocks_per_tile()).find(plan, pixel, c);
#pragma unroll
  for (int axis = 0; axis < 2; ++axis) {
    const Real sum = sum_lanes<kThreadsPerPixel>(slope[axis]);
    if (first_column != 0 || !exists) continue;
    Real* out = p.out.at<Real>(c.edge, c.index, axis, c.y, c.x);
    *out = (p.adds ? *out : 0) + (axis == 0 || y.blends ? sum : 0);
  }
}

void position_grad(const dispatch::LookupPositionGradArgs& args, dispatch::Context& context) {
  LookupPlan plan(args, args.grad, context);
  const Kernel kernel = choose_dots_kernel(plan, args.f1, context);
  plan.tensor_cores = kernel != Kernel::kLookupSpans;
  with_stored(args.f1.dtype, [&]<class T>(T) {
    with_stream<T>(kernel, plan, [&]<class Stream>(std::type_identity<Stream>, int bytes) {
      launch(context, position_grad_kernel<T, Stream>, {plan.tiles(), kTileThreads, bytes},
             {plan, args.grad_position, args.scale, args.adds});
    });
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(lookup_position_grad_stub, position_grad);

}  // namespace percept::cuda
