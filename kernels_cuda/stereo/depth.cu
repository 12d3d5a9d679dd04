// Triangulation on CUDA. A thread takes a few pixels that lie a block apart, and reads them all
// before it computes. Points go out through shared memory, so that the stores are contiguous.
#include "dispatch/arithmetic.h"
#include "kernels_common/stereo/depth.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::triangulate_stub;
using dispatch::TriangulateArgs;

constexpr int kThreads = 128;
constexpr int kPerThread = 4;  // enough loads in flight to fill the memory's bandwidth
constexpr int kPerBlock = kThreads * kPerThread;

template <class T>
struct Problem {
  dispatch::Triangulation<RealOf<T>> rig;
  const T* disparity;
  RealOf<T>* out;
  std::int64_t pixels, height, width;
};

template <class T, bool AsPoints>
__global__ void __launch_bounds__(kThreads) triangulate_kernel(const Problem<T> problem) {
  using Real = RealOf<T>;
  const auto& [rig, disparity, out, pixels, height, width] = problem;
  const std::int64_t first = std::int64_t{blockIdx.x} * kPerBlock;
  const int count = static_cast<int>(pixels - first < kPerBlock ? pixels - first : kPerBlock);
  Real found[kPerThread];
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int i = k * kThreads + threadIdx.x;
    found[k] = i < count ? static_cast<Real>(disparity[first + i]) : Real(1);
  }
  if constexpr (AsPoints) {
    __shared__ Real points[3 * kPerBlock];
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int i = k * kThreads + threadIdx.x;
      const std::int64_t row = (first + i) / width;
      const Real z = rig.finite_depth(found[k]);
      points[3 * i] = rig.aside(0, static_cast<Real>(first + i - row * width), z);
      points[3 * i + 1] = rig.aside(1, static_cast<Real>(row % height), z);
      points[3 * i + 2] = z;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < 3 * count; i += kThreads) out[3 * first + i] = points[i];
  } else {
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const int i = k * kThreads + threadIdx.x;
      if (i < count) out[first + i] = rig.depth(found[k]);
    }
  }
}

void triangulate(const TriangulateArgs& args, dispatch::Context& context) {
  const std::int64_t pixels = args.disparity.size[0];
  with_stored(args.disparity.dtype, [&]<class T>(T) {
    using Real = RealOf<T>;
    launch(context, args.as_points ? triangulate_kernel<T, true> : triangulate_kernel<T, false>,
           {dispatch::ceil_div(pixels, kPerBlock), kThreads},
           Problem<T>{dispatch::Triangulation<Real>(args), args.disparity.at<const T>(),
                      args.out.at<Real>(), pixels, args.height, args.width});
  });
}

}  // namespace

PERCEPT_REGISTER_CUDA(triangulate_stub, triangulate);

}  // namespace percept::cuda
