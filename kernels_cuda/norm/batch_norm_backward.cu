// The gradients of batch norm on CUDA, in one pass and without atomics.
//
// A thread stays in one channel. A warp lies along memory: across up to 32 channels if those are
// last, else along a plane. A block takes a share of its channels' elements and leaves their sums,
// which a second launch adds up in order.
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

constexpr int kThreads = 256;
constexpr int kAtOnce = 4;          // loads in flight, per thread and tensor
constexpr int kMostPerThread = 64;  // few enough to sum in float
constexpr int kBlocks = 512;  // fill a GPU, so a small call has fewer elements for each thread

struct GradParams : dispatch::BatchNormBackwardArgs {
  Extent across;          // a block's channels
  int along, per_thread;  // the threads of each, and their elements
  Extent channel_blocks;
  std::int64_t rows_ahead, inner_ahead;  // from one of a thread's elements to the next
  ChannelSums sums;
};

template <class T>
__global__ void __launch_bounds__(kThreads) grad_kernel(const __grid_constant__ GradParams p) {
  using Real = RealOf<T>;
  unsigned share = blockIdx.x;
  unsigned y = threadIdx.x;
  const int column = p.across.peel(y);
  const std::int64_t channel = std::int64_t{p.channel_blocks.peel(share)} * p.across + column;
  Real weight = 0, bias = 0;
  griddepcontrol_launch_dependents();
  if (channel < p.channels() && y < p.along) {
    const Affine<Real> affine = affine_of<Real>(p, channel);
    const std::int64_t first = std::int64_t{share} * p.per_thread * p.along + y;
    const std::int64_t period = p.channels() * p.inner(), total = p.outer() * period;
    const std::int64_t row = quotient(first, p.inner());
    std::int64_t within = first - row * p.inner();
    std::int64_t next = row * period + channel * p.inner() + within;
#pragma unroll 1
    for (int done = 0; done < p.per_thread && next < total; done += kAtOnce) {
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

  if (p.across == 1) weight = sum_lanes<kWarp>(weight), bias = sum_lanes<kWarp>(bias);
  auto* shared = reinterpret_cast<double2*>(shared_memory());
  shared[threadIdx.x] = make_double2(weight, bias);
  __syncthreads();
  if (threadIdx.x >= p.across || channel >= p.channels()) return;
  double2 sum{};
  const int step = p.across == 1 ? kWarp : static_cast<int>(p.across);
  for (int i = column; i < kThreads; i += step) sum.x += shared[i].x, sum.y += shared[i].y;
  p.sums.leave(share, channel, sum);
}

void batch_norm_backward(const dispatch::BatchNormBackwardArgs& args, dispatch::Context& context) {
  const std::int64_t channels = args.channels(), elements = args.outer() * args.inner();
  const std::int64_t across = args.inner() == 1 ? ceil_div(channels, ceil_div(channels, kWarp)) : 1;
  const int along = kThreads / static_cast<int>(across);
  const auto per_thread = static_cast<int>(std::min<std::int64_t>(
      dispatch::round_up(ceil_div(channels * elements, kBlocks * kThreads), kAtOnce),
      kMostPerThread));
  const std::int64_t shares = ceil_div(elements, along * per_thread);
  const GradParams params{args,
                          across,
                          along,
                          per_thread,
                          ceil_div(channels, across),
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
