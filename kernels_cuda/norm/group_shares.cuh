// How the CUDA group norm goes through large groups.
//
// An image is a matrix of 16-byte vectors whose columns are the channels: several to a vector if
// they are last in memory, else one. A block takes a share of the rows of some columns, with its
// threads along memory. A thread stays in one column, so its coefficients and sums are in
// registers. Sizes or addresses that are not whole vectors make a vector one element.
#pragma once

#include <algorithm>
#include <bit>
#include <initializer_list>

#include "dispatch/arithmetic.h"
#include "kernels_common/norm/group_norm.h"
#include "kernels_cuda/norm/affine.cuh"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda::group_shares {

using dispatch::ceil_div;
using dispatch::TwoSums;

inline constexpr int kThreads = 256;

// Count elements of T, in Channels channels.
template <class Stored, int Count, int Channels>
struct Packing {
  using T = Stored;
  using Real = RealOf<T>;
  static constexpr int kCount = Count, kChannels = Channels;
  static constexpr int kSumBytes = Channels * kThreads * sizeof(TwoSums);
};

// Calls body(Packing{}) with the widest that suits the map and these other views of its shape.
template <class Body>
void with_packing(const dispatch::GroupedMap& map, std::initializer_list<dispatch::View<3>> others,
                  const Body& body) {
  with_stored(map.x.dtype, [&]<class T>(T) {
    constexpr int kCount = kPerVector<T>;
    const auto is_whole = [&](const dispatch::View<3>& view) {
      return !view || has_vectors_along(view, map.channels_last() ? 1 : 2, kCount);
    };
    if (!is_whole(map.x) || !std::ranges::all_of(others, is_whole)) return body(Packing<T, 1, 1>{});
    map.channels_last() ? body(Packing<T, kCount, kCount>{}) : body(Packing<T, kCount, 1>{});
  });
}

struct Plan {
  std::int64_t columns, rows;
  std::int64_t column_pitch, row_pitch;
  Extent across, down;  // a block's threads
  int steps;            // the rows of each
  Extent column_blocks, shares;
  std::int64_t blocks;

  // Nothing but `blocks` depends on the batch, so no bit of an image's result does.
  template <class P>
  Plan(const dispatch::GroupedMap& map, P) {
    // Enough blocks for one image to fill a GPU; enough steps to outweigh a block's start and its
    // sums, and few enough to sum in float.
    constexpr std::int64_t kBlocks = 256, kFewestSteps = 8, kMostSteps = 32;
    constexpr int kPixels = P::kCount / P::kChannels;
    columns = map.channels() / P::kChannels, column_pitch = map.x.stride[1] * P::kChannels;
    rows = map.pixels() / kPixels, row_pitch = map.x.stride[2] * kPixels;
    steps = static_cast<int>(std::bit_floor<std::uint64_t>(
        std::clamp(rows * columns / (kBlocks * kThreads), kFewestSteps, kMostSteps)));
    if (map.channels_last()) {
      across = ceil_div(columns, ceil_div(columns, kWarp)), down = kThreads / across;
    } else {
      down = std::bit_ceil<std::uint64_t>(std::min<std::int64_t>(ceil_div(rows, steps), kThreads));
      across = kThreads / down;
    }
    column_blocks = ceil_div(columns, int{across}), shares = ceil_div(rows, down * steps);
    blocks = map.images() * shares * column_blocks;
  }
};

// One thread's part.
template <class P>
class Column {
  using T = typename P::T;
  using Real = typename P::Real;

 public:
  __device__ __forceinline__ Column(const dispatch::GroupedMap& map, const Plan& plan,
                                    unsigned block)
      : map_(map), plan_(plan) {
    const std::int64_t first_column = std::int64_t{plan.column_blocks.peel(block)} * plan.across;
    share_ = plan.shares.peel(block), image_ = block;
    unsigned thread = threadIdx.x;
    if (map.channels_last()) {
      x_ = plan.across.peel(thread), y_ = static_cast<int>(thread);
    } else {
      y_ = plan.down.peel(thread), x_ = static_cast<int>(thread);
    }
    first_channel_ = first_column * P::kChannels;
    const std::int64_t row = std::int64_t{share_} * plan.steps * plan.down + y_;
    first_ =
        image_ * map.x.stride[0] + (first_column + x_) * plan.column_pitch + row * plan.row_pitch;
    const bool works = y_ < plan.down && first_column + x_ < plan.columns && row < plan.rows;
    const auto left = static_cast<int>(min(plan.rows - row, std::int64_t{plan.steps * plan.down}));
    steps_ = works ? ceil_div(left, int{plan.down}) : 0;
  }

  __device__ __forceinline__ std::int64_t first() const { return first_; }
  __device__ __forceinline__ int steps() const { return steps_; }

  // Which of the thread's channels a lane of its vectors is in.
  __device__ __forceinline__ static constexpr int channel_of(int lane) {
    return lane % P::kChannels;
  }

