// Pooling on CUDA. A thread writes one vector of a pixel's channels, or one channel where the maps
// have no whole vectors.
#include "dispatch/stubs/cost_volume/pooling.h"

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::pool_backward_stub;
using dispatch::pool_stub;
using dispatch::PoolArgs;
using dispatch::View;

constexpr int kThreads = 256;

template <class T, int Count, bool Backward>
__global__ void __launch_bounds__(kThreads) pool_kernel(const __grid_constant__ PoolArgs p) {
  using Real = RealOf<T>;
  const View<4>& map = Backward ? p.fine : p.coarse;
  std::int64_t batch = global_thread();
  const auto peel = [&](std::int64_t size) {
    const std::int64_t flat = batch;
    batch = quotient(flat, size);
    return flat - batch * size;
  };
  const std::int64_t c = peel(map.size[1] / Count) * Count, x = peel(map.size[3]),
                     y = peel(map.size[2]);
  if (batch >= map.size[0]) return;

  Real sums[Count] = {};
  const auto add = [&](const View<4>& from, std::int64_t row, std::int64_t column) {
    const auto values = load_vector<T, Count>(from.at<T>(batch, 0, row, column) + c);
#pragma unroll
    for (int i = 0; i < Count; ++i) sums[i] += Real(values[i]);
  };
  if constexpr (Backward) {
    const std::int64_t row = y >> (p.rows - 1);
    if (row < p.coarse.size[2] && x / 2 < p.coarse.size[3]) add(p.coarse, row, x / 2);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < 2 * p.rows) add(p.fine, p.rows * y + i / 2, 2 * x + i % 2);
    }
  }
#pragma unroll
  for (Real& sum : sums) sum *= p.rows == 1 ? Real(0.5) : Real(0.25);
  if (Backward && p.addend) add(p.addend, y, x);
  Vector<T, Count> result;
#pragma unroll
  for (int i = 0; i < Count; ++i) result[i] = T(sums[i]);
  store_vector(map.at<T>(batch, 0, y, x) + c, result);
}

template <bool Backward>
void pool(const PoolArgs& args, dispatch::Context& context) {
  with_stored(args.fine.dtype, [&]<class T>(T) {
    const auto has_vectors = [](const View<4>& map) {
      return !map || has_vectors_along(map, 1, kPerVector<T>);
    };
    const bool wide =
        has_vectors(args.fine) && has_vectors(args.coarse) && has_vectors(args.addend);
    const std::int64_t threads =
        (Backward ? args.fine : args.coarse).numel() / (wide ? kPerVector<T> : 1);
    launch(context, wide ? pool_kernel<T, kPerVector<T>, Backward> : pool_kernel<T, 1, Backward>,
           {dispatch::ceil_div(threads, kThreads), kThreads}, args);
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(pool_stub, pool<false>);
PERCEPT_REGISTER_CUDA(pool_backward_stub, pool<true>);

}  // namespace percept::cuda
