#include "kernels_cuda/cost_volume/accumulator.cuh"

#include <algorithm>
#include <utility>

#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda {
namespace {

using dispatch::ceil_div;
using dispatch::View;

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;

struct MagnitudeParams {
  View<6> tensor;
  double* largest;
};

// A warp takes whole rows. As integers, magnitudes keep their order and NaN comes above all.
template <class T>
__global__ void __launch_bounds__(kThreads)
    magnitude_kernel(const __grid_constant__ MagnitudeParams p) {
  const View<6>& tensor = p.tensor;
  const std::int64_t rows = tensor.numel() / tensor.size[5];
  unsigned long long largest = 0;
  for (std::int64_t row = global_thread() / kWarp; row < rows; row += gridDim.x * kWarps) {
    const T* values = tensor.at<const T>();
    std::int64_t rest = row;
    for (int dim = 4; dim >= 0; rest /= tensor.size[dim--]) {
      values += rest % tensor.size[dim] * tensor.stride[dim];
    }
    for (std::int64_t x = threadIdx.x % kWarp; x < tensor.size[5]; x += kWarp) {
      const double magnitude = std::fabs(double(RealOf<T>(values[x * tensor.stride[5]])));
      largest = max(largest, static_cast<unsigned long long>(__double_as_longlong(magnitude)));
    }
  }
#pragma unroll
  for (int other = 1; other < kWarp; other *= 2) {
    largest = max(largest, __shfl_xor_sync(kAllLanes, largest, other));
  }
  if (threadIdx.x % kWarp == 0)
    atomicMax(reinterpret_cast<unsigned long long*>(p.largest), largest);
}

// A block converts 64 pixels by 32 channels.
constexpr int kFinishPixels = 64;
constexpr int kFinishPitch = kWarp + 1;

struct FinishParams {
  Accumulator from;
  View<4> target;
  Extent channel_blocks, pixel_blocks;
};

template <class T>
__global__ void __launch_bounds__(kThreads) finish_kernel(const __grid_constant__ FinishParams p) {
  using Real = RealOf<T>;
  const View<4>& target = p.target;
  unsigned batch = blockIdx.x;
  const int first_channel = p.channel_blocks.peel(batch) * kWarp;
  const std::int64_t first_pixel = std::int64_t{p.pixel_blocks.peel(batch)} * kFinishPixels;
  const std::int64_t pixels = target.size[2] * target.size[3];
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const bool fixed_point = p.from.bound.is_fixed_point();
  const double unit = fixed_point ? p.from.bound.unit() * p.from.scale : 1;
  const auto exists = [&](int pixel, int channel) {
    return first_pixel + pixel < pixels && first_channel + channel < target.size[1];
  };

  Real values[kFinishPixels / kWarps] = {};
#pragma unroll
  for (int k = 0; k < kFinishPixels / kWarps; ++k) {
    const int pixel = warp + k * kWarps;
    const std::int64_t index =
        (batch * pixels + first_pixel + pixel) * p.from.channels + first_channel + lane;
    if (!exists(pixel, lane)) continue;
    values[k] = fixed_point ? Real(unit * static_cast<const long long*>(p.from.sums)[index])
                            : static_cast<const Real*>(p.from.sums)[index];
  }

  const bool channels_last = target.stride[1] == 1;
  T* out = target.at<T>(batch, first_channel) + first_pixel * (channels_last ? target.size[1] : 1);
  Real* square = reinterpret_cast<Real*>(shared_memory());
#pragma unroll
  for (int k = 0; k < kFinishPixels / kWarps; ++k) {
    const int pixel = warp + k * kWarps;
    if (!channels_last) {
      square[pixel * kFinishPitch + lane] = values[k];
    } else if (exists(pixel, lane)) {
      out[pixel * target.size[1] + lane] = T(values[k]);
    }
  }
  if (channels_last) return;
  __syncthreads();
  const int pixel = threadIdx.x % kFinishPixels;
  for (int channel = threadIdx.x / kFinishPixels; channel < kWarp;
       channel += kThreads / kFinishPixels) {
    if (exists(pixel, channel))
      out[channel * pixels + pixel] = T(square[pixel * kFinishPitch + channel]);
  }
}

}  // namespace

Magnitude::Magnitude(dispatch::Context& context) : value_(context.scratch<double>(1)) {
  fill_bytes(context, value_, 0, sizeof(double));
}

void Magnitude::include(const View<6>& tensor, const dispatch::Context& context) const {
  if (tensor.numel() == 0) return;
  const std::int64_t blocks =
      std::min<std::int64_t>(ceil_div(tensor.numel() / tensor.size[5], kWarps),
                             8 * device_traits(context).multiprocessors);
  with_stored(tensor.dtype, [&]<class T>(T) {
    launch(context, magnitude_kernel<T>, {blocks, kThreads}, {tensor, value_});
  });
}

void Magnitude::include(const View<4>& map, const dispatch::Context& context) const {
  View<6> tensor{map.data, map.dtype, {1, 1}, {}};
  std::copy_n(map.size, 4, tensor.size + 2);
  std::copy_n(map.stride, 4, tensor.stride + 2);
  if (map.stride[1] == 1) {  // rows along the channels, then
    std::swap(tensor.size[3], tensor.size[5]);
    std::swap(tensor.stride[3], tensor.stride[5]);
  }
  include(tensor, context);
}

Accumulator::Accumulator(const View<4>& target, double factor, SumBound sum_bound,
                         dispatch::Context& context)
    : height(static_cast<int>(target.size[2])),
      width(static_cast<int>(target.size[3])),
      channels(vectors_per_pixel(target) * (kVectorBytes / element_size(target.dtype))),
      bound(sum_bound),
      scale(factor) {
  if (!target) return;
  const int sum_bytes = bound.is_fixed_point() ? 8 : std::max(element_size(target.dtype), 4);
  const std::int64_t bytes = target.size[0] * height * width * channels * sum_bytes;
  const bool in_place = !bound.is_fixed_point() && sum_bytes == element_size(target.dtype) &&
                        target.stride[1] == 1 && channels == target.size[1];
  sums = in_place ? target.data : context.scratch<char>(bytes);
  fill_bytes(context, sums, 0, bytes);
}

void Accumulator::finish(const View<4>& target, const dispatch::Context& context) const {
  if (sums == target.data) return;
  const FinishParams params{*this, target, ceil_div(target.size[1], kWarp),
                            ceil_div(target.size[2] * target.size[3], kFinishPixels)};
  with_stored(target.dtype, [&]<class T>(T) {
    launch(context, finish_kernel<T>,
           {target.size[0] * params.pixel_blocks * params.channel_blocks, kThreads,
            kFinishPixels * kFinishPitch * sizeof(RealOf<T>)},
           params);
  });
}

}  // namespace percept::cuda
