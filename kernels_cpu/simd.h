// The vector layer: xsimd's widest batch for the tier being compiled, and the lane shuffles that
// xsimd does not spell the same way in every supported version. Only this header includes xsimd.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

// GCC 12 takes the undefined operand of its own AVX-512 intrinsics for a fault.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <xsimd/xsimd.hpp>
#pragma GCC diagnostic pop

#define PERCEPT_INLINE inline __attribute__((always_inline))

namespace percept::cpu {

template <class Real>
using Vec = xsimd::batch<Real>;

template <class Real>
inline constexpr int kLanes = static_cast<int>(Vec<Real>::size);

inline constexpr int kCacheLine = 64;  // bytes

// Register blocks are sized by this.
#if defined(__AVX512F__) || defined(__aarch64__)
inline constexpr int kRegisters = 32;
#else
inline constexpr int kRegisters = 16;
#endif

// a * b + c, fused where the tier can. select(), exp() and the like are xsimd's own.
template <class Real>
PERCEPT_INLINE Vec<Real> mul_add(Vec<Real> a, Vec<Real> b, Vec<Real> c) {
#ifdef __AVX512F__  // where xsimd 8 multiplies, and then adds
  if constexpr (sizeof(Real) == 4) {
    return _mm512_fmadd_ps(a, b, c);
  } else {
    return _mm512_fmadd_pd(a, b, c);
  }
#else
  return xsimd::fma(a, b, c);
#endif
}

template <class Real>
PERCEPT_INLINE Real sum_lanes(Vec<Real> v) {
  Real lanes[kLanes<Real>];
  v.store_unaligned(lanes);
  for (int half = kLanes<Real> / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) lanes[i] += lanes[i + half];
  }
  return lanes[0];
}

// For a loaded vector that is used several times. x86 compilers would load it again for each use.
template <class Real>
PERCEPT_INLINE Vec<Real> in_register(Vec<Real> v) {
  typename Vec<Real>::register_type value = v;
#ifdef __x86_64__
  asm("" : "+v"(value));
#endif
  return value;
}

// For a pointer that steps through an unrolled loop. Compilers would keep each step's offset, and
// spill them.
template <class T>
PERCEPT_INLINE T* stepped(T* pointer, std::int64_t step) {
  pointer += step;
  asm("" : "+r"(pointer));
  return pointer;
}

