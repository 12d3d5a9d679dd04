// The last step to a norm's gradients of the weight and the bias: adding up the blocks' shares.
#pragma once

#include "dispatch/arithmetic.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {

struct ChannelSums {
  dispatch::View<1> grad_weight, grad_bias;  // either may be absent
  std::int64_t channels, shares;
  double2* sums = nullptr;  // [shares, channels] of (weight, bias), if there are several shares

  ChannelSums(const auto& args, std::int64_t shares, dispatch::Context& context)
      : grad_weight(args.grad_weight),
        grad_bias(args.grad_bias),
        channels(args.channels()),
        shares(shares) {
    if (are_wanted() && shares > 1) sums = context.scratch<double2>(shares * channels);
  }

  __host__ __device__ bool are_wanted() const { return grad_weight || grad_bias; }

  __device__ __forceinline__ void write(std::int64_t channel, double2 total) const {
    if (grad_weight) write_element(grad_weight, channel, total.x);
    if (grad_bias) write_element(grad_bias, channel, total.y);
  }

  __device__ __forceinline__ void leave(std::int64_t share, std::int64_t channel,
                                        double2 own) const {
    if (shares == 1) return write(channel, own);
    sums[share * channels + channel] = own;
  }
};

// A warp per channel.
static __global__ void add_shares_kernel(const __grid_constant__ ChannelSums p) {
  const std::int64_t channel = global_thread() / kWarp;
  griddepcontrol_wait();
  if (channel >= p.channels) return;
  double weight = 0, bias = 0;
#pragma unroll 4
  for (std::int64_t share = threadIdx.x % kWarp; share < p.shares; share += kWarp) {
    const double2 sum = p.sums[share * p.channels + channel];
    weight += sum.x, bias += sum.y;
  }
  weight = sum_lanes<kWarp>(weight), bias = sum_lanes<kWarp>(bias);
  if (threadIdx.x % kWarp == 0) p.write(channel, {weight, bias});
}

// After the kernel that leaves them.
static inline void add_shares(const ChannelSums& all, dispatch::Context& context) {
  constexpr int kWarps = 8;
  if (all.sums == nullptr) return;
  launch(context, add_shares_kernel,
         Grid{dispatch::ceil_div(all.channels, kWarps), kWarps * kWarp}.early(), all);
}

}  // namespace percept::cuda
