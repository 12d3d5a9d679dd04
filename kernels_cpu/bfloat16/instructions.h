// The instructions of AVX-512 BF16 and AMX. They multiply *pairs*: two bfloat16 values in the bits
// of a float, as which a pair is loaded, shuffled and stored. Subnormal numbers count as 0.
//
// They are assembly, so that the compiler is never allowed them, and they run only where
// bfloat16_unit() has been asked. PERCEPT_EMULATES_BFLOAT16 gives any tier the same in plain C++,
// at the width of its own vectors, with which the tests run these kernels on any CPU.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "dispatch/bfloat16.h"
#include "kernels_cpu/storage.h"

namespace percept::cpu {

using dispatch::BFloat16Unit;

// A tile has up to this many rows, each a vector of pairs or of sums.
inline constexpr int kTileSide = kLanes<float>;

#if defined(__AVX512F__) && !defined(PERCEPT_EMULATES_BFLOAT16)

inline constexpr bool kMultipliesPairs = true;

inline BFloat16Unit bfloat16_unit() { return dispatch::bfloat16_unit(); }

// In each lane, sum + the dot product of two pairs.
PERCEPT_INLINE Vec<float> pair_mul_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
  __m512 result = sum;
  asm("vdpbf16ps %2, %1, %0" : "+v"(result) : "v"(__m512(a)), "v"(__m512(b)));
  return result;
}

// As store(), but converts with one instruction.
PERCEPT_INLINE void store_narrowed(BFloat16* target, Vec<float> v, int count = kTileSide) {
  __m256i narrow;
  asm("vcvtneps2bf16 %1, %0" : "=v"(narrow) : "v"(__m512(v)));
  if (count >= kTileSide) return _mm256_storeu_epi16(target, narrow);
  _mm256_mask_storeu_epi16(target, static_cast<__mmask16>((1U << count) - 1), narrow);
}

// values[index] in the lanes where that is below `end`, and 0 in the others.
PERCEPT_INLINE Vec<float> gather(const float* values, detail::Words index, unsigned end) {
  const auto lanes = std::bit_cast<__m512i>(index);
  const __mmask16 below = _mm512_cmplt_epu32_mask(lanes, _mm512_set1_epi32(static_cast<int>(end)));
  return _mm512_mask_i32gather_ps(_mm512_setzero_ps(), below, lanes, values, sizeof(float));
}

// The thread's eight tile registers. Pitches count floats.
class Tiles {
 public:
  Tiles() = default;
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;
  ~Tiles() { asm volatile("tilerelease"); }  // or every context switch would save them

  static void configure(const std::uint8_t (&rows)[8]) {
    struct alignas(64) {
      std::uint8_t palette = 1, reserved[15] = {};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {};
    } shapes;
    __builtin_memcpy(shapes.rows, rows, sizeof rows);
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }

  template <int Tile>
  PERCEPT_INLINE void clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }

  template <int Tile>
  PERCEPT_INLINE void load(const float* source, std::int64_t pitch) {
    asm volatile("tileloadd (%0,%1,4), %%tmm%c2" : : "r"(source), "r"(pitch), "i"(Tile) : "memory");
  }

  template <int Tile>
  PERCEPT_INLINE void store(float* target, std::int64_t pitch) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,4)"
                 :
                 : "r"(target), "r"(pitch), "i"(Tile)
                 : "memory");
  }

  // Sums[i][j] += the dot products of the pairs A[i][k] and B[k][j].
  template <int Sums, int A, int B>
  PERCEPT_INLINE void mul_add() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
};

#else

#ifdef PERCEPT_EMULATES_BFLOAT16
inline constexpr bool kMultipliesPairs = true;
#else
inline constexpr bool kMultipliesPairs = false;
#endif

inline BFloat16Unit bfloat16_unit() { return dispatch::allowed_bfloat16_unit(); }

inline Vec<float> without_subnormals(detail::Words bits) {
  return detail::from_bits((bits & detail::kInfinity) == 0 ? bits & ~detail::kMagnitude : bits);
}

inline Vec<float> pair_mul_add(Vec<float> a, Vec<float> b, Vec<float> sum) {
  const detail::Words x = detail::bits_of(a), y = detail::bits_of(b);
  sum += without_subnormals(x & 0xffff0000) * without_subnormals(y & 0xffff0000);
  sum += without_subnormals(x << 16) * without_subnormals(y << 16);
  return without_subnormals(detail::bits_of(sum));
}

inline void store_narrowed(BFloat16* target, Vec<float> v, int count = kTileSide) {
  store(target, without_subnormals(detail::bits_of(v)), count);
}

inline Vec<float> gather(const float* values, detail::Words index, unsigned end) {
  float lanes[kTileSide];
  for (int i = 0; i < kTileSide; ++i) lanes[i] = index[i] < end ? values[index[i]] : 0;
  return load(lanes);
}

class Tiles {
 public:
  void configure(const std::uint8_t (&rows)[8]) {
    *this = {};
    std::copy_n(rows, 8, rows_);
  }

  template <int Tile>
  void clear() {
    for (float* row : values_[Tile]) std::fill_n(row, kTileSide, 0);
  }

  template <int Tile>
  void load(const float* source, std::int64_t pitch) {
    for (int i = 0; i < rows_[Tile]; ++i)
      cpu::store(values_[Tile][i], cpu::load(source + i * pitch));
  }

  template <int Tile>
  void store(float* target, std::int64_t pitch) {
    for (int i = 0; i < rows_[Tile]; ++i)
      cpu::store(target + i * pitch, cpu::load(values_[Tile][i]));
  }

  template <int Sums, int A, int B>
  void mul_add() {
    if (rows_[Sums] == 0 || rows_[Sums] > kTileSide || rows_[A] != rows_[Sums] ||
        rows_[B] != kTileSide)
      __builtin_trap();  // as the CPU does
    for (int i = 0; i < rows_[Sums]; ++i) {
      Vec<float> sums = cpu::load(values_[Sums][i]);
      for (int k = 0; k < kTileSide; ++k)
        sums = pair_mul_add(Vec<float>(values_[A][i][k]), cpu::load(values_[B][k]), sums);
      cpu::store(values_[Sums][i], sums);
    }
  }

 private:
  std::uint8_t rows_[8] = {};
  float values_[8][kTileSide][kTileSide] = {};
};

#endif

// kNone wherever the kernels must widen.
PERCEPT_INLINE BFloat16Unit unit_for(dispatch::DType dtype) {
  const bool applies = kMultipliesPairs && dtype == dispatch::DType::kBFloat16;
  return applies ? bfloat16_unit() : BFloat16Unit::kNone;
}

}  // namespace percept::cpu
