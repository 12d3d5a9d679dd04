// The steps of dispatch/stubs/stereo/decision.h, a kernel for each.
#pragma once

#include <cstdint>
#include <limits>

#include "dispatch/stubs/stereo/decision.h"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

inline constexpr int kDecisionThreads = 256;

struct alignas(8) Cast {
  dispatch::Ballot ballot;  // spoilt by the check
  std::int16_t chosen;
};

struct Choice {
  const std::uint8_t *costs, *paths;  // [rows, W, pitch], and that for each path
  std::int64_t volume;                // the distance between those
  int pixels, lowest, depth, pitch;
  Extent width;
  Cast* casts;  // these two from the strip's first row on
  std::uint32_t* claims;
};

// Eight threads take a pixel, and each 16 disparities at a time: a line of the cache from each
// path.
inline constexpr int kChoosers = 8, kChosenAtOnce = sizeof(uint4);

template <int Paths>
__global__ void __launch_bounds__(kDecisionThreads)
    choice_kernel(const __grid_constant__ Choice p) {
  const auto wanted = static_cast<int>(global_thread() / kChoosers);
  const int pixel = min(wanted, p.pixels - 1), member = threadIdx.x % kChoosers;
  const std::int64_t start = std::int64_t{pixel} * p.pitch;
  std::uint32_t claim = std::numeric_limits<std::uint32_t>::max();
  for (int first = member * kChosenAtOnce; first < p.pitch; first += kChoosers * kChosenAtOnce) {
    std::uint32_t sums[4][2] =
        {};  // of each word's even bytes and of its odd ones, in 16 bits each
#pragma unroll
    for (int path = 0; path < Paths; ++path) {
      const uint4 bytes =
          *reinterpret_cast<const uint4*>(p.paths + path * p.volume + start + first);
      const std::uint32_t words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
#pragma unroll
      for (int i = 0; i < 8; ++i) sums[i / 2][i % 2] += words[i / 2] >> 8 * (i % 2) & 0x00ff00ff;
    }
#pragma unroll
    for (int d = 0; d < kChosenAtOnce; ++d) {
      claim = min(claim,
                  dispatch::claim_of(sums[d / 4][d % 2] >> 16 * (d / 2 % 2) & 0xffff, first + d));
    }
  }
#pragma unroll
  for (int other = 1; other < kChoosers; other *= 2)
    claim = min(claim, __shfl_xor_sync(kAllLanes, claim, other));
  if (member != 0 || wanted != pixel) return;
  const auto ballot = dispatch::Ballot::of(p.costs + start, dispatch::index_of(claim), p.depth);
  p.casts[pixel] = {ballot, ballot.index};
  unsigned row = pixel;
  const int column = p.width.peel(row) - p.lowest - ballot.index;
  if (dispatch::is_claimable(column, p.width)) atomicMin(p.claims + row * p.width + column, claim);
}

// The other kernels have a thread for each pixel, and a warp within one row.
struct Verdict {
  int height, width, lowest, depth;
  Extent warps_across;
  Cast* casts;
  const std::uint32_t* claims;
  std::uint32_t* valid_bits;  // [H, warps_across]
  float* filled;              // or null
  float* disparity;
  std::uint8_t* valid;

  struct Place {
    int y, x, pixel;
    bool exists;
  };

  __device__ Place place() const {
    auto y = static_cast<unsigned>(global_thread() / kWarp);
    const int x = warps_across.peel(y) * kWarp + threadIdx.x % kWarp;
    return {static_cast<int>(y), x, static_cast<int>(y * width + x),
            y < static_cast<unsigned>(height) && x < width};
  }
};

static __global__ void __launch_bounds__(kDecisionThreads)
    check_kernel(const __grid_constant__ Verdict p) {
  const auto [y, x, pixel, exists] = p.place();
  if (!exists) return;
  const int chosen = p.casts[pixel].chosen;
  if (dispatch::is_upheld(p.claims + y * p.width, x - p.lowest - chosen, p.width, chosen)) return;
  p.casts[pixel].ballot.index = dispatch::Ballot::kSpoilt;
}

static __global__ void __launch_bounds__(kDecisionThreads)
    vote_kernel(const __grid_constant__ Verdict p) {
  constexpr int kReach = dispatch::Vote::kReach;
  const auto [y, x, pixel, exists] = p.place();
  bool valid = false;
  if (exists) {
    const Cast own = p.casts[pixel];
    dispatch::Vote vote;
#pragma unroll
    for (int dy = -kReach; dy <= kReach; ++dy) {
#pragma unroll
      for (int dx = -kReach; dx <= kReach; ++dx) {
        const Cast other = p.casts[clamped(y + dy, p.height) * p.width + clamped(x + dx, p.width)];
        vote.add(own.chosen, other.ballot);
      }
    }
    p.valid[pixel] = valid = vote.is_carried() && own.ballot.index != dispatch::Ballot::kSpoilt;
    p.disparity[pixel] = valid || p.filled ? vote.disparity(own.chosen, p.lowest, p.depth)
                                           : std::numeric_limits<float>::quiet_NaN();
  }
  const unsigned bits = __ballot_sync(kAllLanes, valid);
  if (exists && x % kWarp == 0) p.valid_bits[y * p.warps_across + x / kWarp] = bits;
}

static __global__ void __launch_bounds__(kDecisionThreads)
    fill_kernel(const __grid_constant__ Verdict p) {
  const auto [y, x, pixel, exists] = p.place();
  if (!exists) return;
  // A valid pixel is its own nearest.
  const std::uint32_t* bits = p.valid_bits + y * p.warps_across;
  int left = x / kWarp, right = left;
  std::uint32_t before = bits[left] & kAllLanes >> (kWarp - 1 - x % kWarp),
                after = bits[right] & kAllLanes << x % kWarp;
  while (before == 0 && left > 0) before = bits[--left];
  while (after == 0 && right < p.warps_across - 1) after = bits[++right];
  const float* row = p.disparity + y * p.width;
  constexpr float kNone = dispatch::kNever<float>;
  p.filled[pixel] =
      dispatch::filling(before ? row[left * kWarp + kWarp - 1 - __clz(before)] : kNone,
                        after ? row[right * kWarp + __ffs(after) - 1] : kNone, row[x]);
}

static __global__ void __launch_bounds__(kDecisionThreads)
    smooth_kernel(const __grid_constant__ Verdict p) {
  const Verdict::Place at = p.place();
  if (!at.exists || p.valid[at.pixel]) return;
  p.disparity[at.pixel] = dispatch::smoothed_filling(
      [&](int dy) { return p.filled[clamped(at.y + dy, p.height) * p.width + at.x]; });
}

}  // namespace percept::cuda
