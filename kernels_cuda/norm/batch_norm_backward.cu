// The gradients of batch norm on CUDA, in one pass and without atomics.
//
// A thread stays in one channel. A warp lies along memory: across 32 channels if those are last,
// else along a plane. A block takes a share of its channels' elements and leaves their sums, which
// a second launch adds up in order.
#include <algorithm>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/norm/affine.cuh"
#include "kernels_cuda/norm/channel_sums.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {
namespace {

using dispatch::batch_norm_backward_stub;
using dispatch::ceil_div;

constexpr int kThreads = 256, kWarps = kThreads / kWarp;
constexpr int kAtOnce = 4;      // loads in flight, per thread and tensor
constexpr int kPerThread = 64;  // short enough to sum in float

struct GradParams : dispatch::BatchNormBackwardArgs {
  int across;  // channels in a block: 32 or 1
  Extent channel_blocks;
  std::int64_t rows_ahead, inner_ahead;  // from one of a thread's elements to the next
  ChannelSums sums;
};

template <class T>
__global__ void __launch_bounds__(kThreads) grad_kernel(const __grid_constant__ GradParams p) {
  using Real = RealOf<T>;
  unsigned share = blockIdx.x;
  const bool by_planes = p.across == 1;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const std::int64_t channel =
      std::int64_t{p.channel_blocks.peel(share)} * p.across + (by_planes ? 0 : lane);
  Real weight = 0, bias = 0;
  if (channel < p.channels()) {
    const Affine<Real> affine = affine_of<Real>(p, channel);
    const std::int64_t first = std::int64_t{share} * kPerThread * (by_planes ? kThreads : kWarps) +
                               (by_planes ? threadIdx.x : warp);
    const std::int64_t period = p.channels() * p.inner(), total = p.outer() * period;
    const std::int64_t row = quotient(first, p.inner());
    std::int64_t within = first - row * p.inner();
    std::int64_t next = row * period + channel * p.inner() + within;
#pragma unroll 1
    for (int done = 0; done < kPerThread && next < total; done += kAtOnce) {
      std::int64_t at[kAtOnce];
      T x[kAtOnce], residual[kAtOnce], grad[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        at[i] = next;
        const bool exists = next < total;
        x[i] = exists ? p.x.at<T>()[next] : T{};
        grad[i] = exists ? p.grad.at<T>()[next] : T{};
        residual[i] = exists && p.residual ? p.residual.at<T>()[next] : T{};
        next += p.rows_ahead * period + p.inner_ahead, within += p.inner_ahead;
        if (within >= p.inner()) next += period - p.inner(), within -= p.inner();
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (at[i] >= total) break;
        const Real centred = Real(x[i]) - affine.mean;
        const Real z = fma(centred, affine.scale, affine.bias) + Real(residual[i]);
        const Real g = activation_backward(p.activation, Real(p.negative_slope), z, Real(grad[i]));
        if (p.grad_x) p.grad_x.at<T>()[at[i]] = T(g * affine.scale);
        if (p.grad_residual) p.grad_residual.at<T>()[at[i]] = T(g);
        weight += g * centred, bias += g;
      }
    }
    weight *= affine.inverse_deviation;
  }
  if (!p.sums.are_wanted()) return;

  if (by_planes) weight = sum_lanes<kWarp>(weight), bias = sum_lanes<kWarp>(bias);
  auto* shared = reinterpret_cast<double2*>(shared_memory());
  shared[threadIdx.x] = make_double2(weight, bias);
  __syncthreads();
  if (threadIdx.x >= p.across || channel >= p.channels()) return;
  double2 sum{};
  for (int i = lane; i < kThreads; i += kWarp) sum.x += shared[i].x, sum.y += shared[i].y;
  p.sums.leave(share, channel, sum);
}

void batch_norm_backward(const dispatch::BatchNormBackwardArgs& args, dispatch::Context& context) {
  const int across = args.inner() == 1 ? kWarp : 1, along = kThreads / across;
  const std::int64_t shares = ceil_div(args.outer() * args.inner(), along * kPerThread);
  const GradParams params{args,
                          across,
                          ceil_div(args.channels(), across),
                          along / args.inner(),
                          along % args.inner(),
                          {args, shares, context}};
  with_stored(args.x.dtype, [&]<class T>(T) {
    launch(context, grad_kernel<T>,
           {shares * params.channel_blocks, kThreads, kThreads * sizeof(double2)}, params);
  });
  add_shares(params.sums, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(batch_norm_backward_stub, batch_norm_backward);

}  // namespace percept::cuda
