// The gradients of the shifted products on CUDA: two gathers of the same form, in one launch, so
// that the second finds the weights in the L2 cache.
//
// Tensor cores take them where they can (band_gather.cu). Here a thread takes a quad of pixels and
// several channels, and holds the weights of a run of shifts (shift_run.cuh) in registers.
#include "dispatch/stubs/cost_volume/shifted_products.h"
#include "kernels_cuda/cost_volume/band.cuh"
#include "kernels_cuda/cost_volume/quads.cuh"
#include "kernels_cuda/cost_volume/shift_run.cuh"

namespace percept::cuda {
namespace {

using dispatch::Gather;
using dispatch::shifted_products_backward_stub;

// A usual group of a group-wise volume. With the weights, its sums take 80 registers.
constexpr int kChannels = 8;

struct GatherParams {
  Gather gathers[2];
  PlaneOfQuads plane;
  Extent count, channel_blocks;
  double scale;
};

// 0 for a slot that is not used, and for a pixel that the shift takes out of the image.
template <bool Whole, bool AtSource, class T, class Real>
__device__ __forceinline__ void load_weights(const Gather& gather, const T* first, ShiftRun run,
                                             int& last, int x, int width,
                                             Real (&weights)[ShiftRun::kSlots][kQuad]) {
  run.for_each_slot(gather.shifts.x, last, [&](int slot, bool used, int j) {
    const T* row = first + j * gather.weights.stride[2];
    const int skew = AtSource ? (1 + slot) % kQuad : 0;
    const int from = AtSource ? x + run.shift(slot) - skew : x;
    const Quad<T> low = load_quad<Whole>(row, from, used ? width : 0);
    const Quad<T> high = load_quad<Whole>(row, from + kQuad, used && skew > 0 ? width : 0);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      const Real weight = Real(skew + k < kQuad ? low[(skew + k) % kQuad] : high[(skew + k) % kQuad]);
      weights[slot][k] = AtSource || is_within(x + run.shift(slot + k), width) ? weight : 0;
    }
  });
}

template <class T, bool Whole>
__global__ void __launch_bounds__(PlaneOfQuads::kThreads, sizeof(T) == 8 ? 2 : 3)
    gather_kernel(const __grid_constant__ GatherParams p) {
  using Real = RealOf<T>;
  unsigned batch = blockIdx.x;
  const Gather& gather = p.gathers[p.count.peel(batch)];
  const int first_channel = p.channel_blocks.peel(batch) * kChannels;
  const int2 at = p.plane.peel(batch);
  if (at.y >= p.plane.height) return;
  const int channels = static_cast<int>(gather.source.size[1]) - first_channel, width = p.plane.width;

  Real sums[kChannels][kQuad] = {};
  for (int i = 0; i < gather.shifts.y.count; ++i) {
    const int shifted_y = at.y + gather.shifts.y[i];
    if (!is_within(shifted_y, p.plane.height)) continue;
    const T* source = gather.source.at<const T>(batch, first_channel, shifted_y);
    const T* first = gather.weights.at<const T>(batch, i, 0, gather.weights_at_source ? shifted_y : at.y);
    for (int last = gather.shifts.x.count - 1; last >= 0;) {
      const ShiftRun run(gather.shifts.x[last]);
      Real weights[ShiftRun::kSlots][kQuad];
      gather.weights_at_source ? load_weights<Whole, true>(gather, first, run, last, at.x, width, weights)
                               : load_weights<Whole, false>(gather, first, run, last, at.x, width, weights);
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        Real window[ShiftRun::kSlots + kQuad];
        run.load_window<Whole>(source + c * gather.source.stride[1], at.x, c < channels ? width : 0, window);
#pragma unroll
        for (int slot = 0; slot < ShiftRun::kSlots; ++slot) {
#pragma unroll
          for (int k = 0; k < kQuad; ++k) sums[c][k] += weights[slot][k] * window[1 + slot + k];
        }
      }
    }
  }
#pragma unroll
  for (int c = 0; c < kChannels; ++c) {
    Quad<T> quad;
#pragma unroll
    for (int k = 0; k < kQuad; ++k) quad[k] = T(Real(p.scale) * sums[c][k]);
    if (c < channels) store_quad<Whole>(gather.target.at<T>(batch, first_channel + c, at.y), at.x, width, quad);
  }
}

void shifted_products_backward(const dispatch::ShiftedProductsBackwardArgs& args,
                               dispatch::Context& context) {
  if (try_band_gather(args, context)) return;
  GatherParams params{{}, PlaneOfQuads(args.f1), {}, dispatch::ceil_div(args.f1.size[1], kChannels), args.scale};
  params.count = args.list(params.gathers);
  const bool whole = have_whole_quads(args.f1, args.f2, args.grad, args.grad_f1, args.grad_f2);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    launch(context, whole ? gather_kernel<T, true> : gather_kernel<T, false>,
           {args.f1.size[0] * params.plane.blocks * params.channel_blocks * params.count, PlaneOfQuads::kThreads},
           params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(shifted_products_backward_stub, shifted_products_backward);

}  // namespace percept::cuda
