// The exponential that a softmax and a sigmoid need.
#pragma once

#include <numbers>

#include "kernels_cpu/half.h"

namespace percept::cpu {

// For x <= 0, to 3e-7, in half the instructions of the general function.
PERCEPT_INLINE Vec<float> exp_of_negative(Vec<float> x) {
  using V = Vec<float>;
  const V rounder(0x1.8p23F + 127);  // leaves the biased exponent in the low bits
  const V rounded = mul_add(x, V(std::numbers::log2e_v<float>), rounder);
  const V rest = mul_add(rounder - rounded, V(std::numbers::ln2_v<float>), x);
  V series(1.0F / 720);
  for (const float term : {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1.0F, 1.0F}) {
    series = mul_add(series, rest, V(term));
  }
  return xsimd::select(x < V(-87), V(0),
                       series * detail::from_bits(detail::bits_of(rounded) << 23));
}
PERCEPT_INLINE Vec<double> exp_of_negative(Vec<double> x) { return exp(x); }

template <class Real>
PERCEPT_INLINE Vec<Real> sigmoid(Vec<Real> z) {
  const Vec<Real> one(1), small = exp_of_negative(-abs(z));
  return select(z < Vec<Real>(0), small, one) / (one + small);
}

}  // namespace percept::cpu
