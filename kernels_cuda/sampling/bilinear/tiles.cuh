// How the bilinear kernels share a map out: a block takes a tile of its places, and a team of
// neighbouring lanes takes the channels of one place.
#pragma once

#include <algorithm>
#include <cstdint>

#include "dispatch/arithmetic.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda::bilinear {

inline constexpr int kThreadsLog2 = 8, kThreads = 1 << kThreadsLog2;

// Eight vectors are a cache line.
inline constexpr int kMostLanesLog2 = 3;

// The largest team that leaves each lane `least` of the channels.
inline int lanes_log2_for(std::int64_t channels, int least) {
  int log2 = 0;
  while (log2 < kMostLanesLog2 && (std::int64_t{least} << (log2 + 1)) <= channels) ++log2;
  return log2;
}

struct Place {
  int batch, y, x;
  int lane, part;
  bool exists;
};

class Tiles {
 public:
  // `parts` blocks take each tile.
  Tiles(std::int64_t images, int height, int width, int lanes_log2, std::int64_t parts = 1)
      : height_(height), width_(width), lanes_log2_(lanes_log2), parts_(parts) {
    // A tall tile reads fewer rows twice, but a warp must stay within one.
    int rows_log2 = 0;
    while (rows_log2 < 3 && (2 << rows_log2) <= height) ++rows_log2;
    width_log2_ = kThreadsLog2 - lanes_log2 - rows_log2, height_log2_ = rows_log2;
    across_ = dispatch::ceil_div(width, 1 << width_log2_);
    down_ = dispatch::ceil_div(height, 1 << height_log2_);
    blocks_ = images * down_ * across_ * parts;
  }

  __host__ __device__ std::int64_t blocks() const { return blocks_; }
  __device__ int lanes() const { return 1 << lanes_log2_; }

  __device__ __forceinline__ Place place(unsigned block) const {
    const int part = parts_.peel(block), in_tile = threadIdx.x >> lanes_log2_;
    const int x = (across_.peel(block) << width_log2_) + (in_tile & ((1 << width_log2_) - 1));
    const int y = (down_.peel(block) << height_log2_) + (in_tile >> width_log2_);
    return {static_cast<int>(block),  y, x, static_cast<int>(threadIdx.x) & (lanes() - 1), part,
            y < height_ && x < width_};
  }

  template <class Real>
  __device__ __forceinline__ Real sum_team(Real value) const {
    for (int other = 1; other < lanes(); other *= 2)
      value += __shfl_xor_sync(kAllLanes, value, other);
    return value;
  }

 private:
  int height_, width_, lanes_log2_, width_log2_, height_log2_;
  Extent parts_, across_, down_;
  std::int64_t blocks_;
};

}  // namespace percept::cuda::bilinear
