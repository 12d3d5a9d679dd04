// The largest magnitude in each image of a tensor. A warp takes whole rows, and an image's warps
// meet in one atomic maximum.
#include "kernels_cuda/sums/magnitudes.cuh"

#include <algorithm>
#include <cmath>
#include <utility>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::View;

// Eight blocks of eight warps fill a multiprocessor, and more would only add atomics.
constexpr int kWarps = 8, kThreads = kWarps * kWarp;
constexpr int kBlocksPerMultiprocessor = 8;

struct MagnitudeParams {
  View<7> tensor;
  Extent blocks;  // for each image
  double* largest;
  bool per_image;
};

// As integers, magnitudes keep their order and NaN comes above all.
template <class T>
__global__ void __launch_bounds__(kThreads)
    magnitude_kernel(const __grid_constant__ MagnitudeParams p) {
  const View<7>& tensor = p.tensor;
  unsigned image = blockIdx.x;
  const std::int64_t first = p.blocks.peel(image) * kWarps + threadIdx.x / kWarp;
  const std::int64_t rows = tensor.numel() / (tensor.size[0] * tensor.size[6]);
  unsigned long long largest = 0;
  for (std::int64_t row = first; row < rows; row += p.blocks * kWarps) {
    const T* values = tensor.at<const T>(image);
    std::int64_t rest = row;
    for (int dim = 5; dim > 0; rest /= tensor.size[dim--]) {
      values += rest % tensor.size[dim] * tensor.stride[dim];
    }
    for (std::int64_t x = threadIdx.x % kWarp; x < tensor.size[6]; x += kWarp) {
      const double magnitude = std::fabs(double(RealOf<T>(values[x * tensor.stride[6]])));
      largest = max(largest, static_cast<unsigned long long>(__double_as_longlong(magnitude)));
    }
  }
#pragma unroll
  for (int other = 1; other < kWarp; other *= 2) {
    largest = max(largest, __shfl_xor_sync(kAllLanes, largest, other));
  }
  if (threadIdx.x % kWarp == 0)
    atomicMax(reinterpret_cast<unsigned long long*>(p.largest + (p.per_image ? image : 0)),
              largest);
}

}  // namespace

Magnitudes::Magnitudes(std::int64_t images, dispatch::Context& context)
    : values_(context.scratch<double>(images)), per_image_(images > 1) {
  fill_bytes(context, values_, 0, images * sizeof(double));
}

void Magnitudes::include(const View<7>& tensor, const dispatch::Context& context) const {
  if (tensor.numel() == 0) return;
  const std::int64_t images = tensor.size[0], rows = tensor.numel() / (images * tensor.size[6]);
  const std::int64_t blocks = std::min<std::int64_t>(
      ceil_div(rows, kWarps),
      ceil_div(kBlocksPerMultiprocessor * device_traits(context).multiprocessors, images));
  with_stored(tensor.dtype, [&]<class T>(T) {
    launch(context, magnitude_kernel<T>, {images * blocks, kThreads},
           {tensor, blocks, values_, per_image_});
  });
}

void Magnitudes::include(const View<4>& map, const dispatch::Context& context) const {
  View<7> tensor{map.data, map.dtype, {map.size[0], 1, 1, 1}, {map.stride[0]}};
  std::copy_n(map.size + 1, 3, tensor.size + 4);
  std::copy_n(map.stride + 1, 3, tensor.stride + 4);
  if (map.stride[1] == 1) {  // rows along the channels, then
    std::swap(tensor.size[4], tensor.size[6]);
    std::swap(tensor.stride[4], tensor.stride[6]);
  }
  include(tensor, context);
}

}  // namespace percept::cuda
