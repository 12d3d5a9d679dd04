// Vectors of bytes, whose arithmetic wraps.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels_cpu/simd.h"

namespace percept::cpu {

// Plain AVX has no integer arithmetic at its full width.
#if defined(__AVX__) && !defined(__AVX2__)
inline constexpr std::int64_t kByteLanes = 16;
#else
inline constexpr std::int64_t kByteLanes = sizeof(Vec<float>);
#endif

using Bytes [[gnu::vector_size(kByteLanes)]] = std::uint8_t;

PERCEPT_INLINE Bytes load_bytes(const std::uint8_t* source) {
  Bytes bytes;
  std::memcpy(&bytes, source, sizeof bytes);
  return bytes;
}

// One byte per lane. Compilers turn the portable form into scalar code.
PERCEPT_INLINE Vec<float> widen_bytes(const std::uint8_t* source) {
#if defined(__AVX512F__)
  return _mm512_cvtepi32_ps(
      _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(source))));
#elif defined(__AVX2__)
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(source)));
#elif defined(__AVX__)
  return _mm256_cvtepi32_ps(_mm256_setr_m128i(_mm_cvtepu8_epi32(_mm_loadu_si32(source)),
                                              _mm_cvtepu8_epi32(_mm_loadu_si32(source + 4))));
#elif defined(__SSE2__)
  const __m128i zero = _mm_setzero_si128();
  return _mm_cvtepi32_ps(_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_loadu_si32(source), zero), zero));
#else
  return Vec<float>::load_unaligned(source);
#endif
}

}  // namespace percept::cpu
