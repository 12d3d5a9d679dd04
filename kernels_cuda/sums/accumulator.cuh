// A feature map's gradient, summed with atomics.
//
// Floating-point sums depend on the order in which the blocks arrive. Where they must repeat, the
// sums are 64-bit integers instead, whose quantum is the smallest that cannot overflow given the
// largest magnitudes among the factors. Each image has its own, so none affects another,
// unless the images are tied together anyway.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels_cuda/ptx.cuh"
#include "kernels_cuda/runtime.cuh"

namespace percept::cuda {

// Each sum is of at most 2^terms_log2 products of two factors. Null factors mean floating point.
struct SumBound {
  const double* factors[2];
  int terms_log2;
  bool per_image = true;  // or else each factor is one for all

  __host__ __device__ bool is_fixed_point() const { return factors[0] != nullptr; }

  // NaN if a factor is not finite.
  __device__ __forceinline__ double quantum(unsigned image) const {
    if (!per_image) image = 0;
    const double a = factors[0][image], b = factors[1][image];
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

  __device__ __forceinline__ std::int64_t pixel(int batch, int y, int x) const {
    return ((std::int64_t{batch} * height + y) * width + x) * channels;
  }
  __device__ __forceinline__ std::int64_t pixel(int batch, unsigned index) const {
    return (std::int64_t{batch} * height * width + index) * channels;
  }
};

// A thread's access to one image of an accumulator.
template <class Real>
class Adder {
 public:
  __device__ __forceinline__ Adder(const Accumulator& to, int image)
      : Adder(to, image, to.bound.is_fixed_point()) {}

  // For a kernel that knows which at compile time.
  __device__ __forceinline__ Adder(const Accumulator& to, int image, bool fixed_point)
      : sums_(to.sums),
        channels_(to.channels),
        fixed_point_(fixed_point),
        scale_(static_cast<Real>(to.scale)) {
    if (fixed_point_) per_quantum_ = 1 / to.bound.quantum(image);
  }

  __device__ __forceinline__ bool is_wanted() const { return sums_ != nullptr; }

  // To neighbouring channels, from a multiple of their number on.
  template <int Count>
  __device__ __forceinline__ void add(std::int64_t index, const Real (&values)[Count]) const {
    if (fixed_point_) {
#pragma unroll
      for (int k = 0; k < Count; ++k) {
        atomicAdd(static_cast<unsigned long long*>(sums_) + index + k,
                  static_cast<unsigned long long>(llrint(values[k] * per_quantum_)));
      }
      return;
    }
    Real scaled[Count];
#pragma unroll
    for (int k = 0; k < Count; ++k) scaled[k] = scale_ * values[k];
    add_atomically(static_cast<Real*>(sums_) + index, scaled);
  }

  // Each four lanes of a warp have 16 channels of one pixel, in order.
  __device__ __forceinline__ void add_sixteen(std::int64_t pixel, int first,
                                              const Real (&run)[4]) const {
    const int lane = threadIdx.x % 4;
    if constexpr (kHopper) {
      add_unless_zero(pixel, first + 4 * lane, run);
    } else {
      // Without vector atomics, the lanes trade so that each instruction stays within a sector.
      Real low[2], high[2];
#pragma unroll
      for (int k = 0; k < 2; ++k) {
        const Real taken = __shfl_xor_sync(kAllLanes, lane < 2 ? run[2 + k] : run[k], 2);
        low[k] = lane < 2 ? run[k] : taken;
        high[k] = lane < 2 ? taken : run[2 + k];
      }
      add_unless_zero(pixel, first + lane % 2 * 4 + lane / 2 * 2, low);
      add_unless_zero(pixel, first + lane % 2 * 4 + lane / 2 * 2 + 8, high);
    }
  }

 private:
  // Atomics are slow, and many sums are 0: the corners of a tile's region lie in no span.
  template <int Count>
  __device__ __forceinline__ void add_unless_zero(std::int64_t pixel, int channel,
                                                  const float (&values)[Count]) const {
    unsigned bits = 0;
#pragma unroll
    for (const float value : values) bits |= __float_as_uint(value);
    if (bits != 0 && channel < channels_) add(pixel + channel, values);
  }

  void* sums_;
  int channels_;
  bool fixed_point_;
  Real scale_;
  double per_quantum_ = 0;
};

}  // namespace percept::cuda
