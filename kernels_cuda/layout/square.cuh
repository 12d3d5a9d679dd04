// Writes a map that is computed pixel by pixel, in either layout. A block takes a square of pixels
// by channels, through shared memory if it must be transposed.
#pragma once

#include "dispatch/arithmetic.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"
#include "kernels_cuda/storage.cuh"

namespace percept::cuda::square {

inline constexpr int kThreads = 256;

// A run is one vector of float32 sums, and a side of the square is a cache line of halves.
inline constexpr int kSide = 64, kRun = 4;
inline constexpr int kRunsAcross = kSide / kRun, kPixelsAtOnce = kThreads / kRunsAcross;

// Some channels of a contiguous or channels-last map.
struct Target : dispatch::View<4> {
  Extent channel_blocks, pixel_blocks;

  Target() = default;
  explicit Target(const View<4>& map)
      : View(map),
        channel_blocks(dispatch::ceil_div(size[1], kSide)),
        pixel_blocks(dispatch::ceil_div(size[2] * size[3], kSide)) {}

  std::int64_t blocks() const { return size[0] * pixel_blocks * channel_blocks; }
};

template <class T>
Grid grid(std::int64_t blocks) {
  return {blocks, kThreads, kSide * (kSide + 1) * sizeof(RealOf<T>)};
}

// read(image, pixel, channel, count) gives a run, of which `count` channels exist; that may be 0 or
// less.
template <class T, class Read>
__device__ __forceinline__ void write(const Target& target, unsigned batch, const Read& read) {
  using Real = RealOf<T>;
  const int first_channel = target.channel_blocks.peel(batch) * kSide;
  const unsigned first_pixel = static_cast<unsigned>(target.pixel_blocks.peel(batch)) * kSide;
  const std::int64_t plane = target.size[2] * target.size[3];
  const int pixels = static_cast<int>(min(plane - first_pixel, std::int64_t{kSide}));
  const int channels = static_cast<int>(target.size[1]) - first_channel;
  const int column = threadIdx.x % kRunsAcross * kRun, row = threadIdx.x / kRunsAcross;

  Vector<Real, kRun> runs[kSide / kPixelsAtOnce];
#pragma unroll
  for (int i = 0; i < kSide / kPixelsAtOnce; ++i) {
    const int pixel = row + i * kPixelsAtOnce;
    runs[i] = read(batch, first_pixel + pixel, first_channel + column,
                   pixel < pixels ? channels - column : 0);
  }

  // Transposed, a run is of pixels, and a row is a channel.
  const bool channels_last = target.stride[1] == 1;
  if (!channels_last) {
    auto* square = reinterpret_cast<Real(*)[kSide + 1]>(shared_memory());
#pragma unroll
    for (int n = 0; n < kSide / kPixelsAtOnce * kRun; ++n) {
      square[column + n % kRun][row + n / kRun * kPixelsAtOnce] = runs[n / kRun][n % kRun];
    }
    __syncthreads();
#pragma unroll
    for (int n = 0; n < kSide / kPixelsAtOnce * kRun; ++n) {
      runs[n / kRun][n % kRun] = square[row + n / kRun * kPixelsAtOnce][column + n % kRun];
    }
  }
  const std::int64_t pitch = channels_last ? target.stride[3] : plane;
  const int rows = channels_last ? pixels : channels;
  const int count = (channels_last ? channels : pixels) - column;
  T* out = target.at<T>(batch, first_channel) + first_pixel * (channels_last ? pitch : 1) + column;
  const bool whole =
      pitch % kRun == 0 && reinterpret_cast<std::uintptr_t>(out) % (kRun * sizeof(T)) == 0;
#pragma unroll
  for (int i = 0; i < kSide / kPixelsAtOnce; ++i) {
    if (row + i * kPixelsAtOnce >= rows || count <= 0) break;
    T* place = out + (row + i * kPixelsAtOnce) * pitch;
    const Vector<T, kRun> run{{T(runs[i][0]), T(runs[i][1]), T(runs[i][2]), T(runs[i][3])}};
    if constexpr (sizeof run <= kVectorBytes) {
      if (whole) {
        store_global(place, run);
        continue;
      }
    }
#pragma unroll
    for (int k = 0; k < kRun; ++k) {
      if (k < count) place[k] = run[k];
    }
  }
}

}  // namespace percept::cuda::square
