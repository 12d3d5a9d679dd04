// Copies that bypass the cache, for results too large to stay in it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "kernels_cpu/simd.h"

namespace percept::cpu {

// One cache line, to an aligned target. The fewer stores fill it, the sooner it leaves the core.
PERCEPT_INLINE void stream_line(char* target, const char* source) {
  [[maybe_unused]] auto* to = reinterpret_cast<float*>(target);
  [[maybe_unused]] const auto* from = reinterpret_cast<const float*>(source);
#if defined(__AVX512F__)
  _mm512_stream_ps(to, _mm512_loadu_ps(from));
#elif defined(__AVX__)
  for (int i = 0; i < 16; i += 8) _mm256_stream_ps(to + i, _mm256_loadu_ps(from + i));
#elif defined(__SSE2__)
  for (int i = 0; i < 16; i += 4) _mm_stream_ps(to + i, _mm_loadu_ps(from + i));
#else
  std::memcpy(target, source, kCacheLine);
#endif
}

// A copy that does not read the target's cache lines first, and leaves them out of the cache. Call
// finish_streaming() before another thread reads them.
inline void stream_bytes(void* target, const void* source, std::size_t bytes) {
  auto* to = static_cast<char*>(target);
  const auto* from = static_cast<const char*>(source);
  std::size_t done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % kCacheLine);
  if (done > 0) std::memcpy(to, from, done);
  for (; done + kCacheLine <= bytes; done += kCacheLine) stream_line(to + done, from + done);
  if (done < bytes) std::memcpy(to + done, from + done, bytes - done);
}

inline void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace percept::cpu
