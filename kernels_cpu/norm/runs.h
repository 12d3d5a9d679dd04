// Runs of elements that need not be whole vectors. Part of a vector is slow to move, so the last
// one goes on into the next run, which must be written after it.
#pragma once

#include "kernels_common/norm/group_norm.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

// Calls body(at) for each whole vector, and body(at, lanes) for what is left.
template <class Real, class Body>
PERCEPT_INLINE void for_each_vector(std::int64_t at, std::int64_t end, const Body& body) {
  for (; at + kLanes<Real> <= end; at += kLanes<Real>) body(at);
  if (at < end) body(at, end - at);
}

template <class Real>
PERCEPT_INLINE Vec<Real> only_lanes(Vec<Real> v, auto... lanes) {
  return ((v = keep_lanes(v, 0, static_cast<int>(lanes))), ..., v);
}

// Each lane's part of two sums.
template <class Real>
struct LaneSums {
  Vec<Real> first = Real(0), second = Real(0);

  // Of `value`, and of its product with `other`.
  PERCEPT_INLINE void add(Vec<Real> value, Vec<Real> other) {
    first += value, second = mul_add(value, other, second);
  }
  PERCEPT_INLINE void add_to(Real* firsts, Real* seconds) const {
    store(firsts, load(firsts) + first), store(seconds, load(seconds) + second);
  }
  PERCEPT_INLINE void add_times(const LaneSums& other, Vec<Real> factor) {
    first = mul_add(other.first, factor, first), second = mul_add(other.second, factor, second);
  }
  PERCEPT_INLINE void add_total_to(auto& of_first, auto& of_second) const {
    Real sums[4];
    store_sums(sums, first, second, first, second);
    of_first += sums[0], of_second += sums[1];
  }
  PERCEPT_INLINE dispatch::TwoSums total() const {
    dispatch::TwoSums sums{-0.0, -0.0};  // which the compiler need not add
    return add_total_to(sums.first, sums.second), sums;
  }
};

// Reads and writes the vectors of runs that end by `limit`. A whole one comes without `lanes`.
template <class Stored>
struct Runs {
  using V = Vec<RealOf<Stored>>;
  static constexpr int kStep = kLanes<RealOf<Stored>>;

  std::int64_t limit;

  PERCEPT_INLINE V read(const Stored* from, std::int64_t at, auto... lanes) const {
    if (sizeof...(lanes) == 0 || at + kStep <= limit) return load(from + at);
    return read_last(from + at, limit - at);
  }

  // A result that is also an input must not be written ahead.
  PERCEPT_INLINE void write(Stored* to, bool is_input, std::int64_t at, V v, auto... lanes) const {
    if constexpr (sizeof...(lanes) > 0) {
      if (is_input || at + kStep > limit) return write_last(to + at, v, lanes...);
    }
    store(to + at, v);
  }

 private:
  [[gnu::noinline, gnu::cold]] static V read_last(const Stored* from, std::int64_t lanes) {
    return load(from, lanes);
  }
  [[gnu::noinline, gnu::cold]] static void write_last(Stored* to, V v, std::int64_t lanes) {
    store(to, v, lanes);
  }
};

}  // namespace percept::cpu