// v in the lanes from `begin` to before `end`, and 0 in the others, whatever v holds there.
template <class Real>
PERCEPT_INLINE Vec<Real> keep_lanes(Vec<Real> v, int begin, int end) {
  constexpr Real kIndices[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const auto lane = Vec<Real>::load_unaligned(kIndices);
  const auto kept = (lane >= Vec<Real>(Real(begin))) & (lane < Vec<Real>(Real(end)));
  return xsimd::select(kept, v, Vec<Real>(0));
}

// Bit i is lane i of a comparison of doubles.
PERCEPT_INLINE unsigned lane_bits(Vec<double>::batch_bool_type mask) {
#if defined(__AVX512F__)
  return mask.data;
#elif defined(__AVX__)
  return _mm256_movemask_pd(mask);
#elif defined(__SSE2__)
  return _mm_movemask_pd(mask);
#else
  double lanes[kLanes<double>];
  xsimd::select(mask, Vec<double>(1), Vec<double>(0)).store_unaligned(lanes);
  unsigned bits = 0;
  for (int i = 0; i < kLanes<double>; ++i) bits |= unsigned{lanes[i] != 0} << i;
  return bits;
#endif
}

// Calls body(i) for each compile-time i below Count, so that arrays of vectors stay in registers.
template <int Count, class Body>
PERCEPT_INLINE void unroll(const Body& body) {
  [&]<int... I>(std::integer_sequence<int, I...>) __attribute__((always_inline)) {
    (body(std::integral_constant<int, I>{}), ...);
  }
  (std::make_integer_sequence<int, Count>{});
}

namespace detail {

// Lanes of a 128-bit block. Shuffles within a block are cheaper than those across blocks.
template <class Real>
inline constexpr int kBlockLanes = 16 / sizeof(Real);

// Within each group of `group` lanes: every other run of `run` lanes of a, then the same of b.
constexpr int unzip_source(int lane, int run, int group, int odd, int lanes) {
  const int within = lane % group;
  const int picked = within % (group / 2);
  return (within < group / 2 ? 0 : lanes) + lane - within + (picked / run * 2 + odd) * run +
         picked % run;
}

// Lanes of b count on from those of a.
template <int... Source, class Real>
PERCEPT_INLINE Vec<Real> shuffle(Vec<Real> a, Vec<Real> b) {
  using Register = typename Vec<Real>::register_type;
#ifdef __clang__
  return __builtin_shufflevector(Register(a), Register(b), Source...);
#else
  using Index = std::conditional_t<sizeof(Real) == 4, std::int32_t, std::int64_t>;
  using Indices [[gnu::vector_size(sizeof(Register))]] = Index;
  return __builtin_shuffle(Register(a), Register(b), Indices{Source...});
#endif
}

template <int Run, int Group, int Odd, class Real, int... Lane>
PERCEPT_INLINE Vec<Real> unzip(Vec<Real> a, Vec<Real> b, std::integer_sequence<int, Lane...>) {
  return detail::shuffle<unzip_source(Lane, Run, Group, Odd, kLanes<Real>)...>(a, b);
}

template <int First, class Real, int... Lane>
PERCEPT_INLINE Vec<Real> zip(Vec<Real> a, Vec<Real> b, std::integer_sequence<int, Lane...>) {
  return detail::shuffle<(First + Lane / 2 + Lane % 2 * kLanes<Real>)...>(a, b);
}

template <int Run, int Group, class Real>
PERCEPT_INLINE std::pair<Vec<Real>, Vec<Real>> unzip(Vec<Real> a, Vec<Real> b) {
  constexpr auto kEachLane = std::make_integer_sequence<int, kLanes<Real>>{};
  return {unzip<Run, Group, 0>(a, b, kEachLane), unzip<Run, Group, 1>(a, b, kEachLane)};
}

// One round of a transposition: unzips each pair of rows that are Distance apart.
template <int Distance, class Real>
PERCEPT_INLINE void transpose_from(Vec<Real> (&rows)[kLanes<Real>]) {
  constexpr int kBlock = kBlockLanes<Real>;
  if constexpr (Distance < kLanes<Real>) {
    unroll<kLanes<Real>>([&](auto row) {
      if constexpr ((row & Distance) == 0) {
        constexpr int kRun = Distance < kBlock ? 1 : kBlock;
        constexpr int kGroup = Distance < kBlock ? kBlock : kLanes<Real>;
        const auto [even, odd] = unzip<kRun, kGroup>(rows[row], rows[row + Distance]);
        rows[row] = even;
        rows[row + Distance] = odd;
      }
    });
    transpose_from<2 * Distance>(rows);
  }
}

template <class Real>
PERCEPT_INLINE Vec<Real> add_neighbours(Vec<Real> a, Vec<Real> b) {
  const auto [even, odd] = unzip<1, kBlockLanes<Real>>(a, b);
  return even + odd;
}

// Adds up the 128-bit blocks of a vector and stores the one that results.
template <class Real>
PERCEPT_INLINE void store_block_sum(Real* out, Vec<Real> v) {
  unroll<kLanes<Real> / kBlockLanes<Real> / 2>([&](auto) {  // 0, 1 or 2 rounds
    const auto [even, odd] = unzip<kBlockLanes<Real>, kLanes<Real>>(v, v);
    v = even + odd;
  });
  __builtin_memcpy(out, &v, 16);
}

}  // namespace detail

template <class Real>
PERCEPT_INLINE void transpose(Vec<Real> (&rows)[kLanes<Real>]) {
  detail::transpose_from<1>(rows);
}

// The even lanes of a and b, and the odd ones.
template <class Real>
PERCEPT_INLINE std::pair<Vec<Real>, Vec<Real>> deinterleave(Vec<Real> a, Vec<Real> b) {
  return detail::unzip<1, kLanes<Real>>(a, b);
}

template <class Real>
PERCEPT_INLINE std::pair<Vec<Real>, Vec<Real>> interleave(Vec<Real> even, Vec<Real> odd) {
  constexpr auto kEachLane = std::make_integer_sequence<int, kLanes<Real>>{};
  return {detail::zip<0>(even, odd, kEachLane),
          detail::zip<kLanes<Real> / 2>(even, odd, kEachLane)};
}

// out[i] = the sum of the lanes of the i-th vector; far cheaper than four separate sums.
template <class Real>
PERCEPT_INLINE void store_sums(Real* out, Vec<Real> a, Vec<Real> b, Vec<Real> c, Vec<Real> d) {
  const Vec<Real> ab = detail::add_neighbours(a, b);
  const Vec<Real> cd = detail::add_neighbours(c, d);
  if constexpr (sizeof(Real) == 4) {
    detail::store_block_sum(out, detail::add_neighbours(ab, cd));
  } else {
    detail::store_block_sum(out, ab);
    detail::store_block_sum(out + 2, cd);
  }
}

}  // namespace percept::cpu
