// Tensors hold one of four storage types; kernels compute in float, or double for double.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <type_traits>

#include "dispatch/view.h"
#include "kernels_cpu/half.h"
#include "kernels_cpu/simd.h"

namespace percept::cpu {

template <class Stored>
using RealOf = std::conditional_t<std::is_same_v<Stored, double>, double, float>;

// Calls body(Real{}) with the type that `dtype` is computed in.
template <class Body>
void with_real(dispatch::DType dtype, const Body& body) {
  dtype == dispatch::DType::kFloat64 ? body(double{}) : body(float{});
}

// Calls body(Stored{}) with the storage type of `dtype`, which is computed in Real. A kernel that
// does this only where it reads and writes has its arithmetic instantiated twice, not four times.
template <class Real, class Body>
void with_stored(dispatch::DType dtype, const Body& body) {
  if constexpr (std::is_same_v<Real, float>) {
    if (dtype == dispatch::DType::kFloat16) return body(Float16{});
    if (dtype == dispatch::DType::kBFloat16) return body(BFloat16{});
  }
  body(Real{});
}

// The same, for a kernel that is written in terms of the storage type.
template <class Body>
void with_stored(dispatch::DType dtype, const Body& body) {
  with_real(dtype, [&]<class Real>(Real) { with_stored<Real>(dtype, body); });
}

template <std::floating_point Real>
PERCEPT_INLINE Vec<Real> load(const Real* source) {
  return Vec<Real>::load_unaligned(source);
}

template <std::floating_point Real>
PERCEPT_INLINE void store(Real* target, Vec<Real> v) {
  // Unlike the intrinsics' type, this one aliases Real alone, so indices stay in their registers.
  using Unaligned [[gnu::vector_size(sizeof v), gnu::aligned(alignof(Real))]] = Real;
  *reinterpret_cast<Unaligned*>(target) = typename Vec<Real>::register_type(v);
}

// The first `count` lanes, `stride` apart; the others are 0. Any count is safe.
template <class Stored>
PERCEPT_INLINE Vec<RealOf<Stored>> load(const Stored* source, std::int64_t count,
                                        std::int64_t stride = 1) {
  constexpr std::int64_t kCount = kLanes<RealOf<Stored>>;
  if (count >= kCount && stride == 1) [[likely]] {
    return load(source);
  }
  Stored lanes[kCount] = {};
  for (std::int64_t i = 0; i < std::min(count, kCount); ++i) lanes[i] = source[i * stride];
  return load(lanes);
}

// Stores the first `count` lanes, `stride` apart. Any count is safe.
template <class Stored>
PERCEPT_INLINE void store(Stored* target, Vec<RealOf<Stored>> v, std::int64_t count,
                          std::int64_t stride = 1) {
  constexpr std::int64_t kCount = kLanes<RealOf<Stored>>;
  if (count >= kCount && stride == 1) [[likely]] {
    return store(target, v);
  }
  Stored lanes[kCount];
  store(lanes, v);
  for (std::int64_t i = 0; i < std::min(count, kCount); ++i) target[i * stride] = lanes[i];
}

// For the few values that are not worth a vector loop, and may be of any type.
template <class Real>
Real read_element(const dispatch::View<1>& view, std::int64_t index) {
  Real value = 0;
  with_stored(view.dtype, [&]<class Stored>(Stored) {
    if constexpr (std::floating_point<Stored>) {
      value = static_cast<Real>(*view.at<Stored>(index));
    } else {
      float lanes[kLanes<float>];
      store(lanes, load(view.at<Stored>(index), 1));
      value = lanes[0];
    }
  });
  return value;
}

inline void write_element(const dispatch::View<1>& view, std::int64_t index, double value) {
  with_stored(view.dtype, [&]<class Stored>(Stored) {
    store(view.at<Stored>(index), Vec<RealOf<Stored>>(static_cast<RealOf<Stored>>(value)), 1);
  });
}

}  // namespace percept::cpu
