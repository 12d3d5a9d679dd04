// The features of a pair of images, and from them a strip's matching costs.
#pragma once

#include <cstdint>

#include "dispatch/stubs/stereo/features.h"
#include "kernels_cuda/stereo/paths.cuh"

namespace percept::cuda {

struct alignas(8) Feature {
  std::uint32_t census;
  int brightness;
};

struct Description {
  const void* images[2];  // left and right
  std::int64_t channel_steps[2];
  int height, width;
  dispatch::Exposure* exposures;  // [2]
  Feature* features;              // [2, H, W]
  Extent tiles_across, tiles_down;

  template <class Pixel>
  __device__ int luma(int side, int pixel) const {
    return dispatch::luma_of(static_cast<const Pixel*>(images[side]) + pixel, channel_steps[side]);
  }
};

inline constexpr int kExposureThreads = kWarp * kWarp;

// A block for each image.
template <class Pixel>
__global__ void __launch_bounds__(kExposureThreads)
    exposure_kernel(const __grid_constant__ Description p) {
  using dispatch::Exposure;
  constexpr int kEach = Exposure::kSamples / kExposureThreads;
  __shared__ std::int64_t parts[2][kWarp];
  const auto total = [&](int round, std::int64_t value) {
    value = sum_lanes<kWarp>(value);
    if (threadIdx.x % kWarp == 0) parts[round][threadIdx.x / kWarp] = value;
    __syncthreads();
    return sum_lanes<kWarp>(parts[round][threadIdx.x % kWarp]);
  };
  int lumas[kEach], sum = 0, distances = 0;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const int pixel = Exposure::sample(i * kExposureThreads + threadIdx.x, p.height, p.width);
    sum += lumas[i] = p.luma<Pixel>(blockIdx.x, pixel);
  }
  const int mean = Exposure::mean_of(total(0, sum));
#pragma unroll
  for (const int luma : lumas) distances += abs(luma - mean);
  const Exposure exposure = Exposure::of(mean, total(1, distances));
  if (threadIdx.x == 0) p.exposures[blockIdx.x] = exposure;
}

// A block takes a tile of 16 x 32 pixels, whose greys and their margin are in shared memory.
inline constexpr int kCensusTileRows = 16, kCensusThreads = kCensusTileRows * kWarp;

template <class Pixel>
__global__ void __launch_bounds__(kCensusThreads)
    census_kernel(const __grid_constant__ Description p) {
  using dispatch::kCensusColumns;
  using dispatch::kCensusRows;
  constexpr int kRows = kCensusTileRows + 2 * kCensusRows, kColumns = kWarp + 2 * kCensusColumns;
  __shared__ std::int16_t greys[kRows][kColumns];
  unsigned side = blockIdx.x;
  const int left = p.tiles_across.peel(side) * kWarp,
            top = p.tiles_down.peel(side) * kCensusTileRows;
  const dispatch::Exposure exposure = p.exposures[side];
  for (int i = threadIdx.x; i < kRows * kColumns; i += kCensusThreads) {
    const int y = clamped(top + i / kColumns - kCensusRows, p.height),
              x = clamped(left + i % kColumns - kCensusColumns, p.width);
    greys[i / kColumns][i % kColumns] = exposure.grey(p.luma<Pixel>(side, y * p.width + x));
  }
  __syncthreads();
  const int row = threadIdx.x / kWarp, column = threadIdx.x % kWarp;
  if (top + row >= p.height || left + column >= p.width) return;
  const std::int16_t centre = greys[row + kCensusRows][column + kCensusColumns];
  std::uint32_t census = 0;
#pragma unroll
  for (int bit = 0; bit < dispatch::kCensusBits; ++bit) {
    const auto [dy, dx] = dispatch::census_neighbour(bit);
    census = 2 * census + (greys[row + kCensusRows + dy][column + kCensusColumns + dx] <
                           centre - dispatch::kGreyNoise);
  }
  p.features[(std::int64_t{side} * p.height + top + row) * p.width + left + column] = {
      census, dispatch::brightness_of(centre)};
}

struct Comparison {
  const Feature *left, *right;  // from the strip's first row on
  int rows, width, lowest, pitch;
  std::uint8_t* costs;  // [rows, W, pitch]
  Extent quads, runs;
};

// A thread takes four disparities of a run of pixels, whose candidates overlap.
inline constexpr int kComparedRun = 8, kComparisonThreads = 256;

static __global__ void __launch_bounds__(kComparisonThreads)
    costs_kernel(const __grid_constant__ Comparison p) {
  auto row = static_cast<unsigned>(global_thread());
  const int first = p.quads.peel(row) * kOwnDisparities, begin = p.runs.peel(row) * kComparedRun;
  if (row >= static_cast<unsigned>(p.rows)) return;
  const int start = row * p.width, farthest = begin - p.lowest - first - (kOwnDisparities - 1);
  Feature theirs[kComparedRun + kOwnDisparities - 1];
#pragma unroll
  for (int i = 0; i < kComparedRun + kOwnDisparities - 1; ++i)
    theirs[i] = p.right[start + clamped(farthest + i, p.width)];
#pragma unroll
  for (int i = 0; i < kComparedRun; ++i) {
    const int pixel = start + min(begin + i, p.width - 1);
    const Feature mine = p.left[pixel];
    int costs[kOwnDisparities];
#pragma unroll
    for (int d = 0; d < kOwnDisparities; ++d) {
      const Feature other = theirs[i + kOwnDisparities - 1 - d];
      costs[d] = __popc(mine.census ^ other.census) +
                 min(abs(mine.brightness - other.brightness), dispatch::kMostBrightnessCost);
    }
    if (begin + i < p.width)
      *reinterpret_cast<Own<std::uint8_t>*>(p.costs + std::int64_t{pixel} * p.pitch + first) =
          Own<std::uint8_t>::of(costs[0], costs[1], costs[2], costs[3]);
  }
}

}  // namespace percept::cuda
