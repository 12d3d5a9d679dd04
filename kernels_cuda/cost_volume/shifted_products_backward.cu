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
  unsigned pattern;
};

// From the quad at x in the plane of the run's last shift. Weights are 0 for a slot that is not
// used, and for a pixel that the shift takes out of the image.
template <bool Whole, bool AtSource, class T, class Real>
__device__ __forceinline__ void load_weights(const ShiftRun& run, const T* last,
                                             std::int64_t stride, int x, int width,
                                             Real (&weights)[ShiftRun::kSlots][kQuad]) {
  const int base = AtSource ? run.shift(-1) : 0;
  run.for_each_slot(last + base, stride, [&](int slot, bool used, const T* plane) {
    const int ahead = AtSource ? floor_to_quad(1 + slot) : 0,
              skew = AtSource ? (1 + slot) % kQuad : 0;
    const int from = x + base + ahead;
    const Quad<T> low = load_quad<Whole>(plane + ahead, from, used ? width : 0);
    const Quad<T> high =
        load_quad<Whole>(plane + ahead + kQuad, from + kQuad, used && skew > 0 ? width : 0);
#pragma unroll
    for (int k = 0; k < kQuad; ++k) {
      weights[slot][k] =
          Real(skew + k < kQuad ? low[(skew + k) % kQuad] : high[(skew + k) % kQuad]);
    }
  });
  const bool at_edge = x + run.shift(0) < 0 || x + run.shift(ShiftRun::kWindow - 2) >= width;
  if (!AtSource && at_edge) run.clip(x, width, weights);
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
  const int channels = static_cast<int>(gather.source.size[1]) - first_channel,
            width = p.plane.width;

  Real sums[kChannels][kQuad] = {};
  for (int i = 0; i < gather.shifts.y.count; ++i) {
    const int shifted_y = at.y + gather.shifts.y[i];
    if (!is_within(shifted_y, p.plane.height)) continue;
    const T* source = gather.source.at<const T>(batch, first_channel, shifted_y) + at.x;
    const T* first =
        gather.weights.at<const T>(batch, i, 0, gather.weights_at_source ? shifted_y : at.y) + at.x;
    for (int last = gather.shifts.x.count - 1; last >= 0;) {
      const ShiftRun run(gather.shifts.x, p.pattern, last);
      const std::int64_t stride = gather.weights.stride[2];
      Real weights[ShiftRun::kSlots][kQuad];
      if (gather.weights_at_source) {
        load_weights<Whole, true>(run, first + last * stride, stride, at.x, width, weights);
      } else {
        load_weights<Whole, false>(run, first + last * stride, stride, at.x, width, weights);
      }
      last -= run.shifts_used();
      // Channels past the last repeat it, and are not written.
      const T* channel = source;
#pragma unroll
      for (int c = 0; c < kChannels; ++c, channel += c < channels ? gather.source.stride[1] : 0) {
        Real window[ShiftRun::kWindow];
        run.load_window<Whole>(channel, at.x, width, window);
#pragma unroll
        for (int slot = 0; slot < ShiftRun::kSlots; ++slot) {
#pragma unroll
          for (int k = 0; k < kQuad; ++k) sums[c][k] += weights[slot][k] * window[1 + slot + k];
        }
      }
    }
  }
  T* out = gather.target.at<T>(batch, first_channel, at.y) + at.x;
#pragma unroll
  for (int c = 0; c < kChannels; ++c, out += gather.target.stride[1]) {
    if (c < channels) store_quad<Whole>(out, at.x, width, scaled<T>(Real(p.scale), sums[c]));
  }
}

void shifted_products_backward(const dispatch::ShiftedProductsBackwardArgs& args,
                               dispatch::Context& context) {
  if (try_band_gather(args, context)) return;
  GatherParams params{{},         PlaneOfQuads(args.f1),
                      {},         dispatch::ceil_div(args.f1.size[1], kChannels),
                      args.scale, ShiftRun::pattern(args.shifts.x.step)};
  params.count = args.list(params.gathers);
  const bool whole = have_whole_quads(args.f1, args.f2, args.grad, args.grad_f1, args.grad_f2);
  with_stored(args.f1.dtype, [&]<class T>(T) {
    launch(context, whole ? gather_kernel<T, true> : gather_kernel<T, false>,
           {args.f1.size[0] * params.plane.blocks * params.channel_blocks * params.count,
            PlaneOfQuads::kThreads},
           params);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(shifted_products_backward_stub, shifted_products_backward);

}  // namespace percept::cuda
