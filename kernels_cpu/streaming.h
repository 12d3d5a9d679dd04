// Copies that bypass the cache, for results too large to stay in it.
#pragma once

#include <cstdint>
#include <cstring>

#include "kernels_cpu/simd.h"

namespace percept::cpu {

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
