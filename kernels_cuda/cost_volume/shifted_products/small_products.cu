// Shifted products for the top of a feature pyramid, such as 196x7x16.
//
// Tiles would give such maps to a few multiprocessors, which then wait for one step of channels
// after another. Here a block takes 32 results and its warps share the channels, so that the whole
// GPU waits for memory about once.
#include <limits>

#include "kernels_cuda/cost_volume/shifted_products/kernels.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

// A block has 64 channels in flight, so a few rounds of loads cover a deep map.
constexpr int kWarps = 8, kAtOnce = 8;

struct SmallParams : dispatch::ShiftedProductsArgs {
  Extent width, height, shifts_x, shifts_y;
};

template <class T>
__global__ void __launch_bounds__(kWarps* kWarp)
    small_products_kernel(const __grid_constant__ SmallParams p) {
  using Real = RealOf<T>;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  unsigned batch = blockIdx.x * kWarp + lane;
  const int x = p.width.peel(batch), y = p.height.peel(batch);
  const int j = p.shifts_x.peel(batch), i = p.shifts_y.peel(batch);
  const int x2 = x + p.shifts.x[j], y2 = y + p.shifts.y[i];
  const bool exists = batch < p.f1.size[0],
             inside = exists && is_within(x2, p.width) && is_within(y2, p.height);

  const int channels = inside ? static_cast<int>(p.f1.size[1]) : 0;
  const T *own = p.f1.at<T>(batch, warp, y) + x, *other = p.f2.at<T>(batch, warp, y2) + x2;
  Real sum = 0;
  for (int first = warp; first < channels; first += kWarps * kAtOnce) {
    T a[kAtOnce], b[kAtOnce];
#pragma unroll
    for (int k = 0; k < kAtOnce;
         ++k, own += kWarps * p.f1.stride[1], other += kWarps * p.f2.stride[1]) {
      const bool is_channel = first + k * kWarps < channels;
      a[k] = is_channel ? *own : T{}, b[k] = is_channel ? *other : T{};
    }
#pragma unroll
    for (int k = 0; k < kAtOnce; ++k) sum += Real(a[k]) * Real(b[k]);
  }
  __shared__ Real sums[kWarps][kWarp];
  sums[warp][lane] = sum;
  __syncthreads();
  if (warp != 0 || !exists) return;
  for (int from = 1; from < kWarps; ++from) sum += sums[from][lane];
  p.out.at<T>(batch, i, j, y)[x] = T(inside ? Real(p.scale) * sum : 0);
}

}  // namespace

bool small_products_can_serve(const dispatch::ShiftedProductsArgs& args) {
  return args.out.numel() <= std::numeric_limits<int>::max() - kWarp;  // for Extent::peel
}

void launch_small_products(const dispatch::ShiftedProductsArgs& args, dispatch::Context& context) {
  const auto [batch, channels, height, width] = args.f1.size;
  const std::int64_t results = args.out.numel();
  const SmallParams params{args, width, height, args.shifts.x.count, args.shifts.y.count};
  with_stored(args.f1.dtype, [&]<class T>(T) {
    launch(context, small_products_kernel<T>, {dispatch::ceil_div(results, kWarp), kWarps * kWarp},
           params);
  });
}

}  // namespace percept::cuda
