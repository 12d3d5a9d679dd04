// Bytes: vectors of them, whose arithmetic wraps, and copies that bypass the cache.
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

// A copy that does not read the target's cache lines first, and leaves them out of the cache. Call
// finish_streaming() before another thread reads them.
inline void stream_bytes(void* target, const void* source, std::int64_t bytes) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(source);
#ifdef __SSE2__
  if (reinterpret_cast<std::uintptr_t>(to) % 16 == 0) {
    for (; bytes >= 16; bytes -= 16, to += 16, from += 16) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    }
  }
#endif
  std::memcpy(to, from, bytes);
}

inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace percept::cpu
