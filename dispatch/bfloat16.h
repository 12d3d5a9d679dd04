// What the avx512 tier multiplies bfloat16 with, which depends on extensions beyond that tier.
#pragma once

#include <cstdint>

#include "macros.h"

namespace percept::dispatch {

// Each includes those before it.
enum class BFloat16Unit : std::uint8_t {
  kNone,   // values are widened to float32
  kPairs,  // AVX-512 BF16
  kTiles,  // AMX
};

// The most that PERCEPT_CPU_BFLOAT16 allows. Throws std::invalid_argument for an unknown value.
PERCEPT_EXPORT BFloat16Unit allowed_bfloat16_unit();

// The best of those that this process can use. The first call asks Linux for AMX's registers.
PERCEPT_EXPORT BFloat16Unit bfloat16_unit();

}  // namespace percept::dispatch
