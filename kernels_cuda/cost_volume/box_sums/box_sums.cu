// Box sums on CUDA. A thread adds up one place of several planes, so that it works out each tap's
// index once for all of them, and neighbours share the taps through the L1 cache. A large box is
// taken one axis at a time.
#include "dispatch/stubs/cost_volume/box_sums.h"

#include <algorithm>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::box_sums_stub;
using dispatch::BoxSumsArgs;
using dispatch::ceil_div;

constexpr int kThreads = 256, kPlanes = 8;
constexpr int kMostTapsAtOnce =
    25;  // beyond, a pass through memory costs less than the taps it saves

template <class T>
__global__ void __launch_bounds__(kThreads) box_sums_kernel(const __grid_constant__ BoxSumsArgs p) {
  const std::int64_t row = quotient(global_thread(), p.target.size[2]);
  const std::int64_t group = quotient(row, p.target.size[1]), first = group * kPlanes;
  if (first >= p.target.size[0]) return;
  const auto x = static_cast<int>(global_thread() - row * p.target.size[2]);
  const auto y = static_cast<int>(row - group * p.target.size[1]);
  const auto planes = static_cast<int>(min(p.target.size[0] - first, std::int64_t{kPlanes}));

  RealOf<T> sums[kPlanes] = {};
  p.x.for_each_source(x, static_cast<int>(p.source.size[2]), p.transposed, [&](int across) {
    p.y.for_each_source(y, static_cast<int>(p.source.size[1]), p.transposed, [&](int down) {
      const T* tap = p.source.at<const T>(first, down) + across;
#pragma unroll
      for (int i = 0; i < kPlanes; ++i) {
        if (i < planes) sums[i] += RealOf<T>(tap[i * p.source.stride[0]]);
      }
    });
  });
  const dispatch::View<1> target{p.target.data, p.target.dtype, {0}, {1}};
#pragma unroll
  for (int i = 0; i < kPlanes; ++i) {
    if (i < planes)
      write_element(target, (first + i) * p.target.stride[0] + y * p.target.stride[1] + x, sums[i]);
  }
}

void launch_sums(const BoxSumsArgs& args, dispatch::Context& context) {
  const auto& size = args.target.size;
  const std::int64_t threads = ceil_div(size[0], kPlanes) * size[1] * size[2];
  with_stored(args.source.dtype, [&]<class T>(T) {
    launch(context, box_sums_kernel<T>, {ceil_div(threads, kThreads), kThreads}, args);
  });
}

void box_sums(const BoxSumsArgs& args, dispatch::Context& context) {
  if (args.y.taps * args.x.taps <= kMostTapsAtOnce) return launch_sums(args, context);
  constexpr dispatch::BoxAxis kUnchanged{1, 1, 0, 1};
  const std::int64_t height = args.target.size[1], width = args.source.size[2];
  dispatch::View<3> lines{nullptr,
                          std::max(args.target.dtype, dispatch::DType::kFloat32),
                          {args.target.size[0], height, width},
                          {height * width, width, 1}};
  lines.data = context.scratch<char>(lines.numel() * element_size(lines.dtype));
  launch_sums({args.source, lines, args.y, kUnchanged, args.transposed}, context);
  launch_sums({lines, args.target, kUnchanged, args.x, args.transposed}, context);
}

}  // namespace

PERCEPT_REGISTER_CUDA(box_sums_stub, box_sums);

}  // namespace percept::cuda
