#include "bfloat16.h"

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "capability.h"

#ifdef HAVE_AVX512_CPU_DEFINITION
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace percept::dispatch {
namespace {

BFloat16Unit read_environment() {
  const char* value = std::getenv("PERCEPT_CPU_BFLOAT16");
  const std::string_view name = value != nullptr ? value : "";
  if (name.empty() || name == "amx") return BFloat16Unit::kTiles;
  if (name == "avx512") return BFloat16Unit::kPairs;
  if (name == "none") return BFloat16Unit::kNone;
  throw std::invalid_argument("PERCEPT_CPU_BFLOAT16 must be none, avx512 or amx, got '" +
                              std::string(name) + "'");
}

#ifdef HAVE_AVX512_CPU_DEFINITION
// Linux kills a process that touches the tiles without asking. It refuses before version 5.16, and
// where a thread's signal stack has no room for them. The answer holds for every thread and fork.
bool may_use_tiles() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;  // older headers lack both
  return syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
}

BFloat16Unit detect(BFloat16Unit allowed) {
  constexpr unsigned kAvx512Bf16 = 1U << 5, kAmxBf16AndTile = 1U << 22 | 1U << 24;
  if (best_capability() < Capability::kAvx512) return BFloat16Unit::kNone;
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  __cpuid_count(7, 1, eax, ebx, ecx, edx);
  if ((eax & kAvx512Bf16) == 0) return BFloat16Unit::kNone;
  __cpuid_count(7, 0, eax, ebx, ecx, edx);
  const bool has_tiles = (edx & kAmxBf16AndTile) == kAmxBf16AndTile;
  if (allowed == BFloat16Unit::kTiles && has_tiles && may_use_tiles()) return allowed;
  return std::min(allowed, BFloat16Unit::kPairs);
}
#else
BFloat16Unit detect(BFloat16Unit) { return BFloat16Unit::kNone; }
#endif

}  // namespace

BFloat16Unit allowed_bfloat16_unit() {
  static const BFloat16Unit allowed = read_environment();
  return allowed;
}

BFloat16Unit bfloat16_unit() {
  static const BFloat16Unit unit = detect(allowed_bfloat16_unit());
  return unit;
}

}  // namespace percept::dispatch
