// A warp's matrix product on tensor cores, 16 x 16 sums by 32 bytes of depth at a time.
//
// float32 keeps its accuracy at the price of two products instead of one. With x = high + low,
// where `high` fits TF32, one TF32 product gives high * high. The corrections high * low and
// low * high are 2^-11 of that, so bfloat16 is precise enough for them, and since it packs twice
// the depth, a single product does both. What remains is about 1e-6 of the result.
#pragma once

#include <cstdint>
#include <type_traits>

#include "dispatch/view.h"
#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

template <class T>
inline constexpr bool kSuitsTensorCores = !std::is_same_v<T, double>;

// The depth of one product.
template <class T>
inline constexpr int kStepDepth = 32 / sizeof(T);

// Tensor cores truncate as they accumulate. Where all products have one sign, that costs 2e-8 of
// the sum per unit of depth, so deeper float32 sums are added up in pieces by ordinary additions.
template <class T>
inline constexpr int kMostDepth = std::is_same_v<T, float> ? 256 : 1 << 24;

inline bool has_tensor_cores(const dispatch::Context& context, dispatch::DType dtype) {
  return device_traits(context).ampere && dtype != dispatch::DType::kFloat64;
}

enum class Side { kLeft, kRight };

// An operand of 16 rows by 32 bytes of depth; the rows of a right-hand one are the product's
// columns. Each register is a quarter, 8 rows by 16 bytes, of which lane 4g + t holds word t of
// row g. The instruction wants the quarters of the two sides in different orders.
template <Side side>
struct Quarter {
  int row, vector;
  __device__ __forceinline__ explicit Quarter(int index)
      : row(8 * (side == Side::kLeft ? index % 2 : index / 2)),
        vector(side == Side::kLeft ? index / 2 : index % 2) {}
};

template <class T, Side side>
struct Fragment {
  std::uint32_t words[4];
  __device__ __forceinline__ explicit Fragment(const std::uint32_t (&raw)[4])
      : words{raw[0], raw[1], raw[2], raw[3]} {}
  Fragment() = default;
};

template <Side side>
struct Fragment<float, side> {
  std::uint32_t words[4], corrections[4];
  __device__ __forceinline__ explicit Fragment(const std::uint32_t (&raw)[4]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      // Truncation, unlike rounding, cannot overflow.
      words[i] = raw[i] & 0xffffe000;
      const float high = __uint_as_float(words[i]), low = __uint_as_float(raw[i]) - high;
      const __nv_bfloat162 pair =
          side == Side::kLeft ? __floats2bfloat162_rn(high, low) : __floats2bfloat162_rn(low, high);
      memcpy(&corrections[i], &pair, sizeof pair);
    }
  }
  Fragment() = default;
};

// 16 x 16 sums. Lane 4g + t holds values[half][i] = (g + 8 * (i / 2), 8 * half + 2t + i % 2).
struct Sums {
  float values[2][4] = {};

  __device__ __forceinline__ static int row(int i) { return threadIdx.x % kWarp / 4 + i / 2 * 8; }
  __device__ __forceinline__ static int column(int half, int i) {
    return 8 * half + threadIdx.x % 4 * 2 + i % 2;
  }

  // Trades with a neighbour for four columns of row(i) in a run, from run_column() on. i is even.
  __device__ __forceinline__ void take_run(int i, float (&run)[4]) const {
    const bool odd = threadIdx.x % 2 != 0;
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      const float left = values[0][i + k], right = values[1][i + k];
      const float taken = __shfl_xor_sync(kAllLanes, odd ? left : right, 1);
      run[k] = odd ? taken : left;
      run[2 + k] = odd ? right : taken;
    }
  }
  __device__ __forceinline__ static int run_column() {
    return threadIdx.x % 2 * 8 + threadIdx.x % 4 / 2 * 4;
  }

  __device__ __forceinline__ void operator+=(const Sums& other) {
#pragma unroll
    for (int k = 0; k < 8; ++k) values[k / 4][k % 4] += other.values[k / 4][k % 4];
  }

  template <class T>
  __device__ __forceinline__ void add_product(const Fragment<T, Side::kLeft>& a,
                                              const Fragment<T, Side::kRight>& b) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      mma(values[half], a.words, b.words[2 * half], b.words[2 * half + 1], T{});
    }
    if constexpr (std::is_same_v<T, float>) {
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        mma(values[half], a.corrections, b.corrections[2 * half], b.corrections[2 * half + 1],
            __nv_bfloat16{});
      }
    }
  }
};

// Loads an operand whose rows run along the depth. locate(row, vector) is the address of one of
// the two 16-byte vectors of one of the 16 rows.
template <class T, Side side, class Locate>
__device__ __forceinline__ Fragment<T, side> load_fragment(const Locate& locate) {
  const int lane = threadIdx.x % kWarp;
  std::uint32_t raw[4];
  const Quarter<side> quarter(lane / 8);
  load_matrices(raw, locate(quarter.row + lane % 8, quarter.vector));
  return Fragment<T, side>(raw);
}

// The same from rows `pitch` elements apart. An odd number of vectors avoids bank conflicts.
template <Side side, class T>
__device__ __forceinline__ Fragment<T, side> load_fragment(const T* first, int pitch) {
  return load_fragment<T, side>(
      [=](int row, int vector) { return first + row * pitch + vector * kStepDepth<T> / 2; });
}

// Loads an operand that is stored as [depth][row], `pitch` elements apart.
template <Side side, class T>
__device__ __forceinline__ Fragment<T, side> load_transposed(const T* first, int pitch) {
  const int lane = threadIdx.x % kWarp;
  std::uint32_t raw[4];
  if constexpr (std::is_same_v<T, float>) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const Quarter<side> quarter(i);
      raw[i] =
          __float_as_uint(first[(4 * quarter.vector + lane % 4) * pitch + quarter.row + lane / 4]);
    }
  } else {
    const Quarter<side> quarter(lane / 8);
    load_matrices_transposed(raw, first + (8 * quarter.vector + lane % 8) * pitch + quarter.row);
  }
  return Fragment<T, side>(raw);
}

// A pitch for `rows` at which load_transposed has no bank conflicts, whatever the type.
__host__ __device__ constexpr int transposed_pitch(int rows) { return (rows + 7) / 16 * 16 + 8; }

}  // namespace percept::cuda
