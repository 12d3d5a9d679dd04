// Group normalisation with a residual, and an activation on either side of the addition:
//
//   z = (x - mean) / sqrt(variance + eps) * weight + bias
//   out = residual_activation(activation(z) + residual)
//
// A small group is taken whole, in the cache or in registers. With others, each direction reads its
// tensors twice, first for two sums in each channel. Those are taken in *shares*, which depend on
// an image's shape and layout alone, and are joined in order in double.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels_common/norm/batch_norm.h"

namespace percept::dispatch {

struct Moments {
  double mean, variance;
};

struct alignas(16) TwoSums {
  double first, second;

  PERCEPT_HOST_DEVICE void operator+=(TwoSums other) {
    first += other.first, second += other.second;
  }
};

// From a group's sums of x - origin and of its square. NaN stays NaN.
PERCEPT_HOST_DEVICE inline Moments moments_from(TwoSums sums, double group_size, double origin) {
  const double mean = sums.first / group_size;
  const double variance = sums.second / group_size - mean * mean;
  return {origin + mean, variance < 0 ? 0 : variance};
}

// A CUDA block holds a small group: this many elements in each thread, or half as many doubles.
// The backward pass needs twice the registers.
inline constexpr int kHeldByAThread = 8, kForwardThreads = 1024, kBackwardThreads = 512;

// All [N, C, P] views of a call have one type and the same strides, and are not empty. They are
// stored without gaps, in that order or as [N, P, C].
struct GroupedMap {
  View<3> x;
  std::int64_t groups;
  Moments* moments;  // [N, groups]; if the groups are small, null has a kernel measure them

  PERCEPT_HOST_DEVICE std::int64_t images() const { return x.size[0]; }
  PERCEPT_HOST_DEVICE std::int64_t channels() const { return x.size[1]; }
  PERCEPT_HOST_DEVICE std::int64_t pixels() const { return x.size[2]; }
  PERCEPT_HOST_DEVICE bool channels_last() const { return x.stride[1] == 1 && channels() > 1; }
  PERCEPT_HOST_DEVICE std::int64_t per_group() const { return channels() / groups; }
  PERCEPT_HOST_DEVICE double group_size() const { return double(per_group() * pixels()); }

  // The batch has no say, so that an image's result does not depend on it.
  bool has_small_groups(DeviceType device, bool backward) const {
    const std::int64_t size = per_group() * pixels();
    if (device == DeviceType::kCpu) {
      // Planes that are too short to outweigh a share's sums, or a group that fits the L2 cache.
      return pixels() <= 1024 ? size <= 1 << 20 : !channels_last() && size <= 1 << 18;
    }
    // Narrow groups of a channels-last map waste most of each sector, unless a block has many.
    const int bytes = element_size(x.dtype);
    if (channels_last() && per_group() * bytes < 32 && pixels() > 64) return false;
    // Channels-last shares are as fast as the largest blocks.
    const int held =
        (backward || (channels_last() && pixels() > 1) ? kBackwardThreads : kForwardThreads) *
        kHeldByAThread;
    return size <= held / (bytes == 8 ? 2 : 1) && channels() * pixels() < 1 << 30;
  }
};

// Squares far from the mean would cancel the variance's digits. So a few dozen values at a time are
// summed around a pivot, the first of them, and this moves those sums to the group's origin.
PERCEPT_HOST_DEVICE inline TwoSums moved(TwoSums around_pivot, double count, double pivot) {
  const auto [sum, squares] = around_pivot;
  return {sum + count * pivot, squares + (2 * sum + count * pivot) * pivot};
}

// (x - mean) / sqrt(variance + eps) as (x - centre) * inverse + rest. Real holds the centre
// exactly, and `rest` has the digits of the mean that it cannot hold.
template <class Real>
struct Standardized {
  Real centre;
  double inverse, rest;

  PERCEPT_HOST_DEVICE Standardized(Moments moments, double eps)
      : centre(static_cast<Real>(moments.mean)),
        inverse(1 / std::sqrt(moments.variance + eps)),
        rest((centre - moments.mean) * inverse) {}

  // With g the gradient of z: from the sums of g and g * (x - centre) to those of g and g * this.
  PERCEPT_HOST_DEVICE TwoSums standardize(TwoSums sums) const {
    return {sums.first, sums.second * inverse + sums.first * rest};
  }

  // What reaches x through the moments is (x - centre) * slope + offset.
  struct Feedback {
    Real slope, offset;
  };

  // From the group's standardized sums, each times its channel's weight.
  PERCEPT_HOST_DEVICE Feedback feedback(TwoSums sums, double group_size) const {
    const double factor = -inverse / group_size;
    return {static_cast<Real>(factor * sums.second * inverse),
            static_cast<Real>(factor * (sums.first + sums.second * rest))};
  }
};

struct GroupNormInputs : GroupedMap {
  View<3> residual;      // may be absent
  View<1> weight, bias;  // each of any type, or absent
  double eps;
  Activation activation, residual_activation;
  double negative_slope;
};

struct GroupNormArgs : GroupNormInputs {
  View<3> out;
};

// Each result is absent if not wanted. That of x includes what reaches it through the moments.
struct GroupNormBackwardArgs : GroupNormInputs {
  View<3> grad;
  View<3> grad_x, grad_residual;
  View<1> grad_weight, grad_bias;
};

PERCEPT_DECLARE_STUB(group_moments_stub, GroupedMap);  // writes the moments
PERCEPT_DECLARE_STUB(group_norm_stub, GroupNormArgs);
PERCEPT_DECLARE_STUB(group_norm_backward_stub, GroupNormBackwardArgs);

}  // namespace percept::dispatch
