// A vector of floats to and from float16 and bfloat16 in memory, rounding to nearest even.
#pragma once

#include <bit>
#include <cstdint>

#include "kernels_cpu/simd.h"

namespace percept::cpu {

enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

// Whether load() converts float16 with one instruction.
#if defined(__AVX512F__) || defined(__F16C__)
inline constexpr bool kConvertsFloat16 = true;
#else
inline constexpr bool kConvertsFloat16 = false;
#endif

namespace detail {

using Floats = Vec<float>::register_type;
using Words [[gnu::vector_size(4 * kLanes<float>)]] = std::uint32_t;
using HalfWords [[gnu::vector_size(2 * kLanes<float>)]] = std::uint16_t;

PERCEPT_INLINE Words bits_of(Vec<float> v) { return std::bit_cast<Words>(Floats(v)); }
PERCEPT_INLINE Vec<float> from_bits(Words bits) { return std::bit_cast<Floats>(bits); }

PERCEPT_INLINE Words load_half_words(const void* source) {
  HalfWords bits;
  __builtin_memcpy(&bits, source, sizeof bits);
  // GCC 12 would widen each half of the vector on its own.
#if defined(__AVX512F__)
  return std::bit_cast<Words>(_mm512_maskz_cvtepu16_epi32(0xffff, std::bit_cast<__m256i>(bits)));
#elif defined(__AVX2__)
  return std::bit_cast<Words>(_mm256_cvtepu16_epi32(std::bit_cast<__m128i>(bits)));
#else
  return __builtin_convertvector(bits, Words);
#endif
}

PERCEPT_INLINE void store_half_words(void* target, Words bits) {
  const HalfWords narrow = __builtin_convertvector(bits, HalfWords);
  __builtin_memcpy(target, &narrow, sizeof narrow);
}

inline constexpr std::uint32_t kMagnitude = 0x7fffffff;
inline constexpr std::uint32_t kInfinity = 0x7f800000;
inline constexpr std::uint32_t kRebias = (127 - 15) << 23;  // float32's exponent less float16's

// Drops the low `Drop` bits, rounding to nearest even.
template <int Drop>
PERCEPT_INLINE Words round_off(Words bits) {
  return (bits + ((1U << (Drop - 1)) - 1) + ((bits >> Drop) & 1)) >> Drop;
}

}  // namespace detail

PERCEPT_INLINE Vec<float> load(const BFloat16* source) {
  return detail::from_bits(detail::load_half_words(source) << 16);
}

PERCEPT_INLINE void store(BFloat16* target, Vec<float> v) {
  using namespace detail;
  const Words bits = bits_of(v);
  store_half_words(target,
                   (bits & kMagnitude) > kInfinity ? Words{} + 0x7fc0 : round_off<16>(bits));
}

#if defined(__AVX512F__)

PERCEPT_INLINE Vec<float> load(const Float16* source) {
  return _mm512_maskz_cvtph_ps(0xffff, _mm256_loadu_epi16(source));
}
PERCEPT_INLINE void store(Float16* target, Vec<float> v) {
  _mm256_storeu_epi16(target, _mm512_maskz_cvtps_ph(0xffff, v, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(__F16C__)

PERCEPT_INLINE Vec<float> load(const Float16* source) {
  return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source)));
}
PERCEPT_INLINE void store(Float16* target, Vec<float> v) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(target),
                   _mm256_cvtps_ph(v, _MM_FROUND_TO_NEAREST_INT));
}

#else

// Subnormals go through an addition with a power of two that aligns their last bit.
PERCEPT_INLINE Vec<float> load(const Float16* source) {
  using namespace detail;
  const Words half = load_half_words(source);
  const Words exponent = half & 0x7c00;
  const Words normal = ((half & 0x7fff) << 13) + kRebias;
  const Words subnormal = bits_of(from_bits(normal + (1U << 23)) - 0x1p-14F);
  const Words magnitude = exponent == 0 ? subnormal
                          : exponent == 0x7c00 ? normal + kRebias
                                               : normal;
  return from_bits(magnitude | (half & 0x8000) << 16);
}

PERCEPT_INLINE void store(Float16* target, Vec<float> v) {
  using namespace detail;
  constexpr auto kOverflows = std::bit_cast<std::uint32_t>(0x1p16F);
  constexpr auto kSmallestNormal = std::bit_cast<std::uint32_t>(0x1p-14F);
  const Words bits = bits_of(v);
  const Words magnitude = bits & kMagnitude;
  const Words subnormal = bits_of(from_bits(magnitude) + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  const Words finite = magnitude < kSmallestNormal ? subnormal : round_off<13>(magnitude - kRebias);
  const Words special = magnitude > kInfinity ? Words{} + 0x7e00 : Words{} + 0x7c00;
  store_half_words(target, (magnitude < kOverflows ? finite : special) | (bits >> 16 & 0x8000));
}

#endif

}  // namespace percept::cpu