  // values[k] = make(image, group, channel) for the thread's channels. The block makes each once.
  template <class Value, class Make>
  __device__ __forceinline__ void look_up(Value (&values)[P::kChannels], const Make& make) const {
    auto* table = reinterpret_cast<Value*>(shared_memory());
    const std::int64_t channel = first_channel_ + threadIdx.x;
    if (threadIdx.x < plan_.across * P::kChannels && channel < map_.channels()) {
      table[threadIdx.x % P::kChannels * plan_.across + threadIdx.x / P::kChannels] =
          make(image_, quotient(channel, quotient(map_.channels(), map_.groups)), channel);
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < P::kChannels; ++k) values[k] = table[k * plan_.across + x_];
    __syncthreads();
  }

  // Calls body(at, values) for each of the thread's rows, where values[i] is the vector at
  // sources[i] + at, or zeros if that is null. AtOnce rows are on their way together.
  template <int AtOnce, int Sources, class Body>
  __device__ __forceinline__ void for_each_row(const T* const (&sources)[Sources],
                                               const Body& body) const {
    const std::int64_t step = plan_.down * plan_.row_pitch;
    std::int64_t at = first_;
#pragma unroll 1
    for (int left = steps_; left > 0; left -= AtOnce, at += AtOnce * step) {
      Vector<T, P::kCount> vectors[AtOnce][Sources];
#pragma unroll
      for (int row = 0; row < AtOnce; ++row) {
#pragma unroll
        for (int i = 0; i < Sources; ++i) {
          vectors[row][i] = load_vector<T, P::kCount>(sources[i] + at + row * step,
                                                      row < left && sources[i] != nullptr);
        }
      }
#pragma unroll
      for (int row = 0; row < AtOnce; ++row) {
        if (row < left) body(at + row * step, vectors[row]);
      }
    }
  }

  // Adds up the block's sums of each channel, into all[image, channel, share].
  __device__ __forceinline__ void write_sums(TwoSums (&sums)[P::kChannels], TwoSums* all) const {
    TwoSums* own = reinterpret_cast<TwoSums*>(shared_memory()) + threadIdx.x;
    const int below = map_.channels_last() ? int{plan_.across} : 1;
    for (int rows = plan_.down, half = 0; rows > 1; rows = half) {
      half = (rows + 1) / 2;
#pragma unroll
      for (int k = 0; k < P::kChannels; ++k) {
        if (y_ >= half && y_ < rows) own[k * kThreads] = sums[k];
      }
      __syncthreads();
#pragma unroll
      for (int k = 0; k < P::kChannels; ++k) {
        if (y_ + half < rows) sums[k] += own[k * kThreads + half * below];
      }
    }
    if (y_ > 0 || steps_ == 0) return;
    const std::int64_t plane = image_ * map_.channels() + first_channel_ + x_ * P::kChannels;
#pragma unroll
    for (int k = 0; k < P::kChannels; ++k) all[(plane + k) * plan_.shares + share_] = sums[k];
  }

  __device__ __forceinline__ static void write(T* target, const Real (&values)[P::kCount]) {
    Vector<T, P::kCount> vector;
#pragma unroll
    for (int k = 0; k < P::kCount; ++k) vector[k] = T(values[k]);
    store_vector(target, vector);
  }

 private:
  const dispatch::GroupedMap& map_;
  const Plan& plan_;
  std::int64_t image_, first_channel_, first_;
  int share_, x_, y_, steps_;
};

// A second pass starts where the first ended, which is still in the L2 cache.
__device__ __forceinline__ unsigned block_from_the_end() { return gridDim.x - 1 - blockIdx.x; }

template <class Real>
__device__ __forceinline__ Affine<Real> affine_of(const dispatch::GroupNormInputs& in,
                                                  std::int64_t image, std::int64_t group,
                                                  std::int64_t channel) {
  const Real weight = in.weight ? read_element<Real>(in.weight, channel) : Real(1);
  const Real bias = in.bias ? read_element<Real>(in.bias, channel) : Real(0);
  const dispatch::Standardized<Real> standard(in.moments[image * in.groups + group], in.eps);
  return {
      standard.centre, Real(standard.inverse * weight), Real(standard.rest * weight + bias), {}};
}

// A block's sum of term(i) over `count` terms, in its first thread.
template <class Term>
__device__ __forceinline__ TwoSums sum_in_block(std::int64_t count, const Term& term) {
  TwoSums sums{};
#pragma unroll 4
  for (std::int64_t i = threadIdx.x; i < count; i += blockDim.x) sums += term(i);
  auto* of_warps = reinterpret_cast<TwoSums*>(shared_memory());
  sums = {sum_lanes<kWarp>(sums.first), sum_lanes<kWarp>(sums.second)};
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = sums;
  __syncthreads();
  for (int warp = 1; threadIdx.x == 0 && warp < blockDim.x / kWarp; ++warp) sums += of_warps[warp];
  return sums;
}

// For a kernel that calls it, and waits for the one before.
inline Grid summing_grid(std::int64_t blocks, std::int64_t terms) {
  const int warps =
      static_cast<int>(std::min<std::int64_t>(ceil_div(terms, 4 * kWarp), kThreads / kWarp));
  return Grid{blocks, warps * kWarp, warps * int{sizeof(TwoSums)}}.early();
}

}  // namespace percept::cuda::group_shares
