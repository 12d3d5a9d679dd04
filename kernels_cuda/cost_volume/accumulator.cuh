// A feature map's gradient, summed with atomics.
//
// Floating-point sums depend on the order in which the blocks arrive. Where they must repeat, the
// sums are 64-bit integers instead, whose unit is the smallest that cannot overflow given the
// largest magnitudes among the factors.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "dispatch/context.h"
#include "dispatch/view.h"
#include "kernels_cuda/cost_volume/pixels.cuh"
#include "kernels_cuda/ptx.cuh"

namespace percept::cuda {

// In device memory: the largest magnitude in some tensors, or NaN if they hold one.
class Magnitude {
 public:
  explicit Magnitude(dispatch::Context& context);
  void include(const dispatch::View<6>& tensor, const dispatch::Context& context) const;
  void include(const dispatch::View<4>& map, const dispatch::Context& context) const;
  const double* get() const { return value_; }

 private:
  double* value_;
};

// Each sum is of at most 2^terms_log2 products of two factors. Null factors mean floating point.
struct SumBound {
  const double* factors[2];
  int terms_log2;

  __host__ __device__ bool is_fixed_point() const { return factors[0] != nullptr; }

  // NaN if a factor is not finite.
  __device__ __forceinline__ double unit() const {
    const double a = *factors[0], b = *factors[1];
    if (!std::isfinite(a) || !std::isfinite(b)) return NAN;
    if (a == 0 || b == 0) return 1;
    return std::ldexp(1.0, max(std::ilogb(a) + std::ilogb(b) + 2 + terms_log2 - 62, -1000));
  }
};

// The sums are [B, H, W, channels], padded like a PixelMap.
struct Accumulator {
  void* sums = nullptr;  // null if this gradient is not wanted
  int height = 0, width = 0, channels = 0;
  SumBound bound{};
  double scale = 1;

  Accumulator() = default;
  // Starts at zero. After the kernels that add, finish() leaves scale * sums in `target`.
  Accumulator(const dispatch::View<4>& target, double scale, SumBound bound,
              dispatch::Context& context);
  void finish(const dispatch::View<4>& target, const dispatch::Context& context) const;

  __device__ __forceinline__ bool contains(int y, int x) const {
    return is_within(y, height) && is_within(x, width);
  }
  __device__ __forceinline__ std::int64_t pixel(int batch, int y, int x) const {
    return ((std::int64_t{batch} * height + y) * width + x) * channels;
  }
};

// A thread's access to an accumulator.
template <class Real>
class Adder {
 public:
  __device__ __forceinline__ explicit Adder(const Accumulator& to) : to_(to) {
    if (to.sums != nullptr && to.bound.is_fixed_point()) per_unit_ = 1 / to.bound.unit();
  }

  __device__ __forceinline__ bool is_wanted() const { return to_.sums != nullptr; }

  // To two neighbouring channels, from an even index on.
  __device__ __forceinline__ void add(std::int64_t index, Real first, Real second) const {
    if (to_.bound.is_fixed_point()) {
      auto* pair = static_cast<unsigned long long*>(to_.sums) + index;
      atomicAdd(pair, static_cast<unsigned long long>(llrint(first * per_unit_)));
      atomicAdd(pair + 1, static_cast<unsigned long long>(llrint(second * per_unit_)));
      return;
    }
    Real* pair = static_cast<Real*>(to_.sums) + index;
    const auto scale = static_cast<Real>(to_.scale);
    if constexpr (std::is_same_v<Real, float>) {
      add_pair(pair, scale * first, scale * second);
    } else {
      atomicAdd(pair, scale * first);
      atomicAdd(pair + 1, scale * second);
    }
  }

 private:
  const Accumulator& to_;
  double per_unit_ = 0;
};

}  // namespace percept::cuda
